"""From Landsat or Sentinel-2 products, or any band files, to one GeoTIFF of named, calibrated bands."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.errors import RszooError, first_few
from rszoo.imagery.addresses import Address, as_address, as_path, exists, public
from rszoo.imagery.bands import band_key, find_bands, has_bands
from rszoo.imagery.grid import Bounds, Grid
from rszoo.imagery.opening import open_on_grid, open_raster, source_files
from rszoo.imagery.products import derived
from rszoo.imagery.products.archives import Unpacked, is_archive
from rszoo.imagery.products.calibrated import open_products
from rszoo.imagery.products.discovery import Hints, find_products
from rszoo.imagery.products.product import Band, Product, product_files
from rszoo.imagery.products.radiometry import Radiometry
from rszoo.imagery.products.stack_grid import by_date, choose_grid, crop, product_grid
from rszoo.imagery.rasters import BLOCK, BandReader, gdal_settings
from rszoo.imagery.windows import map_windows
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
    nodata: float | None = None,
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

    `inputs` are products (folders, archives, metadata files or STAC items) or rasters. The options are
    those of ``rszoo pixels stack``. `compress` about halves the file, but is several times slower to read.
    """
    paths = list(map(as_address, [inputs] if isinstance(inputs, str | Path) else inputs))
    if not paths or (missing := [path for path in paths if not exists(path)]):
        raise RszooError(
            f"{first_few(missing)} does not exist." if paths else "There are no inputs to stack."
        )
    if slope and not dem:
        raise RszooError("--slope needs --dem.")
    out = output_file(out, _STACK, [*paths, dem, gcps, area], overwrite)
    with gdal_settings(), contextlib.ExitStack() as scratch:
        for index, path in enumerate(paths):
            if isinstance(path, Path) and is_archive(path):
                scratch.callback((unpacked := Unpacked(path, out.parent)).remove)
                paths[index] = unpacked.folder
        products = find_products(paths, Hints(names, landsat, scale, offset))
        if out.exists():
            files = [file for product in products for file in product_files(product)]
            output_file(out, _STACK, [*files, *(source_files(dem) if dem else ())], overwrite)
        shared = [name for name in products[0].usual if all(name in each.usual for each in products)]
        if not (wanted := list(bands or shared)):
            raise RszooError("The scenes have no band in common. Give --names or --bands.")
        products = [_with_nodata(each.masking(not keep_clouds), wanted, nodata) for each in products]
        chosen = [product.choose(wanted) for product in products]
        if ndvi:
            _require_red_and_nir(products[0])
        grid, placed = choose_grid(chosen, gcps, gcp_crs, crs, resolution)
        grid, outline = crop(grid, area, bounds)
        dates = by_date(products, list(map(product_grid, chosen))) if len(products) > 1 else [products]
        heights = _heights(as_address(dem)) if dem else None
        return _Plan(grid, placed, dates, wanted, ndvi, heights, slope, outline).write(out, compress)


def _with_nodata(product: Product, wanted: Sequence[str], given: float | None) -> Product:
    """With the user's mark, or else with what its bands show together, such as a black collar."""
    with open_products([product], wanted, name=as_path(product.choose(wanted)[0].path).name) as reader:
        return dataclasses.replace(product, nodata=reader.with_nodata(given).nodata)


def _require_red_and_nir(product: Product) -> None:
    if not has_bands(("red", "nir"), product.names):
        raise RszooError("NDVI needs bands named red and nir. Give --names, or the satellite with --landsat.")
    if not product.choose(["red", "nir"])[0].radiometry.unit:
        note("NDVI is taken from the values as stored. If they have an offset, give --scale and --offset.")


def _heights(path: Address) -> Band:
    """Heights may be packed into integers. GDAL reports their scale and offset, and does not apply them."""
    with open_raster(path) as raster:
        return Band("dem", path, Radiometry("m", raster.dataset.scales[0], raster.dataset.offsets[0]))


