"""Products read as one raster: calibrated, masked, on one grid, and as a mosaic if there are several."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rasterio.windows import Window, intersect

from rszoo.errors import RszooError
from rszoo.imagery.bands import find_bands
from rszoo.imagery.grid import Grid
from rszoo.imagery.image import Imagery
from rszoo.imagery.opening import open_on_grid
from rszoo.imagery.products.product import Band, Product
from rszoo.imagery.products.radiometry import Radiometry
from rszoo.imagery.products.stack_grid import product_grid
from rszoo.imagery.rasters import BandReader, gdal_settings


class ProductReader(BandReader):
    """float32, with NaN where a band lacks data or there is a cloud. The first scene with data wins."""

    one_thread = True  # JPEG 2000's blocks are large, and GDAL decodes them on all cores itself

    def __init__(
        self,
        products: Sequence[Product],
        names: Sequence[str],
        files: contextlib.ExitStack,
        name: str = "",
        grid: Grid | None = None,
        placed: Grid | None = None,
    ) -> None:
        """`placed` overrides the files' own position."""
        self._products, self._files, self._placed, self.name = products, files, placed, name
        self._chosen = [product.choose(names) for product in products]
        self.bands = [index + 1 for index in find_bands(names, products[0].names)]
        self.grid = grid or product_grid(self._chosen[0])
        self.nodata = products[0].nodata
        self._opened: dict[Any, BandReader] = {}
        if len(units := {tuple(band.radiometry.unit for band in own) for own in self._chosen}) > 1:
            kinds = " and ".join(sorted(each[0] or "stored values" for each in units))
            raise RszooError(f"One mosaic cannot hold both {kinds}.")

    @property
    def offered(self) -> tuple[str, ...]:
        return tuple(self._products[0].names)

    @functools.cached_property
    def template(self) -> Imagery:  # type: ignore[override]
        names, units = zip(*((band.name, band.radiometry.unit) for band in self._chosen[0]), strict=True)
        return Imagery(
            np.empty((0, 0, len(names))), band_names=names, units=units, from_gdal=True, clean=True
        )

    def with_bands(self, names: Sequence[str]) -> "ProductReader":
        return ProductReader(self._products, names, self._files, self.name, placed=self._placed)

    def with_nodata(self, given: float | None) -> "ProductReader":
        """Only band files without a product's metadata may have a mark that they do not declare."""
        bands = self._chosen[0]
        if (
            given is None
            and len(bands) > 1
            and all(band.radiometry == Radiometry(band.radiometry.unit) for band in bands)
        ):
            given = self.find_nodata()
        products = [dataclasses.replace(product, nodata=given) for product in self._products]
        return ProductReader(products, self.band_names, self._files, self.name, self.grid, self._placed)

    def read(self, window: Window | None = None, shape: tuple[int, int] | None = None) -> Imagery:
        window = window or Window(0, 0, self.grid.width, self.grid.height)
        if shape:
            return self._preview(shape)
        values = None
        for product, bands, extent in zip(self._products, self._chosen, self._extents, strict=True):
            if values is not None and not np.isnan(values[0]).any():
                break
            if extent and intersect(window, extent):
                own = self._scene(product, bands, window)
                values = own if values is None else np.where(np.isnan(values[:1]), own, values)
        if values is None:
            values = np.full((len(self.bands), window.height, window.width), np.nan, np.float32)
        return dataclasses.replace(
            self.template, pixels=values.transpose(1, 2, 0), place=lambda: self.grid.part(window)
        )

    def _preview(self, shape: tuple[int, int]) -> Imagery:
        rows, columns = (
            ((np.arange(count) + 0.5) * length / count).astype(int)
            for count, length in zip(shape, (self.grid.height, self.grid.width), strict=True)
        )
        lines = [self.read(Window(0, row, self.grid.width, 1)).pixels[0, columns] for row in rows.tolist()]
        return dataclasses.replace(self.template, pixels=np.stack(lines))

    @functools.cached_property
    def _extents(self) -> list[Window | None]:
        if len(self._products) == 1:
            return [Window(0, 0, self.grid.width, self.grid.height)]
        return [self.grid.window_of(product_grid(bands).bounds_in(self.grid.crs)) for bands in self._chosen]

    def _open(self, path: Any, indexes: tuple[int, ...]) -> BandReader:
        if (path, indexes) not in self._opened:
            opening = open_on_grid(path, self.grid, indexes, placed=self._placed)
            self._opened[path, indexes] = self._files.enter_context(opening)
        return self._opened[path, indexes]

    def open_files(self) -> None:
        """GDAL's settings must be left in the thread and order in which they were entered."""
        for product, bands, extent in zip(self._products, self._chosen, self._extents, strict=True):
            for band in bands if extent else ():
                self._open(band.path, (band.index,))
            if extent and product.quality:
                self._open(product.quality.path, product.quality.bands)

    def _scene(self, product: Product, bands: Sequence[Band], window: Window) -> np.ndarray:
        values = np.empty((len(bands), window.height, window.width), np.float32)
        unusable = np.zeros(values.shape[1:], bool)
        if marks := product.quality:
            imagery = self._open(marks.path, marks.bands).read(window)
            stored = imagery.pixels
            unusable = marks.unusable(
                stored if stored.dtype.kind in "ui" else np.nan_to_num(stored, nan=1).astype(int)
            )
        if not unusable.all():  # or there is nothing to decode
            for layer, band in zip(values, bands, strict=True):
                layer[:] = self._open(band.path, (band.index,)).read(window).floats(scaled=False)[0]
            if product.nodata is not None:
                values = Imagery(values.transpose(1, 2, 0)).with_nodata(product.nodata).floats()
            for layer, band in zip(values, bands, strict=True):
                layer[:] = band.radiometry.apply(layer)
                unusable |= ~np.isfinite(layer)
        np.copyto(values, np.nan, where=unusable)
        return values


@contextlib.contextmanager
def open_products(
    products: Sequence[Product], names: Sequence[str], **options: Any
) -> Iterator[ProductReader]:
    with gdal_settings(), contextlib.ExitStack() as files:
        reader = ProductReader(products, names, files, **options)
        reader.open_files()
        yield reader
