"""Opening a raster: as it is, for one pass over all of it, or on another grid."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioIOError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from rszoo.errors import RszooError
from rszoo.imagery.addresses import as_address, public, require_existing
from rszoo.imagery.grid import Grid
from rszoo.imagery.image import Imagery
from rszoo.imagery.rasters import BandReader, Raster, gdal_settings

# Without the first, GDAL lists the whole folder of a remote file. Nor would it time out, or retry.
_REMOTE = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_HTTP_CONNECTTIMEOUT": 20,
    "GDAL_HTTP_LOW_SPEED_TIME": 60,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 100,
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 1,
}


@contextlib.contextmanager
def all_pages(dataset: Any) -> Iterator[Any]:
    """A TIFF whose pages have one size as the bands of all of them, as tifffile means it. Else `dataset`."""
    bands = []
    for name in dataset.subdatasets if dataset.driver == "GTiff" else ():
        with rasterio.open(name) as page:
            if page.shape == dataset.shape:  # others are thumbnails
                bands += [(name, index, page.dtypes[0], page.nodata) for index in page.indexes]
    if len(bands) <= dataset.count:
        yield dataset
        return
    root = ElementTree.Element("VRTDataset", rasterXSize=str(dataset.width), rasterYSize=str(dataset.height))
    if dataset.crs:
        ElementTree.SubElement(root, "SRS").text = dataset.crs.to_wkt()
        ElementTree.SubElement(root, "GeoTransform").text = ",".join(map(str, dataset.transform.to_gdal()))
    for name, index, dtype, nodata in bands:
        band = ElementTree.SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype]])
        source = ElementTree.SubElement(band, "SimpleSource")
        ElementTree.SubElement(source, "SourceFilename").text = name
        ElementTree.SubElement(source, "SourceBand").text = str(index)
        if (value := dataset.nodata if nodata is None else nodata) is not None:
            ElementTree.SubElement(band, "NoDataValue").text = str(value)
    with rasterio.open(ElementTree.tostring(root, encoding="unicode")) as stacked:
        yield stacked


def _source_nodata(raster: Raster) -> dict[str, float]:
    """Interpolation would smear a mark that the file does not declare into its neighbours."""
    dataset = raster.dataset
    if raster.nodata is not None or dataset.nodata is not None:
        return {} if raster.nodata is None else {"src_nodata": raster.nodata}
    usual = {"int16": -32768, "int32": -9999, "float32": -9999, "float64": -9999}.get(dataset.dtypes[0])
    return (
        {} if usual is None or dataset.mask_flag_enums[0] != [MaskFlags.all_valid] else {"src_nodata": usual}
    )


@contextlib.contextmanager
def open_raster(
    path: str | Path, bands: Sequence[int] | None = None, nodata: float | None = None
) -> Iterator[Raster]:
    """Open a path, a URL or a ``/vsi`` address. `bands` count from 1."""
    require_existing(address := as_address(path))
    path, remote = public(address), isinstance(address, str)
    settings = {key: value for key, value in _REMOTE.items() if remote and key not in os.environ}
    with gdal_settings(), rasterio.Env(**settings):
        try:
            dataset = rasterio.open(address if isinstance(address, str) else address.absolute())
        except RasterioIOError as error:
            raise RszooError(f"{path} is not a raster that GDAL can read: {public(str(error))}") from error
        with dataset, all_pages(dataset) as dataset:
            if not dataset.count:
                raise RszooError(f"{path} has no bands of its own. Export the layer you want as a GeoTIFF.")
            yield Raster(dataset, bands, str(path), nodata)


def source_files(path: str | Path) -> set[Path]:
    """Every file that a raster is made of, through VRTs inside VRTs."""
    if isinstance(path := as_address(path), str):
        return set()
    found, waiting = {path.resolve()}, [path]
    while waiting:
        with open_raster(waiting.pop()) as raster:
            new = {Path(file).resolve() for file in raster.dataset.files} - found
        found |= new
        waiting += [file for file in new if file.suffix.lower() == ".vrt" and file.exists()]
    return found


@contextlib.contextmanager
def open_for_one_pass(
    path: str | Path, bands: Sequence[int] | None = None, nodata: float | None = None
) -> Iterator[Raster]:
    """Direct I/O takes uncompressed tiles past GDAL's cache. On strips, it would miss that a file is cut."""
    with open_raster(path, bands) as raster:
        tiled = raster.dataset.driver == "GTiff" and not raster.in_strips
    tiled &= isinstance(as_address(path), Path)
    with rasterio.Env(GTIFF_DIRECT_IO=tiled), open_raster(path, bands, nodata) as raster:
        yield raster


