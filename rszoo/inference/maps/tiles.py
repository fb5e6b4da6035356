"""Reading the tiles of a raster as a model takes scenes, and knowing where it has data."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.data.conversion import Converter, resized
from rszoo.imagery.chips import filled, mirrored_out, reaching
from rszoo.imagery.fill import stray_mark, stray_mark_error
from rszoo.imagery.image import Imagery
from rszoo.imagery.rasters import BandReader
from rszoo.imagery.sources import ImagerySource
from rszoo.inference.maps.gaps import Gap
from rszoo.inference.maps.tiling import Tiling

_SPECKS = 0.05  # of a tile. So few missing pixels stay zero, as `predict` reads them.
Tile = np.ndarray | None  # the model's input, or None without data


def choose_bands(raster: BandReader, converter: Converter) -> list[int]:
    """The numbers of the bands to read."""
    offered = raster.offered
    named = any(name != f"band_{number}" for number, name in enumerate(offered, 1))
    every = (
        list(range(1, len(offered) + 1)) if len(offered) == converter.preprocessing.bands else raster.bands
    )
    return converter.selection(len(offered), offered if named else None, raster.name) or every


class Tiles:
    """One thread's view of the raster."""

    def __init__(self, raster: BandReader, converter: Converter, detail: int | None = None) -> None:
        """Tiles with more pixels across than `detail` are first averaged down to that."""
        self.raster, self.name, self._detail = raster, raster.name, detail
        self.nodata = next(iter(raster.template.nodata), None) if raster.nodata is None else raster.nodata
        # The bands are chosen as they are read. Those that the user chose may have any units.
        own = converter.preprocessing
        self.converter = replace(
            converter, bands=None, preprocessing=replace(own, band_units=None) if converter.bands else own
        )

    def checked_converter(self) -> Converter:
        """The one for all tiles, once a sample of the raster is known to fit the model."""
        windows = self.raster.sample_windows()
        if self.converter.knows(self.raster.units) and self.converter.scale is self.converter.offset is None:
            sample = self._scene(np.zeros((1, 1, len(self.raster.bands)), np.float32))
        else:
            sample = self._scene(np.hstack([_zeroed(*self._read(window)) for window in windows]))
            self.converter.require_range([sample], self.name, varied=True)
        return self.converter.fixed_by(sample, self.name)

    def run(self, tiling: Tiling, row: int, columns: range) -> tuple[list[Tile], Gap | None]:
        """Some tiles of one row. They are read and converted together, which is most of the work."""
        down, across = tiling.down, tiling.across
        top, left = down.start(row), across.start(columns[0])
        span = Window(left, top, across.start(columns[-1]) - left + across.tile, down.tile)
        inside, pads = reaching(self.raster.grid, span)
        stored, valid = self._read(inside)
        gap = None if valid.all() else Gap.of(inside, valid)
        if not valid.any():
            return [None] * len(columns), gap
        converted = self._converted(_zeroed(stored, valid) if gap else stored)
        if tiling.centred:
            converted, valid = mirrored_out(converted, pads), mirrored_out(valid, pads)
        some = valid[down.margin :][: down.stride if tiling.centred else None].any(0)
        complete = valid.all(0) & (len(valid) == down.tile)
        tiles: list[Tile] = []
        for start in (across.start(column) - left for column in columns):
            own = slice(start, start + across.tile)
            cell = (
                slice(start + across.margin, start + across.margin + across.stride) if tiling.centred else own
            )
            if own.stop <= len(complete) and complete[own].all():
                tiles.append(converted[:, own])
            elif not some[cell].any():
                tiles.append(None)
            elif tiling.centred:
                tiles.append(filled(converted[:, own], valid[:, own]))
            else:
                rest = stored[:, own], valid[:, own], top, left + start, down.tile, across.tile
                tiles.append(self._converted(self._completed(*rest)))
        images = iter(self._resized([tile for tile in tiles if tile is not None]))
        return [None if tile is None else next(images) for tile in tiles], gap

    def _resized(self, images: list[np.ndarray]) -> np.ndarray:
        batch, size = np.array(images), self.converter.preprocessing.size
        if images and self._detail and 1.25 * self._detail < min(batch.shape[1:3]) and self._detail < size:
            batch = resized(batch, self._detail)
        return resized(batch, size) if images else batch

    def _completed(
        self, stored: np.ndarray, valid: np.ndarray, row: int, column: int, height: int, width: int
    ) -> np.ndarray:
        """A tile that the edge of the raster or of its data cuts short moves inwards, onto a whole scene."""
        if valid.shape == (height, width):
            if self._only_a_colour(stored, valid):
                return stored
            if valid.mean() >= 1 - _SPECKS:  # a cloud's black hole would pass for a lake or a roof
                return filled(stored, valid) if any(self.raster.units) else _zeroed(stored, valid)
        top, left = _inwards(valid.any(1), row, height), _inwards(valid.any(0), column, width)
        if (top, left) != (row, column):
            stored, valid = self._read(reaching(self.raster.grid, Window(left, top, width, height))[0])
        rows, columns = (np.flatnonzero(valid.any(axis)) for axis in (1, 0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        stored = filled(stored[box], valid[box])
        return mirrored_out(stored, [(0, height - stored.shape[0]), (0, width - stored.shape[1])])

    def _only_a_colour(self, stored: np.ndarray, valid: np.ndarray) -> bool:
        """In 8 bits, the nodata value is also a shadow or a white roof. A border would take a corner."""
        corners = valid[[0, 0, -1, -1], [0, -1, 0, -1]]
        return bool(stored.dtype == np.uint8 and corners.all() and (stored[~valid] == self.nodata).all())

    def _converted(self, stored: np.ndarray) -> np.ndarray:
        scene = self._scene(stored)
        if self.raster.nodata is None and not scene.clean and (mark := stray_mark(scene.pixels)) is not None:
            raise stray_mark_error(self.name, mark)
        return self.converter.at_full_size(scene, self.name)

    def _scene(self, stored: np.ndarray) -> Imagery:
        scene = replace(self.raster.template, pixels=stored).as_scene(self.name)
        return replace(scene, alpha=False, band_names=None, empty_bands=())

    def _read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(rows, columns, bands) as stored, and which pixels have data."""
        imagery = self.raster.read(window)
        return imagery.pixels, imagery.valid()


def _zeroed(stored: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return np.where(valid[..., None], stored, 0)


def _inwards(has_data: Any, start: int, side: int) -> int:
    """Where a tile should start so that its data, if that lies along one edge, fills it."""
    first, last = np.flatnonzero(has_data)[[0, -1]].tolist()
    if first == 0:
        return start + last + 1 - side
    return start + first if last == side - 1 else start


@contextlib.contextmanager
def open_tiles(
    source: ImagerySource,
    bands: list[int],
    nodata: float | None,
    converter: Converter,
    detail: int | None,
    rows: int,
) -> Iterator[Tiles]:
    """`rows` is the height of the tiles that will be read."""
    with source.open(bands, nodata) as raster, raster.caching_rows(rows):
        yield Tiles(raster, converter, detail)
