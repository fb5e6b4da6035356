"""Rewrite the manual's tables of accuracy, the plot and the README's rows from benchmarks/results.

python benchmarks/accuracy/results_page.py
"""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import rszoo
from benchmarks.accuracy.claims import labels_table, papers_table
from benchmarks.speed.table import filled
from rszoo.reports.figures import COLORS, canvas, to_png

ROOT = Path(__file__).resolve().parents[2]
COLUMNS = {
    ("ucm-jpeg", 0.5): "UC Merced, 50%",
    ("ucm-jpeg", 0.8): "UC Merced, 80%",
    ("eurosat", None): "EuroSAT",
}
TRACKS = {"finetune": "fine-tuned", "probe": "frozen", "scratch": "from scratch"}
HEADLINE = (
    ("rszoo_best", "finetune"),
    ("rszoo_fast", "finetune"),
    ("mobilenetv3_large_100", "finetune"),
    ("rdn_cbam", "finetune"),
    ("poep_ensemble.no_alexnet", "probe"),
    ("lie_glnet", "scratch"),
)
Row = dict[str, Any]


def machine(row: Row) -> str:
    return f"{row['hardware']}, {row['precision']}"


def usual_machine(rows: list[Row]) -> str:
    return statistics.mode(map(machine, rows))


def headline(rows: list[Row]) -> str:
    usual, others = usual_machine(rows), set()
    lines = [f"| Model | {' | '.join(COLUMNS.values())} | M params | Images/s |", "|---" + "|---:" * 5 + "|"]
    for model, track in HEADLINE:
        found = {(r["data"], r["train_ratio"]): r for r in rows if (r["model"], r["track"]) == (model, track)}
        if timed := next((found[column] for column in COLUMNS if column in found), None):
            scores = [
                f"{100 * row['oa']:.2f} ({row['runs']})" if row else "" for row in map(found.get, COLUMNS)
            ]
            cost = f"{timed['params'] / 1e6:.1f} | {timed['samples_per_s']:,.0f} at {timed['image_size']} px"
            if machine(timed) != usual:
                cost += " †"
                others.add(machine(timed))
            changed = " with other settings" if model == "mobilenetv3_large_100" else ""
            lines.append(f"| `{model}`, {TRACKS[track]}{changed} | {' | '.join(scores)} | {cost} |")
    footnote = ["", f"† On another machine, so not comparable: {'; '.join(sorted(others))}."]
    return "\n".join(lines + footnote * bool(others))


def plot(rows: list[Row], path: Path) -> None:
    shown = [row for row in rows if (row["data"], row["train_ratio"]) == ("ucm-jpeg", 0.8)]
    shown = [
        row for row in shown if not any(note.startswith("Frozen, this model is") for note in row["notes"])
    ]
    hardware = usual_machine(shown)
    apart = [row for row in shown if machine(row) != hardware]
    shown = [row for row in shown if row not in apart]
    with canvas(8, 4) as figure:
        axes = figure.subplots()
        for color, marker, track in zip(COLORS, "os", ("finetune", "probe"), strict=False):
            points = [(r["samples_per_s"], 100 * r["oa"], r["model"]) for r in shown if r["track"] == track]
            speeds, scores, _ = zip(*points, strict=True)
            axes.plot(speeds, scores, marker, color=color, label=TRACKS[track])
            for speed, score, name in points:
                crowded = any(
                    1 < r["samples_per_s"] / speed < 3 and abs(100 * r["oa"] - score) < 0.3 for r in shown
                )
                side, offset = ("right", -6) if crowded else ("left", 6)
                axes.annotate(name, (speed, score), (offset, -3), textcoords="offset points", ha=side, size=8)
        for row in apart:
            axes.axhline(100 * row["oa"], color=COLORS[0], linestyle="--", linewidth=1)
            name = f"{row['model']}, {TRACKS[row['track']]} (timed on another machine)"
            place = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
            axes.annotate(name, (0.45, 100 * row["oa"]), (6, 4), size=8, **place)
        axes.set(xscale="log", xlabel=f"Images a second on {hardware}", ylabel="Overall accuracy (%)")
        axes.margins(y=0.1)
        axes.set_xlim(right=3 * max(row["samples_per_s"] for row in shown))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_title("UC Merced (as JPEG), 80% for training", loc="left")
        axes.legend(loc="lower right")
        to_png(figure, path)


def pages() -> tuple[dict[Path, str], list[Row]]:
    with tempfile.TemporaryDirectory() as folder:
        board = rszoo.leaderboard(ROOT / "benchmarks/results", folder)
        tables = Path(folder, "leaderboard.md").read_text(encoding="utf-8")
    every = [row for group in board["groups"] for row in group["rows"]]
    # Without the short runs for the papers' questions. Of two records of one row, the later is shown.
    ordered = sorted((row for row in every if row["recipe"].get("epochs") != 4), key=lambda row: row["date"])
    rows = list({(r["model"], r["track"], r["data"], r["train_ratio"]): r for r in ordered}.values())
    measured = tables.partition("## Results")[2].partition("## Reported by others")[0].strip()
    texts = {ROOT / "README.md": headline(rows), ROOT / "docs/results.md": measured}
    texts |= {ROOT / "docs/papers.md": papers_table(), ROOT / "docs/labels.md": labels_table()}
    return {path: filled(path, text) for path, text in texts.items()}, rows


if __name__ == "__main__":
    new_pages, all_rows = pages()
    for page, content in new_pages.items():
        page.write_text(content, encoding="utf-8")
    plot(all_rows, ROOT / "docs/images/leaderboard.png")
