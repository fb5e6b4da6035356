"""A class map as polygons in a GeoPackage."""

import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.features import shapes

from rszoo.errors import RszooError
from rszoo.imagery.rasters import BLOCK, open_raster
from rszoo.outputs.class_map import read_class_names
from rszoo.outputs.files import atomic, output_file

LAYER = "rszoo_classes"


def geopackage_file(path: str | Path, *inputs: Path) -> Path:
    """A GeoPackage is a database, and one with other layers must not be replaced."""
    import pyogrio

    if (path := output_file(path, [".gpkg"], *inputs)).exists():
        try:
            ours = pyogrio.list_layers(path.absolute())[:, 0].tolist() == [LAYER]
        except pyogrio.errors.DataSourceError:
            ours = False
        if not ours:
            raise RszooError(f"{path} holds other data. Choose a new file for the polygons.")
    return path


def write_polygons(class_map: Path, path: Path) -> None:
    """One feature for each connected patch of a class, with its `code` and `class`."""
    import pyogrio.raw
    import shapely.geometry

    with open_raster(class_map) as raster, raster.caching_rows(BLOCK):
        dataset, names, crs = raster.dataset, read_class_names(raster.dataset), raster.grid.crs
        patches = [
            (shapely.geometry.shape(geometry).wkb, int(code))
            for geometry, code in shapes(rasterio.band(dataset, 1))
            if code != dataset.nodata
        ]
    geometries, codes = zip(*patches, strict=True)
    fields = [np.array(codes, np.int32), np.array([names.get(code, "") for code in codes], object)]
    with atomic(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            partial,
            np.array(geometries, object),
            fields,
            ["code", "class"],
            layer=LAYER,
            driver="GPKG",
            geometry_type="Polygon",
            crs=crs.to_wkt() if crs else None,
        )
