"""A class map as polygons in a GeoPackage."""

import contextlib
import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.features import shapes

from rszoo.errors import RszooError
from rszoo.imagery.opening import open_raster
from rszoo.imagery.rasters import BLOCK
from rszoo.labels.raster_names import read_class_names
from rszoo.outputs.files import atomic, current
from rszoo.outputs.targets import FileType

LAYER = "rszoo_classes"


def _is_ours(path: Path) -> bool:
    """A GeoPackage is a database, and one with other layers must not be replaced."""
    import pyogrio

    with contextlib.suppress(pyogrio.errors.DataSourceError):
        return pyogrio.list_layers(path.absolute())[:, 0].tolist() == [LAYER]
    return False


POLYGONS = FileType((".gpkg",), _is_ours)


def write_polygons(class_map: Path, path: Path) -> None:
    """One feature for each connected patch of a class, with its `code` and `class`."""
    import pyogrio.raw
    import shapely.geometry

    with open_raster(current(class_map)) as raster, raster.caching_rows(BLOCK):
        dataset, names, crs = raster.dataset, read_class_names(raster.dataset), raster.grid.crs
        patches = [
            (shapely.geometry.shape(geometry).wkb, int(code))
            for geometry, code in shapes(rasterio.band(dataset, 1))
            if code != dataset.nodata
        ]
    geometries, codes = [geometry for geometry, _ in patches], [code for _, code in patches]
    fields = [np.array(codes, np.int32), np.array([names.get(code, "") for code in codes], object)]
    with atomic(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        settings = {
            "layer": LAYER,
            "driver": "GPKG",
            "geometry_type": "Polygon",
            "crs": crs.to_wkt() if crs else None,
        }
        try:
            pyogrio.raw.write(partial, np.array(geometries, object), fields, ["code", "class"], **settings)
            # GDAL only logs what fails as it closes the file, which is when it builds the spatial index.
            written = pyogrio.read_info(partial, force_feature_count=True)
        except RuntimeError as error:  # the base of pyogrio's errors
            raise RszooError(f"{path} cannot be written. Is the disk full? ({error})") from error
        if written["features"] != len(codes) or not written["capabilities"]["fast_spatial_filter"]:
            raise RszooError(f"{path} cannot be written whole. Is the disk full?")
