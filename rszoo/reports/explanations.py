"""The figure of `explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.reports.figures import canvas, to_png


def draw_explanations(pixels: np.ndarray, name: str, results: Sequence[Any], out: Path) -> None:
    rows = 1 + any(result.attention is not None for result in results)
    with canvas(2.2 * (len(results) + 1) + 0.9, 2.35 * rows + 0.35) as figure:
        panels = figure.subplots(rows, len(results) + 1, squeeze=False)
        for panel in panels.flat:
            panel.set_axis_off()

        def show(panel: Any, title: Sequence[str], heat: np.ndarray | None = None, **style: Any) -> Any:
            shortened = (line if len(line) <= 30 else f"…{line[-29:]}" for line in title)
            panel.set_title("\n".join(shortened), fontsize=9)
            extent = (0, 1, 0, 1)
            if heat is None:
                return panel.imshow(pixels, extent=extent)
            panel.imshow(pixels.mean(2), cmap="gray", extent=extent)
            return panel.imshow(heat, alpha=0.6, extent=extent, interpolation="bilinear", **style)

        show(panels[0, 0], [name])
        for column, result in enumerate(results, 1):
            title = [result.model, f"{result.label}, {result.probability:.0%}"]
            heat = show(panels[0, column], title, result.grad_cam, cmap="turbo", vmin=0, vmax=1)
            if result.attention is not None:
                low, high = float(result.attention.min()), float(result.attention.max())
                spread = (result.attention - low) / max(high - low, 0.01)  # rounding noise stays flat
                title = [f"{low:.2f} to {high:.2f} × its mean"]
                gate = show(panels[1, column], title, spread, cmap="viridis", vmin=0, vmax=1)
            elif rows > 1:
                panels[1, column].text(0.5, 0.5, "No spatial attention", ha="center", color="#5c6670")
        bars = [(heat, "Grad-CAM")] + ([(gate, "Spatial attention")] if rows > 1 else [])
        for row, (drawn, text) in zip(panels, bars, strict=True):
            bar = figure.colorbar(drawn, ax=row, label=text, shrink=0.8, pad=0.02, aspect=15)
            bar.set_ticks([0, 1], labels=["low", "high"])
        to_png(figure, out)