@dataclasses.dataclass(frozen=True)
class _Plan:
    grid: Grid
    placed: Grid | None
    dates: list[list[Product]]  # for each, the scenes of its mosaic
    bands: list[str]
    ndvi: bool
    dem: Band | None
    slope: bool
    outline: np.ndarray | None

    def _columns(self) -> list[tuple[str, str]]:
        """Each band's name and unit. With several dates, the names end in those."""
        firsts = [mosaic[0] for mosaic in self.dates]
        ends = [f"_{each.date or number}" * (len(firsts) > 1) for number, each in enumerate(firsts, 1)]
        columns = [
            (band.name + end, band.radiometry.unit)
            for product, end in zip(firsts, ends, strict=True)
            for band in product.choose(self.bands)
        ]
        columns += [("dem", "m")] * bool(self.dem) + [("slope", "degrees")] * self.slope
        return columns + [(f"ndvi{end}", "") for end in ends if self.ndvi]

    def write(self, out: str | Path, compress: bool) -> dict[str, Any]:
        columns = self._columns()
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
            map_windows(self._compute, self._open, self._windows()) as blocks,
        ):
            dataset.descriptions, dataset.units = names, units
            for window, (values, *more) in blocks:
                dataset.write(values, window=window)
                counts += more
                advance(values[0].size)
            imaged, valid = counts.tolist()
            if self.dem and imaged and not valid:
                raise RszooError(f"{public(self.dem.path)} lies outside the bands, or has no heights there.")
        if not imaged:
            note("Every pixel is fill, cloud or shadow, so the stack is all nodata. See --keep-clouds.")
        if self.dem and valid < imaged:
            note(
                f"{public(self.dem.path)} has no height for {imaged - valid:,} of {imaged:,} pixels, "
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

    def _windows(self) -> list[Window]:
        """Sentinel-2's JPEG 2000 files have blocks of 1,024 px, which two threads should not both decode."""
        is_jp2 = as_path(self.dates[0][0].choose(self.bands)[0].path).suffix.lower() == ".jp2"
        return self.grid.windows(2 * BLOCK if is_jp2 else BLOCK)

    @contextlib.contextmanager
    def _open(self) -> Iterator[list[BandReader]]:
        """A reader for each date, which ends in red and nir if NDVI needs them, and last the DEM's."""
        extra = [name for name in ("red", "nir") if self.ndvi and not has_bands([name], self.bands)]
        with contextlib.ExitStack() as files:
            readers: list[BandReader] = [
                files.enter_context(
                    open_products(own, self.bands + extra, grid=self.grid, placed=self.placed)
                )
                for own in self.dates
            ]
            if self.dem:
                # A margin of one pixel gives slope its neighbours.
                wider = self.grid.part(Window(-1, -1, self.grid.width + 2, self.grid.height + 2))
                readers.append(files.enter_context(open_on_grid(self.dem.path, wider, [1], "bilinear")))
            yield readers

    def _compute(self, readers: list[BandReader], window: Window) -> tuple[np.ndarray, int, int]:
        """The window's bands, and how many of its pixels are usable before and after the DEM is added."""
        dates = [reader.read(window).floats() for reader in readers[: len(self.dates)]]
        usable = np.all([np.isfinite(values[0]) for values in dates], axis=0)
        if self.outline is not None:
            from rszoo.labels.vectors import burn

            usable &= burn(self.outline, np.zeros(len(self.outline)), self.grid.part(window)) == 0
        imaged = int(usable.sum())
        layers = [layer for values in dates for layer in values[: len(self.bands)]]
        if self.dem:
            wider = Window(window.col_off, window.row_off, window.width + 2, window.height + 2)
            heights = self.dem.radiometry.apply(readers[-1].read(wider).floats(scaled=False)[0])
            layers.append(heights[1:-1, 1:-1])
            usable &= np.isfinite(layers[-1])
            if self.slope and self.grid.metres is not None:
                layers.append(derived.slope(heights, self.grid.metres[:, window.toslices()[0]]))
        for reader, values in zip(readers, dates if self.ndvi else (), strict=False):
            layers.append(derived.ndvi(*values[find_bands(["red", "nir"], reader.band_names)]))
        np.copyto(stacked := np.array(layers, np.float32), np.nan, where=~usable)
        return stacked, imaged, int(usable.sum())
