"""The figures of the pixel reports."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator

from rszoo.outputs.class_map import UNCLASSIFIED_NAME
from rszoo.outputs.legend import class_colors, paint
from rszoo.reports.figures import canvas, to_png
from rszoo.reports.pages import shorten

Curves = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def _legend(figure: Any, names: Sequence[str], colors: np.ndarray) -> None:
    handles = [Patch(color=color) for color in colors]
    columns = math.ceil(len(names) / 16)
    figure.legend(handles, [shorten(name, 28) for name in names], loc="outside right upper", ncols=columns)


def signatures_figure(
    classes: Sequence[Mapping[str, Any]],
    bands: list[str],
    units: Sequence[str],
    spectral: Sequence[str],
    path: Path,
) -> bytes:
    """Each class's mean ± one standard deviation: the spectral bands as a line, and the others apart."""
    groups = [list(spectral)] * bool(spectral) + [[name] for name in bands if name not in spectral]
    class_names = [row["name"] for row in classes]
    colors = np.array(class_colors(class_names)[1:]) / 255
    means, spreads = (np.array([row[key] for row in classes]) for key in ("mean", "std"))
    with canvas(6 + 1.1 * len(groups), 3.2) as figure:
        widths = [5 if len(names) > 1 else 1 for names in groups]
        panels = figure.subplots(1, len(groups), width_ratios=widths, squeeze=False)[0]
        for panel, names in zip(panels, groups, strict=True):
            columns, places = [bands.index(name) for name in names], np.arange(len(names))
            shifts = np.linspace(-0.12, 0.12, len(classes))  # so that the bars do not hide each other
            for mean, spread, color, shift in zip(
                means[:, columns], spreads[:, columns], colors, shifts, strict=True
            ):
                panel.errorbar(
                    places + shift, mean, spread, color=color, marker="o", markersize=3, elinewidth=1
                )
            step = math.ceil(len(names) / 10)
            panel.set_xticks(places[::step], [shorten(name, 12) for name in names[::step]])
            panel.set_ylabel(units[columns[0]])
            panel.margins(x=0.05 if len(names) > 1 else 0.25)
        _legend(figure, class_names, colors)
        return to_png(figure, path)


def curves_figure(panels: Sequence[tuple[str, str, str, Curves]], path: Path, log_y: bool = False) -> bytes:
    """Panels side by side, each a title, the names of its two axes, and named curves."""
    with canvas(4.5 * len(panels), 3) as figure:
        for panel, (title, across, up, curves) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            for name, (x, y) in curves.items():
                panel.plot(x, y, label=name, marker="." if len(x) <= 30 else "")
            panel.set(title=title, xlabel=across, ylabel=up, yscale="log" if log_y else "linear")
            if log_y:  # the usual labels are formulas, which the style draws as plain text
                panel.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
                panel.yaxis.set_minor_formatter("")
            panel.legend()
        return to_png(figure, path)


def maps_figure(maps: Mapping[str, np.ndarray], class_names: Sequence[str], path: Path) -> bytes:
    """Maps of class codes, four to a row, under their titles."""
    colors = class_colors(class_names)
    height, width = next(iter(maps.values())).shape
    rows = math.ceil(len(maps) / 4)
    with canvas(10, rows * (2.1 * min(height / width, 2) + 0.45)) as figure:
        for index, (title, codes) in enumerate(maps.items(), 1):
            panel = figure.add_subplot(rows, 4, index)
            panel.imshow(paint(codes, colors), interpolation="nearest")
            panel.set_title(title, fontsize=8)
            panel.set_axis_off()
        _legend(figure, [UNCLASSIFIED_NAME, *class_names], np.array(colors) / 255)
        return to_png(figure, path)
