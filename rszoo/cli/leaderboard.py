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
    details: Annotated[
        bool, typer.Option("--details", help="Print a ranking for each data set and track, with its gaps.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Rank benchmark results, like with like."""
    from rszoo.bench.leaderboard import leaderboard
    from rszoo.reports.leaderboard.tables import LEGEND, apart_tables, overview_table, ranked_tables

    board = leaderboard(results_dir, out, overwrite=overwrite)
    if as_json:
        print_json(board)
        return
    cramped = sys.stdout.isatty() and shutil.get_terminal_size().columns < 120
    main = ranked_tables(board["groups"]) if details else [overview_table(board["overview"])]
    for full in (*(main if board["groups"] else ()), *apart_tables(board["unranked"], board["reported"])):
        table = full.narrow(0 if cramped else 1)
        print(table.title, table.description, sep="\n")
        names_end = max(i for i, column in enumerate(table.columns[:-1], 1) if column.text)
        print_table(
            table.header,
            ([f"*{cell.text}*" if cell.bold else cell.text for cell in cells] for cells in table.cells),
            names_end,
        )
        print(*table.notes, "", sep="\n")
    if board["groups"] and details:
        print(LEGEND)
    if count := board["synthetic_left_out"]:
        print(f"Records on synthetic data are never shown; {count} were left out.", file=sys.stderr)
    wrote = f"Wrote {', '.join(board['files'])}."
    print(wrote if out else "Add --out DIR to write Markdown, CSV, LaTeX and HTML.", file=sys.stderr)
