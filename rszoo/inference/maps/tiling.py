"""Tile positions, and averaging where tiles overlap."""

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid
from rszoo.progress import note
from rszoo.weights.description import Description

MIN_TILE, MAX_TILE, MAX_OVERLAP, MAX_CELLS = 8, 4096, 0.9, 10**8
_NEAR = 0.05  # a tile this close to the training scenes' side in pixels takes that side
_UNMEASURED = 1.25  # times the training scenes' pixel size, for a model that states no limit


@dataclass(frozen=True)
class Axis:
    """Tiles start at 0, `stride` apart, until one reaches the end. The map has a cell for each stride."""

    length: int
    tile: int
    stride: int
    centred: bool = False  # whether each cell has a tile of its own around it, and takes that one's class

    @property
    def margin(self) -> int:
        return (self.tile - self.stride) // 2 if self.centred else 0

    def start(self, index: int) -> int:
        return index * self.stride - self.margin

    @property
    def tiles(self) -> int:
        return self.cells if self.centred else max(-(-(self.length - self.tile) // self.stride), 0) + 1

    @property
    def cells(self) -> int:
        return -(-self.length // self.stride)

    @property
    def shares(self) -> list[float]:
        """How much of its first cell, its second and so on a tile covers."""
        if self.centred:
            return [1.0]
        return [min((self.tile - start) / self.stride, 1) for start in range(0, self.tile, self.stride)]


@dataclass(frozen=True)
class Tiling:
    down: Axis
    across: Axis

    @classmethod
    def of(cls, grid: Grid, tile: tuple[int, int], overlap: float, centred: bool = False) -> "Tiling":
        if not 0 <= overlap <= MAX_OVERLAP:
            raise RszooError(f"The overlap is a share of the tile, from 0 to {MAX_OVERLAP}, not {overlap:g}.")
        if not all(MIN_TILE <= side <= MAX_TILE for side in tile):
            raise RszooError(f"A tile's side must be {MIN_TILE} to {MAX_TILE} pixels, not {max(tile)}.")
        down, across = (
            Axis(length, side, max(round(side * (1 - overlap)), 1), centred)
            for length, side in zip((grid.height, grid.width), tile, strict=True)
        )
        if down.cells * across.cells > MAX_CELLS:
            raise RszooError(
                f"That makes {down.cells * across.cells:,} tiles, and the limit is {MAX_CELLS:,}. "
                "Give larger tiles, or less overlap."
            )
        return cls(down, across)

    @property
    def centred(self) -> bool:
        return self.down.centred

    def blend(self, rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """From rows of tiles to rows of cells, each (columns, classes): sums weighted by shared area."""
        recent: collections.deque[np.ndarray] = collections.deque(maxlen=len(self.down.shares))
        remaining = iter(rows)
        for _ in range(self.down.cells):
            row = next(remaining, None)
            recent.appendleft(np.zeros_like(recent[0]) if row is None else self._spread(row))
            yield np.sum([share * each for share, each in zip(self.down.shares, recent, strict=False)], 0)
        collections.deque(remaining, maxlen=0)  # lets the source finish

    def _spread(self, row: np.ndarray) -> np.ndarray:
        cells = np.zeros((len(row) + len(self.across.shares), row.shape[1]), np.float32)
        for offset, share in enumerate(self.across.shares):
            cells[offset : offset + len(row)] += share * row
        return cells[: self.across.cells]


def natural_tile(grid: Grid, description: Description, name: str) -> tuple[int, int]:
    """The height and width that cover the ground of a training scene, or else its side in pixels."""
    own = description.scene_pixels or description.preprocessing.size
    metres, pixel = description.scene_metres, grid.pixel_metres
    if not (metres and pixel):
        unknown = f"{name} has no CRS" if metres else "The model does not say how much ground a scene covers"
        origin = "the training scenes" if description.scene_pixels else "the model's input"
        note(f"{unknown}, so tiles have the {own} px of {origin}. --tile sets another size.")
        return own, own
    height, width = (own if abs(metres / side / own - 1) <= _NEAR else round(metres / side) for side in pixel)
    coarsest = metres / own * (description.coarsest or _UNMEASURED)
    if max(pixel) > coarsest * (1 + _NEAR) or min(height, width) < MIN_TILE or max(height, width) > MAX_TILE:
        raise RszooError(
            f"The model knows scenes of {metres:.4g} m in {own} px, and works on pixels of "
            f"{metres / MAX_TILE:.2g} to {min(coarsest, metres / MIN_TILE):.3g} m. Those of {name} are "
            f"{max(pixel):.3g} m. Use a model for this resolution, or insist on a size with --tile."
        )
    return height, width
