"""``rszoo leaderboard``."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from rszoo.cli._options import Overwrite
from rszoo.cli._output import JsonFlag, print_json, print_table


def command(
    results_dir: Annotated[Path, typer.Argument(help="A folder of records from `rszoo benchmark`.")],
    out: Annotated[Path | None, typer.Option(help="Write Markdown, CSV, LaTeX and HTML here.")] = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Rank benchmark results, like with like."""
    from rszoo.bench.leaderboard import leaderboard
    from rszoo.reports.leaderboard.tables import LEGEND, apart_tables, ranked_tables

    board = leaderboard(results_dir, out, overwrite=overwrite)
    if as_json:
        print_json(board)
        return
    measured = {Path(item["data"]).name.casefold() for item in (*board["groups"], *board["unranked"])}
    reported = [row for row in board["reported"] if row["data"] in measured]
    cramped = sys.stdout.isatty() and shutil.get_terminal_size().columns < 120
    for full in (*ranked_tables(board["groups"]), *apart_tables(board["unranked"], reported)):
        table = full.narrow(0 if cramped else 1)
        print(table.title, table.description, sep="\n")
        names_end = max(i for i, column in enumerate(table.columns[:-1], 1) if column.text)
        print_table(table.header, ([cell.text for cell in cells] for cells in table.cells), names_end)
        print(*table.notes, "", sep="\n")
    if board["groups"]:
        print(LEGEND)
    if count := board["synthetic_left_out"]:
        print(f"Records on synthetic data are never shown; {count} were left out.", file=sys.stderr)
    wrote = f"Wrote {', '.join(board['files'])}."
    print(wrote if out else "Add --out DIR to write Markdown, CSV, LaTeX and HTML.", file=sys.stderr)
