"""Windows that reach past the edge of a raster or of its data, made whole by mirroring."""

import numpy as np
from rasterio.windows import Window

from rszoo.imagery.grid import Grid

Pads = list[tuple[int, int]]  # what is lacking above and below, and left and right


def reaching(grid: Grid, window: Window, margin: int = 0) -> tuple[Window, Pads]:
    """The part inside `grid` of `window` with a `margin` around it."""
    spans, pads = [], []
    for (start, stop), length in zip(window.toranges(), (grid.height, grid.width), strict=True):
        spans.append((max(start - margin, 0), min(stop + margin, length)))
        pads.append((max(margin - start, 0), max(stop + margin - length, 0)))
    return Window.from_slices(*spans), pads


def mirrored_out(values: np.ndarray, pads: Pads) -> np.ndarray:
    """(rows, columns, …), grown by `pads`."""
    return np.pad(values, pads + [(0, 0)] * (values.ndim - 2), "symmetric") if np.any(pads) else values


def filled(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(rows, columns, bands), with mirror images in its gaps. A flat fill would look like a field."""
    for axes in ((0, 1), 1, 0):
        if not valid.all():
            pixels, valid = (
                np.where(valid[..., None], pixels, np.flip(pixels, axes)),
                valid | np.flip(valid, axes),
            )
    if not valid.all():
        known = pixels[valid]
        pixels[~valid] = known[np.arange((~valid).sum()) % len(known)]
    return pixels
