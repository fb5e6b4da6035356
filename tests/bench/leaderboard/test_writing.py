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

OURS = Path(__file__).parents[3] / "benchmarks/results"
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
    assert "| a_b&amp;c | probe | 70.00 |" in markdown
    assert r"a\_b\&c & probe & 70.00 &" in latex
    assert "<script" not in markdown + latex
    assert "Reported by others" not in markdown + latex


def test_one_table_has_every_track_and_marks_the_best_and_real_gaps(add, results, tmp_path):
    add("strong", [0.95, 0.96, 0.97], track="finetune")
    add("close", [0.96, 0.95, 0.96])
    add("weak", [0.80, 0.81, 0.82])
    add("weak", [0.70], train_ratio=0.5)
    rszoo.leaderboard(results, tmp_path)
    markdown, latex = ((tmp_path / f"leaderboard.{kind}").read_text() for kind in ("md", "tex"))
    assert [line for line in markdown.splitlines() if line.startswith("| ")][:5] == [
        "| Model | Track | ucm 50% | ucm 80% | Px | Params (M) | GMACs | Samples/s |",
        "| :-- | :-- | --: | --: | --: | --: | --: | --: |",
        "| strong | finetune |  | **96.00 ± 1.00** | 224 | 4.2 | 0.22 | 100 |",
        "| close | probe |  | 95.67 ± 0.58 | 224 | 4.2 | 0.22 | 100 |",
        "| weak | probe | **70.00** | 81.00 ± 1.00† | 224 | 4.2 | 0.22 | 100 |",
    ]
    assert r"\textbf{96.00 $\pm$ 1.00}" in latex and "99.82 (leaked)" in latex and "resisc45" not in latex


def test_our_own_page_opens_on_the_table_and_is_short(tmp_path, open_page):
    rszoo.leaderboard(OURS, tmp_path)
    page = open_page(tmp_path / "leaderboard.html")
    assert page.locator("#overview table").bounding_box()["y"] < 150
    assert page.evaluate("document.body.scrollHeight") < 2500


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(awkward):
    rszoo.leaderboard(OURS, awkward / "ours")
    document = (
        r"\documentclass{article}\begin{document}\input{leaderboard}\input{ours/leaderboard}\end{document}"
    )
    (awkward / "paper.tex").write_text(document)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=awkward, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_names_stay_text_in_a_browser(awkward, open_page):
    page = open_page(awkward / "leaderboard.html")
    assert page.locator("#overview td:first-child").all_inner_texts() == sorted(AWKWARD)
    assert page.evaluate("window.ran") is None


def test_the_page_sorts_and_keeps_machines_apart(add, results, tmp_path, open_page):
    add("slow", [0.95, 0.96], samples_per_s=9)
    add("fast", [0.90, 0.91], samples_per_s=1200)
    add("middle", [0.85, 0.86], samples_per_s=80)
    add("elsewhere", [0.93, 0.92], samples_per_s=5000, hardware="Zeta GPU")
    rszoo.leaderboard(results, tmp_path)
    section = open_page(tmp_path / "leaderboard.html").locator("#table-1")
    section.locator("summary").click()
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
    rows = [{"samples_per_s": s, "score": oa} for s, oa in ((10, 0.99), (50, 0.8), (100, 0.9), (100, 0.85))]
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
    assert "*92.33 ± 1.53*" in cli("leaderboard", results).out
    done = cli("leaderboard", results, "--details")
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
