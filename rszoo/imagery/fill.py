"""Missing data that a file does not declare."""

from collections.abc import Sequence

import numpy as np

from rszoo.errors import RszooError

# What producers write for "no data", and no sensor measures. So is anything beyond ±`_HUGE`.
_MARKS = (-9999, -32767, -32768, -99999, -999999, -(2**31))
_HUGE = 1e20
_MARKS_IN_ALL_BANDS = (-999, 32767, 65535)  # in one band alone, these may be a measurement or its saturation


_ENDS = (slice(8), slice(-8, None))


def marked(pixels: np.ndarray) -> np.ndarray | None:
    """Where (…, bands) holds one of the customary marks; None, at the cost of two passes, if nowhere."""
    if pixels.dtype.itemsize == 1 or pixels.dtype.kind == "c" or not pixels.size:
        return None
    if not ((pixels.dtype.kind != "u" and (pixels <= -999).any()) or (pixels >= 32767).any()):
        return None
    found = np.zeros_like(pixels, bool)
    for mark in _MARKS if pixels.dtype.kind != "u" else ():
        found |= pixels == mark
    if pixels.dtype.kind == "f":
        found |= np.abs(pixels) > _HUGE
    for mark in _MARKS_IN_ALL_BANDS if pixels.shape[-1] > 1 else ():
        if (first := pixels[..., 0] == mark).any():
            found[first] |= (pixels[first] == mark).all(-1, keepdims=True)
    return found if found.any() else None


def stray_mark(pixels: np.ndarray) -> float | None:
    """A value of (…, bands) that all bands have together, far below or above every other one."""
    if pixels.dtype.itemsize == 1 or pixels.size < 64:
        return None
    low, high = float(pixels.min()), float(pixels.max())
    for mark in (low, high) if low < high else ():
        # Below 0 any gap tells. Above, a cloud can saturate at ten times the ground.
        if (mark == low and mark >= 0) or (mark == high and mark < 99_999):
            continue
        found = pixels == mark
        rest = pixels[~found].astype(float)
        gap, span = np.abs(rest - mark).min(), np.ptp(rest)
        if found.all(-1).mean() > 0.002 and span and gap > span * (1 if mark < 0 else 20):
            return mark
    return None


def has_black_corner(pixels: np.ndarray) -> bool:
    """Whether (rows, columns, bands) reaches into a black collar."""
    corners = (pixels[rows, columns] for rows in _ENDS for columns in _ENDS)
    return not pixels[:: len(pixels) - 1 or 1, :: pixels.shape[1] - 1 or 1].any(2).all() and (
        not all(corner.any() for corner in corners) and bool(pixels.any())
    )


def collar(corners: Sequence[np.ndarray], sample: Sequence[np.ndarray]) -> int | None:
    """0 or 255, if windows of a raster, each (rows, columns, bands), show a black or a white collar."""
    windows = [*corners, *sample]
    if any(not window.any() for window in windows) and any(window.any() for window in windows):
        return 0
    if corners[0].dtype != np.uint8 or sum(bool((window == 255).all()) for window in corners) < 2:
        return None
    # Snow and cloud saturate too, but fade into it. A collar has a sharp edge.
    darkest = np.concatenate([window.min(2).ravel() for window in windows])
    white, pale, rest = (
        (darkest == 255).sum(),
        ((darkest >= 230) & (darkest < 255)).sum(),
        (darkest < 255).sum(),
    )
    return 255 if rest and pale < 0.05 * min(white, rest) else None


def stray_mark_error(name: str, mark: float) -> RszooError:
    return RszooError(
        f"{name} holds {mark:g} in all bands, far from its other values. If that marks missing data, give "
        f"--nodata {mark:.10g}; if not, --nodata nan."
    )
