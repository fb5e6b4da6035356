"""The leaderboard's files: Markdown, LaTeX, CSV and one HTML page."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rszoo.outputs.files import together, write_text
from rszoo.outputs.rows import write_csv
from rszoo.outputs.targets import foreign, output_folder
from rszoo.reports.escaping import latex, markdown
from rszoo.reports.leaderboard.plots import speed_plot
from rszoo.reports.leaderboard.tables import (
    LEGEND,
    Cell,
    ResultTable,
    Row,
    apart_tables,
    by_hardware,
    overview_table,
    ranked_tables,
    speed_table,
)
from rszoo.reports.pages import write_page

_MADE_BY = "Made by rszoo"
_CSV_FIELDS = (
    *("data", "protocol", "train_ratio", "track", "rank", "name", "model", "oa", "oa_std", "splits", "runs"),
    *("gap_to_best", "p_to_best", "verdict_to_best", "gap_to_above", "p_to_above", "verdict_to_above"),
    *("image_size", "params", "gmacs", "samples_per_s", "latency_ms", "peak_memory_mb"),
    *("hardware", "runtime", "precision", "batch_size", "not_ranked_because", "notes"),
    *("data_fingerprint", "commit", "date", "command", "file", "shots", "map", "f1_micro", "f1_macro"),
)
_REPORTED_FIELDS = (
    "data",
    "train_ratio",
    "model",
    "reported_oa",
    "reported_oa_std",
    "leaked",
    "source",
    "note",
)
# Each file, and text by which an earlier leaderboard is told from someone's own file of that name.
_FILES = {
    "leaderboard.md": _MADE_BY,
    "leaderboard.tex": _MADE_BY,
    "leaderboard.html": _MADE_BY,
    "leaderboard.csv": "verdict_to_best",
    "leaderboard-reported.csv": "reported_oa",
}


def _lines(table: ResultTable, escape: Callable[[str], str], separator: str, bold: str) -> list[str]:
    """The header, then each row."""
    rows = [list(map(Cell, table.header)), *table.cells]
    return [separator.join((bold if cell.bold else "%s") % escape(cell.text) for cell in row) for row in rows]


def _markdown_table(table: ResultTable) -> str:
    header, *rows = _lines(table, markdown, " | ", "**%s**")
    rule = " | ".join(":--" if column.text else "--:" for column in table.columns)
    grid = "\n".join(f"| {line} |" for line in (header, rule, *rows))
    parts = [f"## {markdown(table.title)}", markdown(table.description), grid, *map(markdown, table.notes)]
    return "\n\n".join(parts)


def _latex_table(table: ResultTable) -> str:
    header, *rows = (rf"{line} \\" for line in _lines(table, latex, " & ", r"\textbf{%s}"))
    alignment = "".join("l" if column.text else "r" for column in table.columns)
    lines = [
        r"\begin{table*}[!htp]",
        rf"\caption{{{latex(table.title)}. {latex(table.description)}}}",
        r"\medskip\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\centerline{{\begin{{tabular}}{{{alignment}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}}\smallskip",
        *(rf"\par {latex(note)}" for note in table.notes),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _csv_row(row: Row) -> list[object]:
    flat = {**row, "notes": " ".join(row["notes"]), "not_ranked_because": row.get("reason")}
    for other in ("best", "above"):
        if test := row.get(f"against_{other}"):
            for name, key in (("gap", "difference"), ("p", "p"), ("verdict", "verdict")):
                flat[f"{name}_to_{other}"] = test[key]
    return [flat.get(field) for field in _CSV_FIELDS]


def _speed_sections(rows: Sequence[Row]) -> list[tuple[ResultTable, dict[str, Any]]]:
    return [(speed_table(name, timed), speed_plot(timed)) for name, timed in by_hardware(rows).items()]


@together()
def write_files(board: Row, out: Path, overwrite: bool = False) -> list[Path]:
    paths = [output_folder(out) / name for name in _FILES]
    for path in paths:
        if not overwrite and path.exists() and _FILES[path.name].encode() not in path.read_bytes():
            raise foreign(path)
    markdown_file, latex_file, html_file, csv_file, reported_file = paths

    ranked, apart = ranked_tables(board["groups"]), apart_tables(board["unranked"], board["reported"])
    main = [overview_table(board["overview"])] if ranked else []
    tables = [*main, *apart]
    parts = ["# Leaderboard", *map(_markdown_table, tables), f"{_MADE_BY}.\n"]
    write_text(markdown_file, "\n\n".join(parts))
    parts = [f"% {_MADE_BY}. It needs no package.", *(_latex_table(table.narrow()) for table in tables)]
    write_text(latex_file, "\n\n".join(parts) + "\n")
    write_page(
        html_file,
        "leaderboard.html",
        title="Leaderboard",
        legend=LEGEND,
        main=main,
        sections=[(table, _speed_sections(table.rows)) for table in ranked] + [(t, []) for t in apart],
    )
    rows = [*(row for group in board["groups"] for row in group["rows"]), *board["unranked"]]
    write_csv(csv_file, _CSV_FIELDS, map(_csv_row, rows))
    write_csv(
        reported_file, _REPORTED_FIELDS, ([row[key] for key in _REPORTED_FIELDS] for row in board["reported"])
    )
    return paths
