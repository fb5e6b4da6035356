"""Writing a tiled GeoTIFF that appears only once it is whole."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rasterio

from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid
from rszoo.imagery.opening import open_raster
from rszoo.imagery.rasters import BLOCK, gdal_settings
from rszoo.outputs.files import atomic, discard, together
from rszoo.outputs.targets import FileType

TAGS = "RSZOO"  # our own metadata domain. Other programs leave it out of a copy, which is then not ours.


def sidecar(path: str | Path) -> Path:
    """Where GDAL keeps what a GeoTIFF cannot hold, such as class names."""
    return Path(f"{path}.aux.xml")


def geotiff_type(role: str) -> FileType:
    """Those that `create_geotiff` wrote in that role."""

    def is_ours(path: Path) -> bool:
        with contextlib.suppress(RszooError), open_raster(path) as raster:
            tags = raster.dataset.tags(ns=TAGS)
            return tags.get("role", "class map" if "class_names" in tags else None) == role
        return False

    return FileType((".tif", ".tiff"), is_ours)


@contextlib.contextmanager
def _watching_writes() -> Iterator[Any]:
    """An opener for rasterio. GDAL only logs a write that fails as it closes a file, so it is raised here."""
    failures: list[OSError] = []

    class Watched(io.FileIO):
        def write(self, content: Any) -> int:
            rest = memoryview(content)
            try:
                while rest and not failures:
                    rest = rest[super().write(rest) :]
            except OSError as error:
                failures.append(error)
            return len(content)

    try:
        yield lambda path, mode="rb": Watched(path, mode.replace("b", ""))
    finally:
        if failures:
            raise failures[0]


@contextlib.contextmanager
def create_geotiff(
    path: str | Path, role: str, grid: Grid, compress: bool = True, **profile: Any
) -> Iterator[Any]:
    layout = {
        "tiled": True,
        "blockxsize": BLOCK,
        "blockysize": BLOCK,
        "interleave": "band",
        "bigtiff": "if_safer",
    }
    # DEFLATE opens in every GIS. Level 1 is several times faster than the default, for a little more size.
    profile |= layout | grid.profile | ({"compress": "deflate", "zlevel": 1} if compress else {})
    with together():
        with (
            gdal_settings(),
            atomic(path) as partial,
            _watching_writes() as opener,
            rasterio.open(partial.absolute(), "w", driver="GTiff", opener=opener, **profile) as dataset,
        ):
            dataset.update_tags(ns=TAGS, role=role)
            yield dataset
        # A GIS would show the replaced file's statistics, overviews and mask in place of this one's.
        for stale in (sidecar(path), Path(f"{path}.ovr"), Path(f"{path}.msk")):
            discard(stale)
