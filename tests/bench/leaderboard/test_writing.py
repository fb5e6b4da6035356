import csv
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rszoo
from rszoo import RszooError
from rszoo.reports.leaderboard.plots import frontier

AWKWARD = ["=1+1", "<script>window.ran=1</script>", "a_b&c", "[x]|100% \\ #{$"]


@pytest.fixture
def awkward(add, results, tmp_path):
    """The output folder of a leaderboard that has awkward text in every place."""
    for index, text in enumerate(AWKWARD):
        add(text, [0.9 - index / 10], data=AWKWARD[1], hardware=AWKWARD[3], notes=[text])
        add(text, unranked=text, data=text, data_fingerprint=text)
    rszoo.leaderboard(results, tmp_path / "out")
    return tmp_path / "out"


def test_names_stay_text_in_csv_markdown_and_latex(awkward):
    with (awkward / "leaderboard.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows[:4]] == ["'=1+1", *AWKWARD[1:]]
    assert [row["rank"] for row in rows] == ["1", "2", "3", "4", "", "", "", ""]
    assert float(rows[1]["gap_to_best"]) == pytest.approx(-0.1)
    markdown, latex = ((awkward / f"leaderboard.{kind}").read_text() for kind in ("md", "tex"))
    assert "| 3 | a_b&amp;c | 70.00 | 1 | −20.00 too few |" in markdown
    assert r"3 & a\_b\&c & 70.00 & 1 & $-$20.00 too few &" in latex
    assert "<script" not in markdown + latex
    assert all("Reported by others" in text and "99.82 (leaked)" in text for text in (markdown, latex))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(awkward):
    document = r"\documentclass{article}\begin{document}\input{leaderboard.tex}\end{document}"
    (awkward / "paper.tex").write_text(document)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=awkward, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_names_stay_text_in_a_browser(awkward, open_page):
    page = open_page(awkward / "leaderboard.html")
    assert page.locator("#table-1 table").first.locator("td:nth-child(2)").all_inner_texts() == AWKWARD
    assert page.evaluate("window.ran") is None


def test_the_page_sorts_and_keeps_machines_apart(add, results, tmp_path, open_page):
    add("slow", [0.95, 0.96], samples_per_s=9)
    add("fast", [0.90, 0.91], samples_per_s=1200)
    add("middle", [0.85, 0.86], samples_per_s=80)
    add("elsewhere", [0.93, 0.92], samples_per_s=5000, hardware="Zeta GPU")
    rszoo.leaderboard(results, tmp_path)
    section = open_page(tmp_path / "leaderboard.html").locator("#table-1")
    table = section.locator("table").first

    def after_clicking(heading):
        table.get_by_text(heading, exact=True).click()
        return table.locator("td:nth-child(2)").all_inner_texts()

    assert after_clicking("Samples/s H1") == ["slow", "middle", "fast", "elsewhere"]
    assert after_clicking("Samples/s H1") == ["fast", "middle", "slow", "elsewhere"]
    assert after_clicking("Model") == ["elsewhere", "fast", "middle", "slow"]
    assert after_clicking("Rank") == ["slow", "elsewhere", "fast", "middle"]

    cpu, gpu = section.locator("svg").all()
    assert gpu.locator(".point").count() == 1
    slow, fast, middle = (
        cpu.locator(".point", has_text=f"{name}:").bounding_box() for name in ("slow", "fast", "middle")
    )
    assert slow["x"] < middle["x"] < fast["x"]
    assert slow["y"] < fast["y"] < middle["y"]


def test_the_frontier_leaves_out_what_is_beaten_on_both_counts():
    rows = [{"samples_per_s": s, "oa": oa} for s, oa in ((10, 0.99), (50, 0.8), (100, 0.9), (100, 0.85))]
    assert frontier(rows) == [rows[2], rows[0]]


def test_an_earlier_leaderboard_is_replaced_but_not_someone_elses_file(add, results):
    add("first")
    rszoo.leaderboard(results, results)
    add("second")
    rszoo.leaderboard(results, results)
    assert "second" in (results / "leaderboard.md").read_text()
    (results / "leaderboard.tex").write_text("mine")
    with pytest.raises(RszooError, match=r"leaderboard\.tex exists"):
        rszoo.leaderboard(results, results)
    assert (results / "leaderboard.tex").read_text() == "mine"


def test_the_command_prints_a_ranked_table(add, results, cli):
    add("worse", [0.90, 0.93, 0.91])
    add("[bold]better", [0.92, 0.91, 0.94], notes=["Frozen, so it is its backbone."])
    done = cli("leaderboard", results)
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert done.code == 0
    assert "1 [bold]better 92.33 ± 1.53 3 4.20 0.22 100.0 [1]" in lines
    assert "2 worse 91.33 ± 1.53 3 −1.00 noise 4.20 0.22 100.0" in lines
    assert "[1] Frozen, so it is its backbone." in lines
    assert json.loads(cli("leaderboard", results, "--json").out) == rszoo.leaderboard(results)


def test_the_command_says_why_it_shows_nothing(add, results, cli):
    add("m", synthetic=True)
    done = cli("leaderboard", results, "--out", results)
    assert (done.code, done.out) == (0, "")
    assert "synthetic" in done.err
    missing = cli("leaderboard", results / "missing")
    assert missing.code == 1
    assert "is not a folder" in missing.err


def test_the_script_runs_the_same_command(add, results, cli, capsys, monkeypatch):
    add("m")
    monkeypatch.setattr(sys, "argv", ["leaderboard.py", str(results), "--json"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/leaderboard.py"), run_name="__main__")
    assert json.loads(capsys.readouterr().out) == rszoo.leaderboard(results)


def test_the_command_does_not_import_torch(add, results):
    add("m")
    command = [sys.executable, "-X", "importtime", "-m", "rszoo", "leaderboard", results, "--out", results]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "jinja2" in imported
    assert "torch" not in imported
