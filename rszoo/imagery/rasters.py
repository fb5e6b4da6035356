"""Opening a raster of any size, and reading it by windows."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from rszoo.errors import RszooError, first_few
from rszoo.imagery.bands import find_bands
from rszoo.imagery.grid import Grid
from rszoo.imagery.image import Imagery
from rszoo.threads import cores

BLOCK = 512  # the side of a written tile, and of a window of work
_CACHE_BYTES = 256 << 20  # GDAL's default is 5% of the machine's memory, for blocks that are read only once


@contextlib.contextmanager
def gdal_settings() -> Iterator[None]:
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)  # what needs a CRS says so itself
        yield


class Raster:
    """Some bands of an open raster, by default those that hold data. It serves one thread at a time."""

    def __init__(self, dataset: Any, bands: Sequence[int] | None = None, name: str = "") -> None:
        self.dataset, self.name = dataset, name or dataset.name
        self._alpha = None if bands and dataset.count in bands else self._alpha_band()
        self.bands = list(bands or (dataset.indexes[:-1] if self._alpha else dataset.indexes))

    @functools.cached_property
    def grid(self) -> Grid:
        return Grid(self.dataset.crs, self.dataset.transform, self.dataset.width, self.dataset.height)

    @property
    def band_names(self) -> list[str]:
        """A band without a description is named by its number."""
        return [self.dataset.descriptions[band - 1] or f"band_{band}" for band in self.bands]

    @property
    def units(self) -> list[str]:
        return [self.dataset.units[band - 1] or "" for band in self.bands]

    @property
    def in_strips(self) -> bool:
        return self.dataset.block_shapes[0][1] == self.dataset.width

    def with_bands(self, names: Sequence[str]) -> "Raster":
        return Raster(self.dataset, [self.bands[index] for index in find_bands(names, self.band_names)])

    def read(self, window: Window | None = None, shape: tuple[int, int] | None = None) -> Imagery:
        """`shape` picks the nearest pixels, for a preview that has no place."""
        size, masks, template = None if shape is None else (len(self.bands), *shape), [], self.template
        with self._reading():
            stored = self.dataset.read(self.bands, window=window, out_shape=size)
            if self.dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                masks.append(self.dataset.read_masks(1, window=window, out_shape=shape))
            if self._alpha:
                masks.append(self.dataset.read(self._alpha, window=window, out_shape=shape))

        def place() -> Grid | None:
            return None if shape else self.grid.part(window) if window else self.grid

        mask = np.all(masks, 0) if masks else None
        return replace(template, pixels=stored.transpose(1, 2, 0), mask=mask, place=place)

    @functools.cached_property
    def template(self) -> Imagery:
        """What all windows share, with no pixels."""
        dataset, palette = self.dataset, None
        if len(types := {dataset.dtypes[band - 1] for band in self.bands}) > 1:
            raise RszooError(
                f"{self.name} has bands of several types, {first_few(sorted(types))}. Give them one."
            )
        unsigned, roles = types.pop().startswith("u"), dataset.colorinterp
        if roles[0] == ColorInterp.palette and unsigned and self.bands == [1]:
            palette = np.array([colour[:3] for _, colour in sorted(dataset.colormap(1).items())], np.uint8)
        named = all(dataset.descriptions[band - 1] for band in self.bands)
        return Imagery(
            np.empty((0, 0, len(self.bands))),
            nodata=tuple(dataset.nodatavals[band - 1] for band in self.bands),
            band_names=tuple(self.band_names) if named else None,
            units=tuple(self.units),
            alpha=len(self.bands) == dataset.count and roles[-1] == ColorInterp.alpha and unsigned,
            palette=palette,
            from_gdal=True,
        )

    def windows(self) -> list[Window]:
        """Windows that follow the file's own tiles or strips, so that none of those is decoded twice."""
        height, width = self.dataset.block_shapes[0]
        width *= max(BLOCK // width, 1)
        height = min(height, max(16 * BLOCK**2 // width, 1))  # a file may be one single strip
        return self.grid.windows(height * max(BLOCK**2 // (width * height), 1), width)

    def sample_windows(self) -> list[Window]:
        """Small windows of one size, spread over the raster. A thumbnail would decode nearly all of it."""
        height, width = (min(side, 32) for side in self.dataset.shape)
        rows, columns = (
            np.unique(((np.arange(8) + 0.5) * (length - side) / 8).astype(int)).tolist()
            for length, side in zip(self.dataset.shape, (height, width), strict=True)
        )
        return [Window(column, row, width, height) for row in rows for column in columns]

    def caching_rows(self, rows: int) -> contextlib.AbstractContextManager:
        """Just the room in GDAL's cache for the blocks under so many rows, or they would be decoded again."""
        dataset, in_strips = self.dataset, self.dataset.driver == "VRT" or self.in_strips
        row_bytes = dataset.width * sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
        each = 2 * row_bytes * (rows if in_strips else max(rows, dataset.block_shapes[0][0]))
        shared = min(max(each * cores(), _CACHE_BYTES // 8), _CACHE_BYTES)  # a thread has blocks of its own
        return rasterio.Env(GDAL_CACHEMAX=max(shared, in_strips * each))

    def _alpha_band(self) -> int | None:
        """The last band, if it is tagged as transparency and looks it. GDAL tags any fourth 8-bit band so."""
        dataset = self.dataset
        if dataset.count < 2 or dataset.colorinterp[-1] != ColorInterp.alpha or dataset.dtypes[-1][0] != "u":
            return None
        with self._reading():
            sample = np.array([dataset.read(dataset.count, window=each) for each in self.sample_windows()])
        # Transparency is nearly all off or on; a measurement is neither.
        return dataset.count if np.isin(sample, (0, 255, np.iinfo(sample.dtype).max)).mean() >= 0.9 else None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except RasterioIOError as error:
            raise RszooError(f"{self.name} is damaged or cut short: {error.__cause__}") from error


@contextlib.contextmanager
def open_raster(path: str | Path, bands: Sequence[int] | None = None) -> Iterator[Raster]:
    """Open a local raster. `bands` count from 1."""
    if not Path(path).exists():
        raise RszooError(f"{path} does not exist.")
    with gdal_settings():
        try:
            dataset = rasterio.open(Path(path).absolute())
        except RasterioIOError as error:
            raise RszooError(f"{path} is not a raster that GDAL can read: {error}") from error
        with dataset:
            if not dataset.count:
                raise RszooError(f"{path} has no bands of its own. Export the layer you want as a GeoTIFF.")
            yield Raster(dataset, bands)


def source_files(path: str | Path) -> set[Path]:
    """Every file that a raster is made of, through VRTs inside VRTs."""
    found, waiting = {Path(path).resolve()}, [Path(path)]
    while waiting:
        with open_raster(waiting.pop()) as raster:
            new = {Path(file).resolve() for file in raster.dataset.files} - found
        found |= new
        waiting += [file for file in new if file.suffix.lower() == ".vrt" and file.exists()]
    return found


@contextlib.contextmanager
def open_for_one_pass(path: str | Path, bands: Sequence[int] | None = None) -> Iterator[Raster]:
    """Direct I/O takes uncompressed tiles past GDAL's cache. On strips, it would miss that a file is cut."""
    with open_raster(path, bands) as raster:
        tiled = raster.dataset.driver == "GTiff" and not raster.in_strips
    with rasterio.Env(GTIFF_DIRECT_IO=tiled), open_raster(path, bands) as raster:
        yield raster


@contextlib.contextmanager
def open_on_grid(
    path: str | Path,
    grid: Grid,
    bands: Sequence[int] | None = None,
    resampling: str = "nearest",
    placed: Grid | None = None,
) -> Iterator[Raster]:
    """The raster, with the windows of `grid`. `placed` overrides the file's own position."""
    with open_raster(path, bands) as raster, contextlib.ExitStack() as stack:
        own, dataset = placed or raster.grid, raster.dataset
        if (own.height, own.width) != dataset.shape:
            raise RszooError(f"{path} is not the size of the first band, so one correction cannot fit both.")
        if own == grid:
            yield raster
            return
        if not own.crs or not grid.crs:
            which = "has no CRS" if not own.crs else "is on another grid than the bands, which have no CRS"
            raise RszooError(
                f"{path} {which}, so it cannot be aligned. Assign one, as with gdal_edit -a_srs."
            )
        warped = WarpedVRT(
            dataset,
            src_crs=own.crs,
            src_transform=own.transform,
            resampling=Resampling[resampling],
            tolerance=1e-4,  # of a pixel; at GDAL's 0.125, the nearest pixel depends on the window
            dtype="float32",
            nodata=np.nan,
            **grid.profile,
        )
        yield Raster(stack.enter_context(warped), raster.bands)
