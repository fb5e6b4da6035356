"""The geometry of an accuracy-against-speed plot, which the page's template draws."""

from collections.abc import Sequence
from typing import Any

from rszoo.reports.leaderboard.tables import Row
from rszoo.reports.scales import Scale


def frontier(rows: Sequence[Row]) -> list[Row]:
    """The rows that no other beats on both speed and accuracy, the fastest first."""
    best: list[Row] = []
    for row in sorted(rows, key=lambda row: (-row["samples_per_s"], -row["score"])):
        if not best or row["score"] > best[-1]["score"]:
            best.append(row)
    return best


def speed_plot(rows: Sequence[Row]) -> dict[str, Any]:
    """Axes that hold every row with its error bar. The rows must come from one machine."""
    speeds = [row["samples_per_s"] for row in rows]
    low = 100 * min(row["score"] - (row["score_std"] or 0) for row in rows)
    high = 100 * max(row["score"] + (row["score_std"] or 0) for row in rows)
    margin = max(0.07 * (high - low), 0.35)
    return {
        "x": Scale(min(speeds) / 2.3, max(speeds) * 2.3, 56, 420, log=True),
        "y": Scale(low - margin, high + margin, 300, 10),
        "frontier": frontier(rows),
    }
