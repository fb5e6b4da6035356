"""Accuracy on samples that come in groups, and the page that shows it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.files import write_json
from rszoo.metrics.confusion import Confusion, wilson_interval


def score(
    class_names: Sequence[str],
    reference: np.ndarray,
    predicted: np.ndarray,
    groups: np.ndarray,
    pixels: np.ndarray | int = 1,
) -> tuple[Confusion, dict[str, Any]]:
    """The confusion matrix and its figures. Each entry stands for that many `pixels`; -1 is unclassified."""
    pixels = np.broadcast_to(pixels, reference.shape)
    table = np.zeros((len(class_names), len(class_names) + 1), np.int64)
    np.add.at(table, (reference, predicted), pixels)
    confusion = Confusion(class_names, table[:, :-1], table[:, -1])
    groups = np.unique(groups, return_inverse=True)[1]
    totals, hits = np.bincount(groups, pixels), np.bincount(groups, pixels * (reference == predicted))
    # Pixels of one polygon are right or wrong together. The interval is that of as many independent
    # samples as would vary as much as the groups do.
    oa, count = confusion.oa, len(totals)
    variance = ((hits - oa * totals) ** 2).sum() / totals.sum() ** 2 * count / max(count - 1, 1)
    independent = int(np.clip(oa * (1 - oa) / variance, count, totals.sum())) if variance > 1e-18 else count
    low, high = wilson_interval(oa * independent, independent)  # type: ignore[arg-type]
    return confusion, {**confusion.to_json(), "oa_interval": [low, high], "groups": count}


def write_report(
    folder: Path, title: str, report: dict[str, Any], confusion: Confusion | None, curves: bytes | None = None
) -> None:
    from rszoo.metrics.matrix_figure import confusion_figure
    from rszoo.metrics.pages import write_page

    facts = {
        name: value
        for name, value in report.items()
        if name
        in ("method", "preset", "settings", "bands", "trained_on", "tested_on", "map", "labels", "left_out")
    }
    matrix = confusion and confusion_figure(confusion)
    template = "pixels/templates/accuracy.html"
    write_page(
        folder / "report.html",
        template,
        title=title,
        report=report,
        facts=facts,
        matrix=matrix,
        curves=curves,
    )
    write_json(folder / "report.json", report)
