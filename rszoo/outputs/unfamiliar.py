"""The raster beside a map that says how unlike the training images each place is."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.imagery.grid import Grid
from rszoo.outputs.files import discard
from rszoo.outputs.geotiff import create_cog, geotiff_type
from rszoo.outputs.maps import NO_CONFIDENCE, Block
from rszoo.outputs.targets import output_file

_ROLE, _LIMIT = "unfamiliar", 95  # percent


class UnfamiliarFile:
    def __init__(self, beside: Path, wanted: bool, inputs: Collection[str | Path], overwrite: bool) -> None:
        self.path, self.wanted = beside.with_suffix(f".{_ROLE}{beside.suffix}"), wanted
        self._over = self._valid = 0
        if wanted:
            output_file(self.path, geotiff_type(_ROLE), inputs, overwrite)

    def nodata(self, others: np.ndarray) -> np.ndarray:
        """The value for it in each layer of a block, with this one last."""
        return np.append(others, [NO_CONFIDENCE] * self.wanted).astype(others.dtype)

    @contextlib.contextmanager
    def taking(self, blocks: Iterable[Block], grid: Grid) -> Iterator[Iterable[Block]]:
        """The blocks without their last layer, which is written here as they pass."""
        if not self.wanted:
            if self.path.is_file() and geotiff_type(_ROLE).is_ours(self.path):  # that of an earlier map
                discard(self.path)
            yield blocks
            return
        with create_cog(self.path, _ROLE, grid, dtype="uint8", nodata=NO_CONFIDENCE) as file:
            file.descriptions, file.units = (_ROLE,), ("percent",)

            def rest() -> Iterator[Block]:
                for window, layers in blocks:
                    file.write(percent := layers[-1:].astype(np.uint8, copy=False), window=window)
                    missing = np.count_nonzero(percent == NO_CONFIDENCE)
                    self._over += int(np.count_nonzero(percent > _LIMIT) - missing)
                    self._valid += int(percent.size - missing)
                    yield window, layers[:-1]

            yield rest()

    def report(self) -> dict[str, Any]:
        path, share = (str(self.path), self._over / max(self._valid, 1)) if self.wanted else (None, None)
        return {"unfamiliar": path, "unfamiliar_share": share}
