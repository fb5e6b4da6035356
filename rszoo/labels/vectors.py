"""Reading polygons and points, in a raster's CRS."""

import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyogrio
import shapely
from rasterio.crs import CRS
from rasterio.features import rasterize

from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.addresses import Address, as_path, public, require_existing
from rszoo.imagery.files import is_clutter
from rszoo.imagery.grid import Grid, reproject_points
from rszoo.progress import note

_ONLY_VECTORS = (".shp", ".geojson", ".json", ".kml")  # a GeoPackage may hold a raster


def _source(path: Address) -> str:
    """GDAL looks for a shapefile only at the top of a zip, and a file manager zips it with its folder."""
    if isinstance(path, str):
        return path
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [PurePosixPath(name) for name in archive.namelist() if name.lower().endswith(".shp")]
        folders = {member.parent for member in members if not any(map(is_clutter, member.parts))}
        if len(folders) == 1 and (folder := folders.pop()).parts:
            return f"/vsizip/{path.absolute()}/{folder}"
    return str(path.absolute())


def vector_layers(path: Address) -> list[str]:
    """The layers that have geometry; none for a raster, or any other file."""
    if isinstance(path, str) and as_path(path).suffix.lower() not in (
        ".gpkg",
        ".fgb",
        ".zip",
        *_ONLY_VECTORS,
    ):
        return []
    require_existing(path)
    if (
        isinstance(path, Path)
        and "!" in str(path.absolute())
        and path.suffix.lower() in (".gpkg", *_ONLY_VECTORS)
    ):
        raise RszooError(f"{path.absolute()} cannot be read: pyogrio cuts a path at '!'. Rename or move it.")
    try:
        return [name for name, geometry in pyogrio.list_layers(_source(path)) if geometry]
    except pyogrio.errors.DataSourceError as error:
        if as_path(path).suffix.lower() in _ONLY_VECTORS:
            raise RszooError(f"{public(path)} cannot be read: {public(str(error))}") from error
        return []


def read_vectors(
    path: Address, crs: CRS | None, layer: str | None = None
) -> tuple[np.ndarray, dict[str, Any]]:
    """The shapely geometries of the features that have one, and their values by field."""
    layers = vector_layers(path)
    if not layers:
        raise RszooError(f"{path} holds no polygons or points.")
    if layer is None and len(layers) > 1 and as_path(path).suffix.lower() == ".kml":
        return _folders_as_classes(path, crs, layers)
    if layer is None and len(layers) > 1:
        raise RszooError(f"{path} has several layers: {first_few(layers, 12)}. Choose one with --layer.")
    if layer is not None and layer not in layers:
        raise unknown("layer", layer, layers)
    meta, _, wkb, columns = pyogrio.raw.read(_source(path), layer=layer or layers[0], force_2d=True)
    if not meta["crs"] or meta["crs"].startswith(("LOCAL_CS", "ENGCRS")):
        raise RszooError(
            f"{path} has no CRS. Assign one in a GIS; a shapefile needs its .prj file beside it."
        )
    if not crs:
        raise RszooError(f"The raster has no CRS, so {path} cannot be placed on it.")
    geometries = shapely.from_wkb(wkb, on_invalid="fix")
    present = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))
    if not present.any():
        raise RszooError(f"{path} holds no polygons or points.")
    if not present.all():
        note(f"{as_path(path).name}: {(~present).sum():,} features have no coordinates, and are skipped.")
    source = CRS.from_user_input(meta["crs"])
    try:
        placed = shapely.transform(
            geometries[present], lambda points: np.column_stack(reproject_points(source, crs, *points.T))
        )
    except RszooError as error:
        raise RszooError(f"{path}: {error}") from error
    return placed, {name: column[present] for name, column in zip(meta["fields"], columns, strict=True)}


def _folders_as_classes(
    path: Address, crs: CRS | None, layers: list[str]
) -> tuple[np.ndarray, dict[str, Any]]:
    """Google Earth has no fields to fill in, so people keep a folder for each class."""
    filled = [
        name
        for name in layers
        if pyogrio.read_info(_source(path), name, force_feature_count=True)["features"]
    ]
    if len(filled) < 2:
        return read_vectors(path, crs, (filled or layers)[0])
    shapes = [read_vectors(path, crs, name)[0] for name in filled]
    return np.concatenate(shapes), {"folder": np.array(filled, object).repeat(list(map(len, shapes)))}


def burn(geometries: np.ndarray, values: np.ndarray, grid: Grid) -> np.ndarray:
    """Each geometry's value in the pixels whose centres it holds, the last on top, and -1 elsewhere."""
    shapes = zip(geometries, values.tolist(), strict=True)
    return rasterize(shapes, (grid.height, grid.width), fill=-1, transform=grid.transform, dtype="int32")
