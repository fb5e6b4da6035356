import csv
import html

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rszoo.outputs.rows import write_csv
from rszoo.reports.escaping import latex, markdown


def test_csv_defuses_formulas_and_nothing_else(tmp_path):
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1", "\tx"]
    harmless = ["a=b", "-1", 'say "é",\nthen', "", -0.5]
    write_csv(tmp_path / "t.csv", ["=name"], ([value] for value in [*formulas, *harmless]))
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *("'" + text for text in formulas), *map(str, harmless)]


def test_a_failure_halfway_keeps_the_old_csv(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_csv(tmp_path / "t.csv", ["x"], ([1 / value] for value in (1, 0)))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@given(st.text("ab1 \n_*`|\\[]()<>&;#!~$=", max_size=12))
@example("<script>_a_ __b__ a_b&amp;c [x](y) `z` ~~w~~ \\|")
def test_markdown_shows_the_text_in_a_table_cell(text):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(f"| {markdown(text)} | end |\n|--|--|")
    cell = page.partition("<th>")[2].partition("</th>")[0]
    assert "<" not in cell
    assert html.unescape(cell) == " ".join(text.split())


def test_latex_escapes_every_special_character():
    assert latex("a_b&c 5% #1 $x$ {y}") == r"a\_b\&c 5\% \#1 \$x\$ \{y\}"
    assert latex("[\\input~^\n\n") == r"{[}\textbackslash{}input\textasciitilde{}\textasciicircum{}"
