"""The grid that a stack is written on: corrected, reprojected and cropped as asked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.windows import Window

from rszoo.errors import RszooError
from rszoo.imagery.addresses import Address, as_address
from rszoo.imagery.grid import Bounds, Grid, apply
from rszoo.imagery.opening import open_raster
from rszoo.imagery.products.control_points import fit_transform, read_control_points
from rszoo.imagery.products.product import Band, Product


def _parse_crs(text: str | None) -> CRS | None:
    try:
        return None if text is None else CRS.from_user_input(text)
    except (CRSError, ValueError) as error:
        raise RszooError(f"{text!r} is not a CRS. Write one like EPSG:32633.") from error


def _finest(bands: Sequence[Band]) -> tuple[Address, Grid]:
    """The first file, unless another in its CRS has clearly smaller pixels."""
    grids = {}
    for path in dict.fromkeys(band.path for band in bands):
        with open_raster(path) as raster:
            grids[path] = raster.grid
    crs = grids[bands[0].path].crs
    areas = {path: abs(grid.transform.determinant) for path, grid in grids.items() if grid.crs == crs}
    return next(
        (path, grids[path]) for path, area in areas.items() if not crs or area <= 1.1 * min(areas.values())
    )


def product_grid(bands: Sequence[Band]) -> Grid:
    return _finest(bands)[1]


def _overlap(grid: Grid, other: Grid) -> float:
    """The share of the smaller that both cover."""
    if not (grid.crs and other.crs):
        return 1.0
    left, bottom, right, top = other.bounds_in(grid.crs)
    shared = grid.window_of((left, bottom, right, top))
    smaller = min(grid.width * grid.height, (right - left) * (top - bottom) / grid.resolution**2)
    return shared.width * shared.height / smaller if shared else 0.0


def by_date(products: Sequence[Product], grids: Sequence[Grid]) -> list[list[Product]]:
    """Mosaics, oldest first. Neighbours are one, unless that would hide another date of the same ground."""
    mosaics: list[list[int]] = []
    for new in sorted(range(len(products)), key=lambda index: products[index].date):
        date = products[new].date
        same_day = [own for own in mosaics if date and any(products[each].date == date for each in own)]
        beside = [own for own in mosaics if all(_overlap(grids[each], grids[new]) < 0.5 for each in own)]
        if same_day or beside:
            (same_day or beside[::-1])[0].append(new)
        else:
            mosaics.append([new])
    return [[products[index] for index in own] for own in mosaics]


def _covering(grid: Grid, others: Sequence[Grid]) -> Grid:
    """`grid`, grown to hold the `others`."""
    if not others:
        return grid
    if not all(each.crs for each in (grid, *others)):
        if any(each != grid for each in others):
            raise RszooError("Scenes on different grids need a CRS to be joined.")
        return grid
    corners = np.array([each.bounds_in(grid.crs) for each in (grid, *others)]).reshape(-1, 2)
    places = np.round(apply(~grid.transform, *corners.T), 6)
    first, last = np.floor(places.min(1)).astype(int), np.ceil(places.max(1)).astype(int)
    return grid.part(Window(*first.tolist(), *(last - first).tolist()))


def choose_grid(
    scenes: Sequence[Sequence[Band]],
    gcps: str | Path | None,
    gcp_crs_text: str | None,
    crs_text: str | None,
    resolution: float | None,
) -> tuple[Grid, Grid | None]:
    """The grid to write, and the one on which control points, if there are any, place the bands."""
    gcp_crs, crs = _parse_crs(gcp_crs_text), _parse_crs(crs_text)
    with open_raster(first := _finest([band for bands in scenes for band in bands])[0]) as raster:
        grid, placed, (own_points, own_crs) = raster.grid, None, raster.dataset.gcps
        own_points = [] if raster.dataset.crs else own_points
    if len(scenes) > 1:
        if gcps or own_points:
            raise RszooError("Control points place one scene, and there are several.")
        grid = _covering(grid, [product_grid(bands) for bands in scenes])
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

        outline = read_vectors(as_address(area), grid.crs)[0]
        boxes[str(area)] = tuple(shapely.total_bounds(outline))
    for name, box in boxes.items():
        if not (window := grid.window_of(box)):
            extent = ", ".join(f"{edge:.8g}" for edge in grid.bounds)
            raise RszooError(f"{name} lies outside the bands, which cover {extent} in {grid.crs}.")
        grid = grid.part(window)
    return grid, outline
