"""The leaderboard: result records ranked like with like, and written as tables and a page."""

from pathlib import Path
from typing import Any

from rszoo.bench.leaderboard.ranking import find_records, rank
from rszoo.bench.leaderboard.reported import reported_figures
from rszoo.reports.leaderboard.writing import write_files


def leaderboard(
    results_dir: str | Path, out: str | Path | None = None, *, overwrite: bool = False
) -> dict[str, Any]:
    """Rank the records under `results_dir`, and write Markdown, CSV, LaTeX and HTML to `out` if it is given.

    Returns:
        What ``rszoo leaderboard --json`` prints: ``groups`` of ranked ``rows``, the ``unranked`` rows, the
        papers' ``reported`` figures, the count ``synthetic_left_out``, and the ``files`` written.

    Raises:
        RszooError: if there is no record, a JSON file is not a record, or `out` holds a file that has an
            output's name and is not a leaderboard, unless `overwrite` is given.
    """
    board = rank(find_records(Path(results_dir))) | {"reported": reported_figures()}
    files = [] if out is None else write_files(board, Path(out), overwrite)
    return board | {"files": [str(path) for path in files]}
