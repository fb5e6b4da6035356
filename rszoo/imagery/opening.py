"""Opening a raster: as it is, for one pass over all of it, or on another grid."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioIOError
from rasterio.vrt import WarpedVRT

from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid
from rszoo.imagery.rasters import Raster, gdal_settings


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
    """Open a local raster. `bands` count from 1."""
    if not Path(path).exists():
        raise RszooError(f"{path} does not exist.")
    with gdal_settings():
        try:
            dataset = rasterio.open(Path(path).absolute())
        except RasterioIOError as error:
            raise RszooError(f"{path} is not a raster that GDAL can read: {error}") from error
        with dataset, all_pages(dataset) as dataset:
            if not dataset.count:
                raise RszooError(f"{path} has no bands of its own. Export the layer you want as a GeoTIFF.")
            yield Raster(dataset, bands, str(path), nodata)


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
def open_for_one_pass(
    path: str | Path, bands: Sequence[int] | None = None, nodata: float | None = None
) -> Iterator[Raster]:
    """Direct I/O takes uncompressed tiles past GDAL's cache. On strips, it would miss that a file is cut."""
    with open_raster(path, bands) as raster:
        tiled = raster.dataset.driver == "GTiff" and not raster.in_strips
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
) -> Iterator[Raster]:
    """The raster, with the windows of `grid`. `placed` overrides the file's own position."""
    with open_raster(path, bands, nodata) as raster, contextlib.ExitStack() as stack:
        own, dataset = placed or raster.grid, raster.dataset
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
