"""An open raster of any size, read by windows."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.transform import from_gcps
from rasterio.windows import Window

from rszoo.errors import RszooError
from rszoo.imagery.addresses import public
from rszoo.imagery.bands import find_bands
from rszoo.imagery.fill import collar, stray_mark
from rszoo.imagery.grid import Grid, apply
from rszoo.imagery.image import Imagery
from rszoo.progress import note
from rszoo.threads import cores

BLOCK = 512  # the side of a written tile, and of a window of work
_COLOURS = ("red", "green", "blue", "nir", "swir", "rededge")
_CACHE_BYTES = 256 << 20  # GDAL's default is 5% of the machine's memory, for blocks that are read only once


@contextlib.contextmanager
def gdal_settings() -> Iterator[None]:
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)  # what needs a CRS says so itself
        yield


class BandReader:
    """Some bands on a grid, read by windows. It serves one thread at a time."""

    name: str
    grid: Grid
    bands: list[int]  # counted from 1, among those `offered`
    template: Imagery  # what all windows share, with no pixels
    nodata: float | None = None  # a mark of missing data that the file does not declare
    one_thread = False  # whether it is read fastest by a single one

    def read(self, window: Window | None = None, shape: tuple[int, int] | None = None) -> Imagery:
        """`shape` picks the nearest pixels, for a preview that has no place."""
        raise NotImplementedError

    def with_bands(self, names: Sequence[str]) -> "BandReader":
        raise NotImplementedError

    def with_nodata(self, given: float | None) -> "BandReader":
        """With the user's mark, or else with the one that a sample shows."""
        raise NotImplementedError

    @property
    def band_names(self) -> list[str]:
        return list(self.template.band_names or ())

    @property
    def offered(self) -> tuple[str, ...]:
        """The names of all bands that could be read."""
        return tuple(self.band_names)

    @property
    def units(self) -> list[str]:
        return list(self.template.units or ())

    def windows(self) -> list[Window]:
        return self.grid.windows(2 * BLOCK)

    def caching_rows(self, rows: int) -> contextlib.AbstractContextManager:
        return contextlib.nullcontext()

    def sample_windows(self) -> list[Window]:
        """Small windows of one size, spread over the raster. A thumbnail would decode nearly all of it."""
        shape = self.grid.height, self.grid.width
        height, width = (min(side, 32) for side in shape)
        rows, columns = (
            np.unique(((np.arange(8) + 0.5) * (length - side) / 8).astype(int)).tolist()
            for length, side in zip(shape, (height, width), strict=True)
        )
        return [Window(column, row, width, height) for row in rows for column in columns]

    def find_nodata(self) -> float | None:
        """A stray mark, or a black or white collar. What is taken for nodata is said."""
        sample, (height, width) = (
            list(map(self.read, self.sample_windows())),
            (self.grid.height, self.grid.width),
        )
        if fills := {each.as_scene(self.name).fill for each in sample} - {None}:
            note(f"{self.name} does not declare it, but {fills.pop():g} is taken for nodata. See --nodata.")
        known = np.concatenate([each.pixels[each.valid()] for each in sample])
        value, first = stray_mark(known[np.isfinite(known).all(1)]), sample[0]
        declared = first.mask is not None or any(each is not None and each == each for each in first.nodata)
        if value is None and not declared and first.palette is None:
            corners = [
                self.read(Window(column, row, min(width, 8), min(height, 8))).pixels
                for row in (0, max(height - 8, 0))
                for column in (0, max(width - 8, 0))
            ]
            value = collar(corners, [each.pixels for each in sample])
        if value is not None:
            note(f"{self.name} has a collar of {value:g} in all bands, taken for nodata. See --nodata.")
        return value


