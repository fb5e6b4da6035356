"""The grid that a stack is written on: corrected, reprojected and cropped as asked."""

from pathlib import Path

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError

from rszoo.errors import RszooError
from rszoo.imagery.grid import Bounds, Grid
from rszoo.imagery.opening import open_raster
from rszoo.imagery.products.control_points import fit_transform, read_control_points


def _parse_crs(text: str | None) -> CRS | None:
    try:
        return None if text is None else CRS.from_user_input(text)
    except (CRSError, ValueError) as error:
        raise RszooError(f"{text!r} is not a CRS. Write one like EPSG:32633.") from error


def _finest(paths: list[Path]) -> Path:
    """The first file, unless another in its CRS has clearly smaller pixels."""
    grids = {}
    for path in dict.fromkeys(paths):
        with open_raster(path) as raster:
            grids[path] = raster.grid
    crs = grids[paths[0]].crs
    areas = {path: abs(grid.transform.determinant) for path, grid in grids.items() if grid.crs == crs}
    return next(path for path, area in areas.items() if not crs or area <= 1.1 * min(areas.values()))


def choose_grid(
    paths: list[Path],
    gcps: str | Path | None,
    gcp_crs_text: str | None,
    crs_text: str | None,
    resolution: float | None,
) -> tuple[Grid, Grid | None]:
    """The grid to write, and the one on which control points, if there are any, place the bands."""
    gcp_crs, crs = _parse_crs(gcp_crs_text), _parse_crs(crs_text)
    with open_raster(first := _finest(paths)) as raster:
        grid, placed, (own_points, own_crs) = raster.grid, None, raster.dataset.gcps
        own_points = [] if raster.dataset.crs else own_points
    if gcps or own_points:
        points = (
            read_control_points(gcps) if gcps else np.array([[p.col, p.row, p.x, p.y] for p in own_points])
        )
        grid = placed = Grid(gcp_crs or grid.crs or own_crs, fit_transform(points), grid.width, grid.height)
        if not grid.crs:
            raise RszooError(f"{first} has no CRS. Give that of the control points with --gcp-crs.")
    if resolution is not None and not resolution > 0:
        raise RszooError(f"--resolution must be above 0, not {resolution}.")
    if placed or resolution or (crs and crs != grid.crs):
        if not grid.crs:
            raise RszooError(f"{first} has no CRS to reproject from. Give control points with --gcps.")
        grid = grid.reprojected(crs or grid.crs, resolution)
    return grid, placed


def crop(grid: Grid, area: str | Path | None, bounds: Bounds | None) -> tuple[Grid, np.ndarray | None]:
    """The part of `grid` inside both, and the polygons of `area`."""
    outline, boxes = None, {"--bounds": bounds} if bounds else {}
    if area:
        import shapely

        from rszoo.labels.vectors import read_vectors

        outline = read_vectors(Path(area), grid.crs)[0]
        boxes[str(area)] = tuple(shapely.total_bounds(outline))
    for name, box in boxes.items():
        if not (window := grid.window_of(box)):
            extent = ", ".join(f"{edge:.8g}" for edge in grid.bounds)
            raise RszooError(f"{name} lies outside the bands, which cover {extent} in {grid.crs}.")
        grid = grid.part(window)
    return grid, outline
