"""One scene's bands, wherever they are stored, and how each becomes a measurement."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rszoo.errors import RszooError, first_few
from rszoo.imagery.addresses import Address, as_path, exists
from rszoo.imagery.bands import find_bands
from rszoo.imagery.opening import source_files
from rszoo.imagery.products.quality import Quality
from rszoo.imagery.products.radiometry import Radiometry


@dataclasses.dataclass(frozen=True)
class Band:
    name: str
    path: Address
    radiometry: Radiometry
    index: int = 1


@dataclasses.dataclass(frozen=True)
class Product:
    bands: list[Band]  # every band on offer; its file may be missing
    usual: list[str]  # the names of those that are stacked by default
    quality: Quality | None = None
    date: str = ""  # as 2022-10-05
    nodata: float | None = None  # a stored value that marks missing data, and that the files do not declare

    @property
    def names(self) -> list[str]:
        return [band.name for band in self.bands]

    def choose(self, names: Sequence[str]) -> list[Band]:
        chosen = [self.bands[index] for index in find_bands(names, self.names)]
        if missing := [
            f"{as_path(band.path).name} ({band.name})" for band in chosen if not exists(band.path)
        ]:
            raise RszooError(f"The product lacks {first_few(missing)}. Download them, or choose --bands.")
        return chosen

    def masking(self, clouds: bool) -> "Product":
        """With a quality band that is there, and that marks `clouds` or only fill."""
        marks = self.quality
        if marks and not exists(marks.path):
            if clouds:
                raise RszooError(
                    f"The product lacks {as_path(marks.path).name}, which marks clouds. Add it, or give "
                    "--keep-clouds."
                )
            marks = None
        return dataclasses.replace(
            self, quality=marks if clouds else marks and dataclasses.replace(marks, clouds=())
        )


def product_files(product: Product) -> set[Path]:
    """Those on this machine that its bands are read from."""
    paths = {band.path for band in product.bands} | ({product.quality.path} if product.quality else set())
    return {file for path in paths if isinstance(path, Path) and path.exists() for file in source_files(path)}