class Raster(BandReader):
    """Some bands of an open raster, by default those that hold data."""

    def __init__(
        self, dataset: Any, bands: Sequence[int] | None = None, name: str = "", nodata: float | None = None
    ) -> None:
        """`nodata` marks missing data that the file does not declare."""
        self.nodata = nodata
        self.dataset, self.name = dataset, name or dataset.name
        self._alpha = None if bands and dataset.count in bands else self._alpha_band()
        self.bands = list(bands or (dataset.indexes[:-1] if self._alpha else dataset.indexes))

    @functools.cached_property
    def grid(self) -> Grid:  # type: ignore[override]
        """Control points give the transform that fits them best."""
        dataset, size = self.dataset, (self.dataset.width, self.dataset.height)
        if dataset.crs or not dataset.transform.is_identity:
            return Grid(dataset.crs, dataset.transform, *size)
        points, crs = dataset.gcps
        if len(points) < 3:
            return Grid(None, dataset.transform, *size, {"rpcs": dataset.rpcs} if dataset.rpcs else {})
        transform = from_gcps(points)
        if transform.is_degenerate:
            return Grid(None, dataset.transform, *size)
        misses = [np.hypot(*np.subtract(apply(~transform, p.x, p.y), (p.col, p.row))) for p in points]
        return Grid(crs, transform, *size, {"gcps": points} if max(misses) > 1 else {})

    @functools.cached_property
    def _names(self) -> tuple[str | None, ...]:
        """Of all bands. GDAL calls any first three red, green and blue, so only other colour tags count."""
        roles = [role.name if role.name in _COLOURS else None for role in self.dataset.colorinterp]
        if roles[:3] == list(_COLOURS[:3]) or len(set(filter(None, roles))) < 2:
            return self.dataset.descriptions
        return tuple(name or role for name, role in zip(self.dataset.descriptions, roles, strict=True))

    @property
    def band_names(self) -> list[str]:
        """A band without a name goes by its number."""
        return [self._names[band - 1] or f"band_{band}" for band in self.bands]

    @property
    def offered(self) -> tuple[str, ...]:
        return tuple(name or f"band_{band}" for band, name in enumerate(self._names, 1))

    @property
    def one_thread(self) -> bool:  # type: ignore[override]
        """Strips span the raster, so threads would each decode the same ones."""
        return self.in_strips and bool(self.dataset.compression)

    @property
    def in_strips(self) -> bool:
        return self.dataset.block_shapes[0][1] == self.dataset.width

    def with_bands(self, names: Sequence[str]) -> "Raster":
        return Raster(
            self.dataset, [index + 1 for index in find_bands(names, self.offered)], self.name, self.nodata
        )

    def with_nodata(self, given: float | None) -> "Raster":
        return Raster(self.dataset, self.bands, self.name, self.find_nodata() if given is None else given)

    def read(self, window: Window | None = None, shape: tuple[int, int] | None = None) -> Imagery:
        size, masks, template = None if shape is None else (len(self.bands), *shape), [], self.template
        with self._reading():
            if len({self.dataset.dtypes[band - 1] for band in self.bands}) == 1:
                stored = self.dataset.read(self.bands, window=window, out_shape=size)
            else:  # as a VRT may have them
                stored = np.stack([self.dataset.read(b, window=window, out_shape=shape) for b in self.bands])
            masks += [self.dataset.read_masks(band, window=window, out_shape=shape) for band in self._masked]
            if self._alpha:
                masks.append(self.dataset.read(self._alpha, window=window, out_shape=shape))

        def place() -> Grid | None:
            return None if shape else self.grid.part(window) if window else self.grid

        mask = np.all(masks, 0) if masks else None
        return replace(template, pixels=stored.transpose(1, 2, 0), mask=mask, place=place).with_nodata(
            self.nodata
        )

    @functools.cached_property
    def _masked(self) -> list[int]:
        """The bands to ask for GDAL's mask, where that is more than a nodata value or an alpha band."""
        flags = {b: each for b, each in enumerate(self.dataset.mask_flag_enums, 1) if b in self.bands}
        shared = [
            band
            for band in flags
            if MaskFlags.per_dataset in flags[band] and MaskFlags.alpha not in flags[band]
        ]
        return shared[:1] + [band for band in flags if not flags[band]]

    @functools.cached_property
    def template(self) -> Imagery:  # type: ignore[override]
        dataset, palette = self.dataset, None
        unsigned, roles = all(dataset.dtypes[band - 1][0] == "u" for band in self.bands), dataset.colorinterp
        if roles[0] == ColorInterp.palette and unsigned and self.bands == [1]:
            palette = np.array([colour[:3] for _, colour in sorted(dataset.colormap(1).items())], np.uint8)
        named = any(self._names[band - 1] for band in self.bands)
        scaling = tuple((dataset.scales[band - 1], dataset.offsets[band - 1]) for band in self.bands)
        return Imagery(
            np.empty((0, 0, len(self.bands))),
            nodata=tuple(dataset.nodatavals[band - 1] for band in self.bands),
            band_names=tuple(self.band_names) if named else None,
            units=tuple(dataset.units[band - 1] or "" for band in self.bands),
            alpha=len(self.bands) == dataset.count and roles[-1] == ColorInterp.alpha and unsigned,
            scaling=scaling if set(scaling) != {(1, 0)} else (),
            palette=palette,
            from_gdal=True,
        )

    def windows(self) -> list[Window]:
        """Windows that follow the file's own tiles or strips, so that none of those is decoded twice."""
        height, width = self.dataset.block_shapes[0]
        width *= max(BLOCK // width, 1)
        height = min(height, max(16 * BLOCK**2 // width, 1))  # a file may be one single strip
        return self.grid.windows(height * max(BLOCK**2 // (width * height), 1), width)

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
            raise RszooError(
                f"{self.name} is damaged or cut short: {public(str(error.__cause__))}"
            ) from error