@contextlib.contextmanager
def open_on_grid(
    path: str | Path,
    grid: Grid,
    bands: Sequence[int] | None = None,
    resampling: str = "nearest",
    placed: Grid | None = None,
    nodata: float | None = None,
) -> Iterator[BandReader]:
    """The raster, with the windows of `grid`. `placed` overrides the file's own position."""
    with open_raster(path, bands, nodata) as raster, contextlib.ExitStack() as stack:
        own, dataset, path = placed or raster.grid, raster.dataset, raster.name
        if (own.height, own.width) != dataset.shape:
            raise RszooError(f"{path} is not the size of the first band, so one correction cannot fit both.")
        if own.control and grid != own:
            raise RszooError(
                f"{path} has control points that no affine transform fits. Warp it with gdalwarp."
            )
        if own == grid:
            yield raster
            return
        if not own.crs or not grid.crs:
            which = "has no CRS" if not own.crs else "is on another grid than the bands, which have no CRS"
            raise RszooError(
                f"{path} {which}, so it cannot be aligned. Assign one, as with gdal_edit -a_srs."
            )
        if resampling == "nearest" and (steps := _whole_steps(own, grid)):
            yield _Aligned(raster, grid, *steps)
            return
        warped = WarpedVRT(
            dataset,
            src_crs=own.crs,
            src_transform=own.transform,
            resampling=Resampling[resampling],
            tolerance=1e-4,  # of a pixel; at GDAL's 0.125, the nearest pixel depends on the window
            dtype="float32",
            **_source_nodata(raster),
            nodata=np.nan,
            **grid.profile,
        )
        yield Raster(stack.enter_context(warped), raster.bands, raster.name, nodata)


def _whole_steps(own: Grid, grid: Grid) -> tuple[int, int, int] | None:
    """How many of `grid`'s pixels span one of `own`, and where `own` starts, if those are whole numbers."""
    a, b, column, d, e, row = (
        np.linalg.solve(*(np.array(each.transform).reshape(3, 3) for each in (grid, own))).ravel()
    )[:6]
    whole = np.rint([a, row, column])
    fits = np.allclose([a, b, d, e, row, column], [whole[0], 0, 0, *whole], rtol=0, atol=1e-7)
    return tuple(whole.astype(int).tolist()) if own.crs == grid.crs and fits and whole[0] >= 1 else None


class _Aligned(BandReader):
    """A raster on a grid whose pixels subdivide its own. Repeating them is many times faster than warping."""

    def __init__(self, raster: Raster, grid: Grid, times: int, top: int, left: int) -> None:
        self.name, self.bands, self.template, self.grid = raster.name, raster.bands, raster.template, grid
        self._raster, self._times, self._corner = raster, times, (top, left)

    def read(self, window: Window | None = None, shape: tuple[int, int] | None = None) -> Imagery:
        assert not shape
        window = window or Window(0, 0, self.grid.width, self.grid.height)
        spans, cuts, pads, times = [], [], [], self._times
        for (start, stop), corner, length in zip(
            window.toranges(), self._corner, self._raster.dataset.shape, strict=True
        ):
            first, last = np.clip([start - corner, stop - corner], 0, length * times).tolist()
            spans.append((first // times, -(-last // times)))
            cuts.append(slice(first % times, first % times + last - first))
            before = min(max(corner - start, 0), stop - start)
            pads.append((before, stop - start - before - last + first))
        size = (window.height, window.width)
        if any(cut.start == cut.stop for cut in cuts):
            return replace(
                self.template, pixels=np.zeros((*size, len(self.bands)), np.uint8), mask=np.zeros(size, bool)
            )
        own = self._raster.read(Window.from_slices(*spans))

        def placed(values: np.ndarray) -> np.ndarray:
            """From (…, rows, columns)."""
            values = (values.repeat(times, -1).repeat(times, -2) if times > 1 else values)[
                ..., cuts[0], cuts[1]
            ]
            return np.pad(values, [(0, 0)] * (values.ndim - 2) + pads) if np.any(pads) else values

        mask = np.ones(own.pixels.shape[:2], bool) if own.mask is None and np.any(pads) else own.mask
        pixels = placed(own.pixels.transpose(2, 0, 1)).transpose(1, 2, 0)
        return replace(
            own,
            pixels=pixels,
            mask=None if mask is None else placed(mask),
            place=lambda: self.grid.part(window),
        )
