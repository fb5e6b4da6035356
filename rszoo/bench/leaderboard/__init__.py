"""The leaderboard: result records ranked like with like, and written as tables and a page."""

import re
from pathlib import Path
from typing import Any

from rszoo.bench.leaderboard.overview import overview
from rszoo.bench.leaderboard.ranking import find_records, rank
from rszoo.bench.leaderboard.reported import reported_figures
from rszoo.reports.leaderboard.writing import write_files


def leaderboard(
    results_dir: str | Path, out: str | Path | None = None, *, overwrite: bool = False
) -> dict[str, Any]:
    """Rank the records under `results_dir`, and write Markdown, CSV, LaTeX and HTML to `out` if it is given.

    Returns:
        What ``rszoo leaderboard --json`` prints: the ``overview``, ``groups`` of ranked ``rows``, the
        ``unranked`` rows, ``reported`` figures for those data sets, the count ``synthetic_left_out``, and the
        ``files`` written.

    Raises:
        RszooError: if there is no record, a JSON file is not a record, or `out` holds a file that has an
            output's name and is not a leaderboard, unless `overwrite` is given.
    """
    records = find_records(Path(results_dir))
    real = [record for record in records.values() if not record.synthetic]
    # A copy such as ucm-jpeg goes with ucm, but the same images with other labels do not.
    shown = {re.split("[-_ ]", each.data.casefold())[0] for each in real if each.map is None}
    reported = [row for row in reported_figures() if row["data"] in shown]
    board = {"overview": overview(records), **rank(records), "reported": reported}
    files = [] if out is None else write_files(board, Path(out), overwrite)
    return board | {"files": [str(path) for path in files]}
