import pytest

from rszoo import RszooError
from rszoo.pixels.pixel_table import read_pixel_table, with_same_columns

BODY = "5,6.5,a\n7,8,b\n9,10,a\n11,12,b\n"
FEATURES = [[5, 6.5], [7, 8], [9, 10], [11, 12]]


@pytest.fixture
def read(tmp_path):
    def read(text, field=None):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_pixel_table(tmp_path / "t.csv", field)

    return read


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "red,nir,cover\n" + BODY,
        "1,2,3\n" + BODY,
        "0,1,2\n" + BODY,
        "660,830,Class\n" + BODY,
        "\ufeffField samples\r\n\r\nRED;NIR;CLASS\r\n"
        + BODY.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        BODY.replace(",", "  "),
        ",red,nir,cover\n" + "".join(f"{index},{line}\n" for index, line in enumerate(BODY.split())),
        "label,red,nir\na,5,6.5\nb,7,8\nA,9,10\nb,11,12\n",
        "x,y,red,nir,class,remark\n" + "".join(f"3,4,{line},checked\n" for line in BODY.split()),
        "5,6.5,a\n7,8,b\n9,10,ａ\n11,12,b.\n",
    ],
)
def test_every_layout_gives_the_same_samples(read, text):
    samples = read(text)
    assert (samples.features.tolist(), samples.labels.tolist()) == (FEATURES, [0, 1, 0, 1])
    assert samples.class_names == ["a", "b"]


def test_a_polygon_column_groups_the_rows(read):
    samples = read("polygon,red,class\n7,1,a\n7,2,a\n9,3,b\n")
    assert (samples.band_names, samples.groups.tolist()) == (["red"], [0, 0, 1])


def test_a_header_of_numbers_may_repeat_one(read):
    header = [*range(1, 23), 24, *range(24, 38)]
    assert read("\n".join("\t".join(map(str, row)) for row in (header, [9] * 37, [8] * 37))).class_names == [
        "8",
        "9",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("660,830,cover\n" + BODY, "line 1: no other row has the class 'cover'"),
        ("5,NA,a\n" + BODY, "line 1: 'NA' in column 2"),
        (BODY + "1,2,\n", "line 5: column 3 is empty"),
        ("kind,red,nir\n1,0.2,0.3\n2,0.4,0.5\n", "does not hold classes.*--field"),
    ],
)
def test_doubtful_tables_are_refused(read, text, message):
    with pytest.raises(RszooError, match=message):
        read(text)


def test_test_columns_are_matched_by_name(read):
    train = read("red,nir,class\n" + BODY)
    assert with_same_columns(read("NIR,Red,class\n6,5,a\n"), train, "t").features.tolist() == [[5, 6]]
    with pytest.raises(RszooError, match="has 3 bands"):
        with_same_columns(read("7,6,5,a\n7,6,5,a\n"), train, "t")
