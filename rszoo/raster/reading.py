"""Reading rasters by windows, as float32 with NaN wherever there is no data."""

import contextlib
import queue
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window
from threadpoolctl import threadpool_limits

from rszoo.data.threads import cores
from rszoo.errors import RszooError, first_few
from rszoo.raster.grid import Grid

BLOCK = 512  # the side of a written tile, and of a window of work
_CACHE_BYTES = 256 << 20  # GDAL's default is 5% of the machine's memory, for blocks that are read only once
_Result = TypeVar("_Result")
_Source = TypeVar("_Source")


@contextlib.contextmanager
def gdal_settings() -> Iterator[None]:
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)  # what needs a CRS says so itself
        yield


@contextlib.contextmanager
def open_raster(path: str | Path) -> Iterator[Any]:
    """Open a local raster."""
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
            yield dataset


def source_files(path: str | Path) -> set[Path]:
    """Every file that a raster is made of, through VRTs inside VRTs."""
    found, waiting = {Path(path).resolve()}, [Path(path)]
    while waiting:
        with open_raster(waiting.pop()) as dataset:
            new = {Path(file).resolve() for file in dataset.files} - found
        found |= new
        waiting += [file for file in new if file.suffix.lower() == ".vrt" and file.exists()]
    return found


def caching_rows(dataset: Any, rows: int) -> contextlib.AbstractContextManager:
    """Just the room in GDAL's cache for the blocks under so many rows, or windows would decode them again."""
    in_strips = dataset.driver == "VRT" or dataset.block_shapes[0][1] == dataset.width
    row_bytes = dataset.width * sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
    each = 2 * row_bytes * (rows if in_strips else max(rows, dataset.block_shapes[0][0]))
    shared = min(max(each * cores(), _CACHE_BYTES // 8), _CACHE_BYTES)  # a thread has blocks of its own
    return rasterio.Env(GDAL_CACHEMAX=max(shared, in_strips * each))


def sample_windows(dataset: Any) -> list[Window]:
    """Small windows of one size, spread over the raster. A thumbnail would decode nearly all of it."""
    height, width = (min(side, 32) for side in dataset.shape)
    rows, columns = (
        np.unique(((np.arange(8) + 0.5) * (length - side) / 8).astype(int)).tolist()
        for length, side in zip(dataset.shape, (height, width), strict=True)
    )
    return [Window(column, row, width, height) for row in rows for column in columns]


def alpha_band(dataset: Any) -> int | None:
    """The last band, if it is tagged as transparency and looks it. GDAL tags any fourth 8-bit band so."""
    if dataset.count < 2 or dataset.colorinterp[-1] != ColorInterp.alpha or dataset.dtypes[-1][0] != "u":
        return None
    with _reading(dataset):
        sample = np.array([dataset.read(dataset.count, window=window) for window in sample_windows(dataset)])
    # Transparency is nearly all off or on; a measurement is neither.
    return dataset.count if np.isin(sample, (0, 255, np.iinfo(sample.dtype).max)).mean() >= 0.9 else None


def data_bands(dataset: Any) -> list[int]:
    """The numbers of the bands that hold data."""
    return list(dataset.indexes[:-1] if alpha_band(dataset) else dataset.indexes)


def band_names(dataset: Any) -> list[str]:
    """Those of `data_bands`. A band without a description is named by its number."""
    return [dataset.descriptions[band - 1] or f"band_{band}" for band in data_bands(dataset)]


def work_windows(dataset: Any) -> list[Window]:
    """Windows that follow the file's own tiles or strips, so that none of those is decoded twice."""
    height, width = dataset.block_shapes[0]
    width *= max(BLOCK // width, 1)
    height = min(height, max(16 * BLOCK**2 // width, 1))  # a file may be one single strip
    return Grid.of(dataset).windows(height * max(BLOCK**2 // (width * height), 1), width)


@contextlib.contextmanager
def _reading(dataset: Any) -> Iterator[None]:
    try:
        yield
    except RasterioIOError as error:
        raise RszooError(f"{dataset.name} is damaged or cut short: {error.__cause__}") from error


class Reader:
    """Windows of some bands of an open raster, on its own grid or on another."""

    def __init__(self, dataset: Any, bands: Sequence[int] | None = None) -> None:
        self.dataset, self.bands = dataset, list(bands or data_bands(dataset))
        if len(types := {dataset.dtypes[band - 1] for band in self.bands}) > 1:
            raise RszooError(
                f"{dataset.name} has bands of several types, {first_few(sorted(types))}. Give them one."
            )
        self._alpha = None if dataset.count in self.bands else alpha_band(dataset)
        self._masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]

    def stored(self, window: Window | None, shape: tuple[int, int] | None = None) -> tuple[np.ndarray, Any]:
        """(bands, rows, columns) in the file's type, and where its mask or alpha shows them, or else None."""
        size, masks = None if shape is None else (len(self.bands), *shape), []
        with _reading(self.dataset):
            stored = self.dataset.read(self.bands, window=window, out_shape=size)
            if self._masked:
                masks.append(self.dataset.read_masks(1, window=window, out_shape=shape))
            if self._alpha:
                masks.append(self.dataset.read(self._alpha, window=window, out_shape=shape))
        return stored, np.all(masks, 0) if masks else None

    def read(self, window: Window | None = None, shape: tuple[int, int] | None = None) -> np.ndarray:
        """(bands, rows, columns), with NaN for a nodata value or a mask. `shape` picks nearest pixels."""
        stored, mask = self.stored(window, shape)
        with np.errstate(over="ignore"):  # float64 rasters often mark nodata with their lowest value
            values = stored.astype(np.float32, copy=False)
        for index, band in enumerate(self.bands):
            nodata = self.dataset.nodatavals[band - 1]
            if nodata is not None and not np.isnan(nodata):
                values[index][stored[index] == nodata] = np.nan
        if mask is not None:
            values[:, ~mask] = np.nan
        return values


@contextlib.contextmanager
def open_reader(path: str | Path, bands: Sequence[int] | None = None) -> Iterator[Reader]:
    """The fastest reader for one pass over a whole raster."""
    with open_raster(path) as dataset:
        tiled = dataset.driver == "GTiff" and dataset.block_shapes[0][1] != dataset.width
    # Direct I/O takes uncompressed pixels into the array without GDAL's cache. On strips, it would not
    # notice that a file is cut short.
    with rasterio.Env(GTIFF_DIRECT_IO=tiled), open_raster(path) as dataset:
        yield Reader(dataset, bands)


@contextlib.contextmanager
def open_on_grid(
    path: str | Path,
    grid: Grid,
    bands: Sequence[int] | None = None,
    resampling: str = "nearest",
    placed: Grid | None = None,
) -> Iterator[Reader]:
    """A reader whose windows are those of `grid`. `placed` overrides the file's own position."""
    with open_raster(path) as dataset, contextlib.ExitStack() as stack:
        own, bands = placed or Grid.of(dataset), bands or data_bands(dataset)
        if (own.height, own.width) != dataset.shape:
            raise RszooError(f"{path} is not the size of the first band, so one correction cannot fit both.")
        if own == grid:
            yield Reader(dataset, bands)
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
        yield Reader(stack.enter_context(warped), bands)


@contextlib.contextmanager
def map_windows(
    work: Callable[[_Source, Window], _Result],
    open_source: Callable[[], contextlib.AbstractContextManager[_Source]],
    windows: Sequence[Window],
    threads: int | None = None,
) -> Iterator[Iterator[tuple[Window, _Result]]]:
    """Run `work` on each window on all cores, and give the results in order, with few held at a time.

    An open raster serves one thread at a time, so `open_source` is called once for each.
    """
    count = max(min(threads or cores(), len(windows)), 1)
    sources: queue.SimpleQueue[_Source] = queue.SimpleQueue()

    def run(window: Window) -> tuple[Window, _Result]:
        source = sources.get()
        try:
            return window, work(source, window)
        finally:
            sources.put(source)

    def results(pool: ThreadPoolExecutor) -> Iterator[tuple[Window, _Result]]:
        pending: deque[Future[tuple[Window, _Result]]] = deque()
        for window in windows:
            pending.append(pool.submit(run, window))
            if len(pending) > 4 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with contextlib.ExitStack() as stack:
        for _ in range(count):
            sources.put(stack.enter_context(open_source()))
        stack.enter_context(threadpool_limits(1, "blas"))  # BLAS threads would fight ours for the same cores
        yield results(stack.enter_context(ThreadPoolExecutor(count)))


def preview_shape(grid: Grid, side: int) -> tuple[int, int]:
    """The grid's shape, shrunk if need be to `side` on its longer side."""
    shrink = max(grid.width / side, grid.height / side, 1)
    return max(round(grid.height / shrink), 1), max(round(grid.width / shrink), 1)
