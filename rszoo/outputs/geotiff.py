"""Writing a tiled GeoTIFF that appears only once it is whole."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rasterio

from rszoo.imagery.grid import Grid
from rszoo.imagery.rasters import BLOCK, gdal_settings
from rszoo.outputs.files import atomic

GEOTIFF = (".tif", ".tiff")


def sidecar(path: str | Path) -> Path:
    """Where GDAL keeps what a GeoTIFF cannot hold, such as class names."""
    return Path(f"{path}.aux.xml")


@contextlib.contextmanager
def create_geotiff(path: str | Path, grid: Grid, compress: bool = True, **profile: Any) -> Iterator[Any]:
    layout = {
        "tiled": True,
        "blockxsize": BLOCK,
        "blockysize": BLOCK,
        "interleave": "band",
        "bigtiff": "if_safer",
    }
    # DEFLATE opens in every GIS. Level 1 is several times faster than the default, for a little more size.
    packing = {"compress": "deflate", "zlevel": 1} if compress else {}
    with (
        gdal_settings(),
        atomic(path) as partial,
        rasterio.open(
            partial, "w", driver="GTiff", **layout, **packing, **grid.profile, **profile
        ) as dataset,
    ):
        yield dataset
    # A GIS would show the replaced file's statistics and overviews in place of this one's.
    for stale in (sidecar(path), Path(f"{path}.ovr")):
        stale.unlink(missing_ok=True)
