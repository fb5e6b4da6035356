"""Bands that are computed from others."""

import numpy as np


def ndvi(red: np.ndarray, nir: np.ndarray) -> np.ndarray:
    """From −1 to 1. Atmospheric correction can leave dark water just below 0, which counts as 0."""
    red, nir = np.maximum(red, 0), np.maximum(nir, 0)
    total = nir + red
    return np.divide(nir - red, total, out=np.zeros_like(total), where=total != 0)


def slope(heights: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """Degrees, by Horn's method, of all but the outermost pixels. `metres` is their size, (2, rows)."""
    rows, columns = heights.shape[0] - 2, heights.shape[1] - 2

    def at(down: int, across: int) -> np.ndarray:
        return heights[1 + down : 1 + down + rows, 1 + across : 1 + across + columns]

    def rise(before: list[np.ndarray], middle: list[np.ndarray], after: list[np.ndarray]) -> np.ndarray:
        """The weighted mean over three lines. Where the DEM ends, a line uses the one side that it has."""
        start, centre, end = np.array(before), np.array(middle), np.array(after)
        steps = (end - start) / 2
        steps = np.where(np.isnan(steps), np.where(np.isnan(start), end - centre, centre - start), steps)
        weights = np.array([1, 2, 1], np.float32)[:, None, None] * ~np.isnan(steps)
        return np.nansum(steps * weights, axis=0) / np.maximum(weights.sum(0), 1)

    sides = (-1, 0, 1)
    east = rise(*([at(line, side) for line in sides] for side in sides)) / metres[0, :, None]
    south = rise(*([at(side, line) for line in sides] for side in sides)) / metres[1, :, None]
    return np.where(np.isnan(at(0, 0)), np.nan, np.degrees(np.arctan(np.hypot(east, south))))
