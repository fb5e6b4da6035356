"""The reports of the pixel commands. Matplotlib is imported only by those that draw."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.imagery.grid import Grid
from rszoo.metrics.confusion import Confusion
from rszoo.outputs.run_folders import CURVES
from rszoo.reports.matrix_figure import confusion_figure
from rszoo.reports.pages import write_report_files

Report = dict[str, Any]
_FACTS = (
    "method",
    "preset",
    "settings",
    "bands",
    "trained_on",
    "tested_on",
    "held_apart",
    "map",
    "labels",
    "left_out",
)


def write_accuracy(
    folder: Path, title: str, report: Report, confusion: Confusion | None, history: Sequence[Report] = ()
) -> None:
    curves = None
    if history:
        from rszoo.reports.figures import learning_curves

        curves = learning_curves(history, folder / CURVES)
    facts = {name: value for name, value in report.items() if name in _FACTS}
    values = {"facts": facts, "matrix": confusion and confusion_figure(confusion), "curves": curves}
    write_report_files(folder, "pixel_accuracy.html", report, title=title, report=report, **values)


def write_analysis(
    folder: Path, title: str, report: Report, units: Sequence[str], spectral: Sequence[str], unit: str
) -> None:
    from rszoo.reports.pixel_figures import signatures_figure

    plot = signatures_figure(report["classes"], report["bands"], units, spectral, folder / "signatures.png")
    write_report_files(folder, "analysis.html", report, title=title, plot=plot, unit=unit, **report)


def write_comparison(
    folder: Path,
    title: str,
    report: Report,
    maps: Mapping[str, np.ndarray],
    class_names: Sequence[str],
    grid: Grid,
    **values: Any,
) -> None:
    from rszoo.reports.pixel_figures import curves_figure, maps_figure

    panels = [
        (name, "Epoch", "Training loss", {key: (range(1, len(y) + 1), y) for key, y in curves.items()})
        for name, curves in report["convergence"].items()
    ]
    per_pixel, unit = (1.0, "million pixels") if grid.metres is None else (grid.metres.prod(0).mean(), "km²")
    areas = [pixels * per_pixel / 1e6 for pixels in report["timing"]["pixels"]]
    times = {case: (areas, seconds) for case, seconds in report["timing"]["seconds"].items()}
    pictures = {
        "maps": maps_figure(maps, class_names, folder / "maps.png"),
        "convergence": curves_figure(panels, folder / "convergence.png", log_y=True),
        "time": curves_figure([("", f"Image area ({unit})", "Seconds", times)], folder / "time.png"),
    }
    write_report_files(folder, "comparison.html", report, title=title, pictures=pictures, **values, **report)
