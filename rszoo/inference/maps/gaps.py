"""Where a raster has no data, kept from the reading of its tiles, since decoding it again can be slow."""

import collections
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from rszoo.imagery.rasters import BLOCK


class Gap(NamedTuple):
    """The pixels of one window that lack data, as compressed bits."""

    top: int
    left: int
    height: int
    width: int
    bits: bytes

    @classmethod
    def of(cls, window: Window, valid: np.ndarray) -> "Gap":
        (height, width), bits = valid.shape, zlib.compress(np.packbits(~valid, 1).tobytes(), 1)
        return cls(window.row_off, window.col_off, height, width, bits)

    def mark(self, missing: np.ndarray, window: Window) -> None:
        """Set the pixels of `missing`, which covers `window`, that lack data."""
        down, across = self.top - window.row_off, self.left - window.col_off
        top, left = max(down, 0), max(across, 0)
        part = missing[top : max(down + self.height, 0), left : max(across + self.width, 0)]
        if part.size:
            rows = np.frombuffer(zlib.decompress(self.bits), np.uint8).reshape(self.height, -1)
            skipped = left - across
            own = np.unpackbits(rows[top - down :][: len(part)], 1, skipped + part.shape[1])
            part |= own[:, skipped:].view(bool)


class Gaps:
    def __init__(self, gaps: Iterable[Gap]) -> None:
        self._by_row = collections.defaultdict(list)
        for gap in gaps:
            for row in range(gap.top // BLOCK, (gap.top + gap.height - 1) // BLOCK + 1):
                self._by_row[row].append(gap)

    def missing(self, block: Window) -> np.ndarray:
        """For one of the grid's windows of `BLOCK` pixels."""
        missing = np.zeros((block.height, block.width), bool)
        for gap in self._by_row.get(block.row_off // BLOCK, ()):
            gap.mark(missing, block)
        return missing
