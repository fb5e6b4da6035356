import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rszoo import RszooError
from rszoo.labels.tables import read_table

CLEAN = "path,label\nmy images/a 1.jpg,NA\nmy images/b 2.jpg,007\nmy images/é 3.jpg,=1+1\n"
ROWS = [line.split(",") for line in CLEAN.splitlines()]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", ",,\n"),
        "Labels of the survey\n\n" + CLEAN,
        "Labels of the survey,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "".join(f'  "{path}"   {label}\n' for path, label in ROWS),
    ],
)
def test_every_spelling_gives_the_cells_as_typed(read, text):
    assert read(text).rows == ROWS


def test_columns_are_found_whatever_their_case(read):
    table = read("File Name;CLASS\na.jpg;x\n")
    assert (table.column("path", "filename"), table.column("class"), table.column("split")) == (0, 1, None)
    assert table.body().texts(1) == ["x"]


def test_decimal_commas(read):
    assert read("0,5;1,250\n-2;1e3\n").numbers([0, 1]).tolist() == [[0.5, 1.25], [-2, 1000]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1;2\n\n3;1,234\n", "line 3: '1,234' in column 2 may be"),
        ("1.5;2\n3;1,5\n", "line 2: '1,5' in column 2 has a comma"),
        ("1,2\n3,NaN\n", "line 2: 'NaN' in column 2 is not a number"),
        ("1,2\n3,\n", "line 2: '' in column 2"),
        ("1,2\n3,1e999\n", "line 2: '1e999' in column 2 is too large"),
        ("1,2\n3,4\n5,6,7\n", "line 3: 3 cells"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: 2 cells"),
        ("a b\n1 3 4\n2 5 6\n", "line 1: 2 cells"),
        ('1,2\n3,4\n5,"6\n7,8\n', "line 3: .* quotes"),
        ("one\ntwo\n", "no columns"),
        ("", "no columns"),
    ],
)
def test_doubtful_tables_name_the_line_and_value(read, text, message):
    with pytest.raises(RszooError, match=message):
        read(text).numbers([0, 1])


def test_other_encodings_are_refused(read):
    with pytest.raises(RszooError, match="not UTF-8"):
        read(CLEAN, "utf-16")


CELL = st.text('ab0 ,;"é=', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.lists(CELL, min_size=3, max_size=3), min_size=1), st.sampled_from(",;\t"))
def test_what_a_csv_writer_writes_comes_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    rows = [["path", "label", "split"], *rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert read_table(path).rows == rows
