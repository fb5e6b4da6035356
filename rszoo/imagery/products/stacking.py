"""From a Landsat product, or any band files, to one GeoTIFF of named, calibrated bands."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.errors import RszooError, first_few
from rszoo.imagery.bands import band_key, find_bands, has_bands
from rszoo.imagery.grid import Bounds, Grid
from rszoo.imagery.opening import open_on_grid, open_raster, source_files
from rszoo.imagery.products import derived
from rszoo.imagery.products.archives import is_archive, unpack
from rszoo.imagery.products.discovery import Band, Product, find_product
from rszoo.imagery.products.quality import Quality
from rszoo.imagery.products.radiometry import Radiometry
from rszoo.imagery.products.stack_grid import choose_grid, crop
from rszoo.imagery.rasters import BLOCK, Raster, gdal_settings
from rszoo.imagery.windows import map_windows
from rszoo.outputs.files import partial_path
from rszoo.outputs.geotiff import create_geotiff, geotiff_type
from rszoo.outputs.targets import output_file
from rszoo.progress import note, progress
from rszoo.threads import cores

_STACK = geotiff_type("stack")


def stack(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    dem: str | Path | None = None,
    slope: bool = False,
    ndvi: bool = False,
    bands: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    landsat: int | None = None,
    scale: float | None = None,
    offset: float | None = None,
    keep_clouds: bool = False,
    crs: str | None = None,
    resolution: float | None = None,
    gcps: str | Path | None = None,
    gcp_crs: str | None = None,
    area: str | Path | None = None,
    bounds: Bounds | None = None,
    compress: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a float32 stack, in which a pixel that any band lacks is NaN in all. Return its description.

    `inputs` is a product (a folder, an archive or an MTL file) or rasters. The options are those of
    ``rszoo pixels stack``. `compress` about halves the file, but makes it several times slower to read.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    if not paths or (missing := [path for path in paths if not path.exists()]):
        raise RszooError(
            f"{first_few(missing)} does not exist." if paths else "There are no inputs to stack."
        )
    if slope and not dem:
        raise RszooError("--slope needs --dem.")
    out = output_file(out, _STACK, [*paths, dem, gcps, area], overwrite)
    with gdal_settings(), _unpacked(paths, out.parent) as paths:
        product = find_product(paths, names, landsat)
        rasters = [*(band.path for band in product.bands), product.quality and product.quality.path, dem]
        if out.exists():
            files = [file for path in rasters if path and Path(path).exists() for file in source_files(path)]
            output_file(out, _STACK, files, overwrite)
        if scale is not None or offset is not None:
            product = _rescaled(product, 1.0 if scale is None else scale, offset or 0.0)
        chosen = _choose(product, bands or product.usual)
        red_and_nir = _red_and_nir(product) if ndvi else []
        grid, placed = choose_grid([band.path for band in chosen], gcps, gcp_crs, crs, resolution)
        grid, outline = crop(grid, area, bounds)
        heights = _heights(Path(dem)) if dem else None
        plan = _Plan(
            grid, placed, chosen, red_and_nir, _quality(product, keep_clouds), heights, slope, outline
        )
        return plan.write(out, compress)


@contextlib.contextmanager
def _unpacked(paths: list[Path], beside: Path) -> Iterator[list[Path]]:
    if not any(map(is_archive, paths)):
        yield paths
        return
    if len(paths) > 1:
        raise RszooError("An archive is a whole product, so it must be the only input.")
    scratch = partial_path(beside / "unpacked")  # the system's temporary folder may be held in memory
    try:
        (folder := scratch / paths[0].name).mkdir(parents=True)
        unpack(paths[0], folder)
        yield [folder]
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _rescaled(product: Product, scale: float, offset: float) -> Product:
    if any(band.radiometry.unit for band in product.bands):
        raise RszooError("These bands have their own calibration. Leave out --scale and --offset.")
    bands = [
        dataclasses.replace(band, radiometry=Radiometry("scaled", scale, offset, band.radiometry.fill))
        for band in product.bands
    ]
    return dataclasses.replace(product, bands=bands)


def _choose(product: Product, names: Sequence[str]) -> list[Band]:
    chosen = [product.bands[index] for index in find_bands(names, [band.name for band in product.bands])]
    if missing := [f"{band.path.name} ({band.name})" for band in chosen if not band.path.exists()]:
        raise RszooError(f"The product lacks {first_few(missing)}. Download them, or choose --bands.")
    return chosen


def _red_and_nir(product: Product) -> list[Band]:
    if not has_bands(("red", "nir"), (band.name for band in product.bands)):
        raise RszooError("NDVI needs bands named red and nir. Give --names, or the satellite with --landsat.")
    pair = _choose(product, ["red", "nir"])
    if not pair[0].radiometry.unit:
        note("NDVI is taken from the values as stored. If they have an offset, give --scale and --offset.")
    return pair


def _heights(path: Path) -> Band:
    """Heights may be packed into integers. GDAL reports their scale and offset, and does not apply them."""
    with open_raster(path) as raster:
        return Band("dem", path, Radiometry("m", raster.dataset.scales[0], raster.dataset.offsets[0]))


def _quality(product: Product, keep_clouds: bool) -> Quality | None:
    marks = product.quality
    if marks and not marks.path.exists():
        if keep_clouds:
            return None
        raise RszooError(
            f"The product lacks {marks.path.name}, which marks clouds. Add it, or give --keep-clouds."
        )
    return dataclasses.replace(marks, clouds=()) if marks and keep_clouds else marks


@dataclasses.dataclass(frozen=True)
class _Plan:
    grid: Grid
    placed: Grid | None
    bands: list[Band]
    red_and_nir: list[Band]
    quality: Quality | None
    dem: Band | None
    slope: bool
    outline: np.ndarray | None

    def write(self, out: str | Path, compress: bool) -> dict[str, Any]:
        columns = [(band.name, band.radiometry.unit) for band in self.bands]
        columns += [("dem", "m")] * bool(self.dem) + [("slope", "degrees")] * self.slope
        columns += [("ndvi", "")] * bool(self.red_and_nir)
        names, units = zip(*columns, strict=True)
        if len(set(map(band_key, names))) < len(names):
            raise RszooError(f"Two bands would have the same name: {', '.join(names)}.")
        if self.slope and self.grid.metres is None:
            raise RszooError("Slope needs the pixels' size in metres, but the bands have no CRS.")
        counts = np.zeros(2, np.int64)
        with (
            create_geotiff(
                out,
                "stack",
                self.grid,
                compress,
                count=len(names),
                dtype="float32",
                nodata=np.nan,
                num_threads=cores(),
            ) as dataset,
            progress("Stacking", self.grid.width * self.grid.height, "pixels") as advance,
            map_windows(self._compute, self._open, self.grid.windows(BLOCK)) as blocks,
        ):
            dataset.descriptions, dataset.units = names, units
            for window, (values, *more) in blocks:
                dataset.write(values, window=window)
                counts += more
                advance(values[0].size)
            imaged, valid = counts.tolist()
            if self.dem and imaged and not valid:
                raise RszooError(f"{self.dem.path} lies outside the bands, or has no heights there.")
        if not imaged:
            note("Every pixel is fill, cloud or shadow, so the stack is all nodata. See --keep-clouds.")
        if self.dem and valid < imaged:
            note(
                f"{self.dem.path} has no height for {imaged - valid:,} of {imaged:,} pixels, "
                "which become nodata."
            )
        return {
            "stack": str(out),
            "bands": [{"name": name, "unit": unit} for name, unit in columns],
            "crs": self.grid.crs.to_string() if self.grid.crs else None,
            "width": self.grid.width,
            "height": self.grid.height,
            "valid_pixels": valid,
        }

    @contextlib.contextmanager
    def _open(self) -> Iterator[dict[Any, Raster]]:
        sources = {band: (band.path, band.index) for band in self.bands + self.red_and_nir}
        with contextlib.ExitStack() as files:
            rasters: dict[Any, Raster] = {}
            for key, (path, index) in (
                sources | ({"quality": (self.quality.path, 1)} if self.quality else {})
            ).items():
                rasters[key] = files.enter_context(open_on_grid(path, self.grid, [index], placed=self.placed))
            if self.dem:
                # A margin of one pixel gives slope its neighbours.
                wider = self.grid.part(Window(-1, -1, self.grid.width + 2, self.grid.height + 2))
                rasters["dem"] = files.enter_context(open_on_grid(self.dem.path, wider, [1], "bilinear"))
            yield rasters

    def _compute(self, rasters: dict[Any, Raster], window: Window) -> tuple[np.ndarray, int, int]:
        """The window's bands, and how many of its pixels are usable before and after the DEM is added."""
        needed = dict.fromkeys(self.bands + self.red_and_nir)
        calibrated = {
            band: band.radiometry.apply(rasters[band].read(window).floats(scaled=False)[0]) for band in needed
        }
        usable = np.all([np.isfinite(values) for values in calibrated.values()], axis=0)
        if self.quality:
            usable &= ~self.quality.unusable(rasters["quality"].read(window).floats()[0])
        if self.outline is not None:
            from rszoo.labels.vectors import burn

            usable &= burn(self.outline, np.zeros(len(self.outline)), self.grid.part(window)) == 0
        imaged = int(usable.sum())
        layers = [calibrated[band] for band in self.bands]
        if self.dem:
            wider = Window(window.col_off, window.row_off, window.width + 2, window.height + 2)
            heights = self.dem.radiometry.apply(rasters["dem"].read(wider).floats(scaled=False)[0])
            layers.append(heights[1:-1, 1:-1])
            usable &= np.isfinite(layers[-1])
            if self.slope and self.grid.metres is not None:
                layers.append(derived.slope(heights, self.grid.metres[:, window.toslices()[0]]))
        if self.red_and_nir:
            layers.append(derived.ndvi(*(calibrated[band] for band in self.red_and_nir)))
        return np.where(usable, np.array(layers, np.float32), np.nan), imaged, int(usable.sum())
