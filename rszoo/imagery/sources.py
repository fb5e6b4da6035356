"""The one way to open imagery that has a grid: a raster, a URL, or a product as it was downloaded."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rszoo.cache import cache_dir
from rszoo.errors import RszooError
from rszoo.imagery.addresses import as_address, as_path, public, require_existing
from rszoo.imagery.opening import open_for_one_pass, source_files
from rszoo.imagery.products.archives import Unpacked, is_archive
from rszoo.imagery.products.calibrated import open_products
from rszoo.imagery.products.discovery import Hints, find_products, is_product
from rszoo.imagery.products.product import Product, product_files
from rszoo.imagery.rasters import BandReader


class ImagerySource:
    """It is looked into once, and can then be opened by any number of threads."""

    def __init__(self, given: str | Path, keep_clouds: bool = False, offset: float | None = None) -> None:
        """`offset` is for Sentinel-2's band files, if they come without their metadata."""
        self.address = address = as_address(given)
        self.name, self.short_name = public(address), as_path(address).name
        self.product: Product | None = None
        require_existing(address)
        if isinstance(address, Path) and is_archive(address):
            self._unpacked = Unpacked(address, cache_dir("archives"))
            address = self._unpacked.folder
        if is_product(address):
            first, *others = find_products([address], Hints(offset=offset))
            if others:
                raise RszooError(f"{self.name} holds several scenes. Join them with `rszoo pixels stack`.")
            self.product = first.masking(not keep_clouds)

    @property
    def files(self) -> set[Path]:
        """Those that an output must never replace."""
        return product_files(self.product) if self.product else source_files(self.address)

    def open(
        self, bands: Sequence[int] | None = None, nodata: float | None = None
    ) -> contextlib.AbstractContextManager[BandReader]:
        """`bands` count from 1."""
        if not (product := self.product):
            return open_for_one_pass(self.address, bands, nodata)
        names = [product.names[band - 1] for band in bands] if bands else product.usual
        return open_products([dataclasses.replace(product, nodata=nodata)], names, name=self.name)
