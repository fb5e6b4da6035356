"""Where a model's training pixels lie. The model and its maps carry this, so that no score includes them."""

import base64
import json
import zlib

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid, apply, reproject_points

TAG = "trained_on"


def pack(grid: Grid, cells: np.ndarray) -> str:
    """Flat positions in `grid` as text. The steps between them are small, and compress well."""
    steps = np.diff(np.sort(cells), prepend=0).astype("<i8")
    document = {
        "crs": grid.crs.to_wkt() if grid.crs else None,
        "transform": grid.transform[:6],
        "width": grid.width,
        "steps": base64.b64encode(zlib.compress(steps.tobytes())).decode(),
    }
    return json.dumps(document)


def cells_on(packed: str | None, grid: Grid) -> np.ndarray:
    """The flat positions in `grid` of those training pixels that fall inside it."""
    nothing = np.empty(0, np.int64)
    if not packed:
        return nothing
    document = json.loads(packed)
    crs = CRS.from_wkt(document["crs"]) if document["crs"] else None
    cells = np.frombuffer(zlib.decompress(base64.b64decode(document["steps"])), "<i8").cumsum()
    rows, columns = np.divmod(cells, document["width"])
    if bool(crs) != bool(grid.crs):
        return nothing
    try:
        x, y = reproject_points(
            crs, grid.crs, *apply(Affine(*document["transform"]), columns + 0.5, rows + 0.5)
        )
    except RszooError:  # they are on a part of the Earth that this grid's projection does not reach
        return nothing
    columns, rows = np.floor(apply(~grid.transform, x, y))
    inside = (columns >= 0) & (columns < grid.width) & (rows >= 0) & (rows < grid.height)
    return (rows[inside] * grid.width + columns[inside]).astype(np.int64)
