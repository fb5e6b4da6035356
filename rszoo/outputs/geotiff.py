"""Writing a tiled GeoTIFF that appears only once it is whole."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid
from rszoo.imagery.opening import open_raster
from rszoo.imagery.rasters import BLOCK, gdal_settings
from rszoo.outputs.files import atomic, discard, partial_path, together
from rszoo.outputs.targets import FileType
from rszoo.threads import cores

TAGS = "RSZOO"  # our own metadata domain. Other programs leave it out of a copy, which is then not ours.


_COPY_CACHE = 32 << 20  # bytes. A copy passes each block once.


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
def _writing(path: Path, role: str, grid: Grid, profile: dict[str, Any]) -> Iterator[Any]:
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "interleave": "band"}
    profile = profile | layout | grid.profile
    with (
        _watching_writes() as opener,
        rasterio.open(path.absolute(), "w", "GTiff", opener=opener, bigtiff="if_safer", **profile) as dataset,
    ):
        dataset.update_tags(ns=TAGS, role=role)
        yield dataset


def _discard_sidecars(path: str | Path) -> None:
    """A GIS would show the replaced file's statistics, overviews and mask in place of the new one's."""
    for stale in (sidecar(path), Path(f"{path}.ovr"), Path(f"{path}.msk")):
        discard(stale)


@contextlib.contextmanager
def create_geotiff(path: str | Path, role: str, grid: Grid, compress: bool, **profile: Any) -> Iterator[Any]:
    # DEFLATE opens in every GIS. Level 1 is several times faster than the default, for a little more size.
    profile |= {"compress": "deflate", "zlevel": 1} if compress else {}
    with together(), gdal_settings():
        with atomic(path) as partial, _writing(partial, role, grid, profile) as dataset:
            yield dataset
        _discard_sidecars(path)


@contextlib.contextmanager
def create_cog(path: str | Path, role: str, grid: Grid, **profile: Any) -> Iterator[Any]:
    """A Cloud Optimized GeoTIFF of one band, with overviews. GDAL makes one only as a copy."""
    draft = partial_path(path := Path(path))
    with together(), gdal_settings(), atomic(path) as partial, contextlib.ExitStack() as cleanup:
        cleanup.callback(draft.unlink, missing_ok=True)
        with _writing(
            draft, role, grid, {"compress": "zstd", "zstd_level": 1, "count": 1, **profile}
        ) as dataset:
            yield dataset
        options = {"compress": "deflate", "level": 1, "resampling": "nearest", "bigtiff": "if_safer"}
        options |= {"num_threads": cores(), "copy_src_mdd": "yes"}
        try:
            with rasterio.Env(COG_TMP_COMPRESSION="NONE", GDAL_CACHEMAX=_COPY_CACHE):
                rasterio.shutil.copy(draft.absolute(), partial.absolute(), driver="COG", **options)
            whole = _is_whole(partial)
        except (CPLE_BaseError, RasterioError) as error:
            raise RszooError(f"{path} cannot be written. Is the disk full? ({error})") from error
        if not whole:
            raise RszooError(f"{path} cannot be written whole. Is the disk full?")
        _discard_sidecars(path)


def _is_whole(cog: Path) -> bool:
    """GDAL only logs a write that fails as it closes a file. A COG ends with its last block at full size."""
    with rasterio.open(cog.absolute()) as dataset:
        last = "{}_{}".format(*((np.array(dataset.shape) - 1) // dataset.block_shapes[0])[::-1])
        start, size = (
            int(dataset.get_tag_item(f"BLOCK_{key}_{last}", "TIFF", bidx=1) or 0)
            for key in ("OFFSET", "SIZE")
        )
    return size > 0 and start + size <= cog.stat().st_size
