"""Matplotlib figures in one style, with users' text drawn as text."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rszoo.outputs.files import write_bytes
from rszoo.outputs.targets import WRITER

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STYLE = {
    "text.parse_math": False,  # or a name with two dollar signs is read as a formula
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a94a0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "font.size": 9,
}


@contextlib.contextmanager
def canvas(width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches. Call `to_png` inside the block, since tick labels are made on drawing."""
    with matplotlib.style.context(_STYLE, after_reset=True):
        yield Figure(figsize=(width, height), dpi=150, layout="constrained")


def to_png(figure: Figure, path: str | Path | None = None) -> bytes:
    """The figure as PNG, which is also written to `path` if that is given."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": WRITER})
    if path is not None:
        write_bytes(path, buffer.getvalue())
    return buffer.getvalue()


def learning_curves(
    history: Sequence[Mapping[str, Any]], path: str | Path | None = None, loss_name: str = "Training loss"
) -> bytes:
    """A PNG of ``loss`` and, where rows have them, ``train_oa`` and ``val_oa``, against ``epoch``."""

    def series(key: str, scale: float) -> tuple[list[int], list[float]]:
        rows = [row for row in history if row.get(key) is not None]
        return [row["epoch"] for row in rows], [scale * row[key] for row in rows]

    accuracies = {"Training": series("train_oa", 100), "Validation": series("val_oa", 100)}
    accuracies = {name: points for name, points in accuracies.items() if points[0]}
    marker = "." if len(history) <= 60 else ""
    with canvas(9 if accuracies else 4.5, 2.9) as figure:
        panels = figure.subplots(1, 2 if accuracies else 1, squeeze=False)[0]
        panels[0].plot(*series("loss", 1), marker=marker)
        panels[0].set_ylabel(loss_name)
        for name, points in accuracies.items():
            panels[1].plot(*points, marker=marker, label=name)
            panels[1].set_ylabel("Overall accuracy (%)")
            panels[1].legend(loc="lower right")
        for panel in panels:
            panel.set_xlabel("Epoch")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return to_png(figure, path)
