"""The outlines of scenes, and which of them overlap. An outline is four corners, (4, 2), or NaN for none."""

import base64
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

OUTLINES_TAG = "trained_outlines"  # of a map: where its model's training scenes lie
_INSET = 0.25  # of a pixel, so that chips which only touch do not overlap
_PACKED = 2e-7  # degrees, or 2 cm
_CHUNK = 4096  # outlines whose neighbours are listed at a time


def corners(grid: Any) -> np.ndarray:
    """The outline of a `Grid`, in its own CRS."""
    a, b, c, d, e, f = grid.transform[:6]
    right, bottom = grid.width - _INSET, grid.height - _INSET
    pixels = ((_INSET, _INSET), (right, _INSET), (right, bottom), (_INSET, bottom))
    return np.array([(a * x + b * y + c, d * x + e * y + f) for x, y in pixels])


def reprojected(outlines: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """Those that `target` cannot hold become NaN. In degrees, one that crosses 180° runs on past it."""
    from rasterio.crs import CRS

    from rszoo.errors import RszooError
    from rszoo.imagery.grid import reproject_points

    source, target = CRS.from_user_input(source), CRS.from_user_input(target)
    try:
        moved = np.column_stack(reproject_points(source, target, *outlines.reshape(-1, 2).T)).reshape(
            -1, 4, 2
        )
    except RszooError:
        halves = np.array_split(outlines, 2) if len(outlines) > 1 else []
        return np.concatenate([reprojected(half, source, target) for half in halves] or [outlines * np.nan])
    moved[~np.isfinite(moved).all((1, 2))] = np.nan
    if target.is_geographic:
        first = (moved[:, :1, 0] + 180) % 360 - 180
        moved[..., 0] = first + (moved[..., 0] - first + 180) % 360 - 180
    return moved


def known(outlines: np.ndarray) -> np.ndarray:
    return ~np.isnan(outlines[:, 0, 0])


def overlapping_pairs(outlines: np.ndarray, others: np.ndarray, degrees: bool) -> Iterator[np.ndarray]:
    """Indices into each, (2, pairs), a bounded number at a time."""
    ours, theirs = np.flatnonzero(known(outlines)), np.flatnonzero(known(others))
    if not (len(ours) and len(theirs)):
        return
    import shapely

    tree = shapely.STRtree(shapely.polygons(others[theirs]))
    wraps = degrees and max(np.abs(each[..., 0]).max() for each in (outlines[ours], others[theirs])) > 180
    for shift in (0, -360, 360) if wraps else (0,):
        for part in np.array_split(ours, -(-len(ours) // _CHUNK)):
            pairs = tree.query(shapely.polygons(outlines[part] + (shift, 0)), predicate="intersects")
            yield np.stack([part[pairs[0]], theirs[pairs[1]]])


def overlaps_any(outlines: np.ndarray, others: np.ndarray, degrees: bool = True) -> np.ndarray:
    found = np.zeros(len(outlines), bool)
    if known(outlines).any():
        for pairs in overlapping_pairs(outlines, np.unique(others[known(others)], axis=0), degrees):
            found[pairs[0]] = True
    return found


def pack_outlines(outlines: np.ndarray) -> str:
    """Those in degrees that are known, as text."""
    whole = np.unique(np.rint(outlines[known(outlines)] / _PACKED).astype("<i4"), axis=0)
    return base64.b64encode(zlib.compress(whole.tobytes())).decode() if len(whole) else ""


def unpack_outlines(text: str) -> np.ndarray:
    return (
        np.frombuffer(zlib.decompress(base64.b64decode(text)) if text else b"", "<i4").reshape(-1, 4, 2)
        * _PACKED
    )
