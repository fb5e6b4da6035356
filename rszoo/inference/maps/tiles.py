"""Reading one tile of a raster as a model takes a scene, and knowing where it has data."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.data.conversion import Converter
from rszoo.imagery.fill import stray_mark, stray_mark_error
from rszoo.imagery.image import Imagery
from rszoo.imagery.opening import open_for_one_pass
from rszoo.imagery.rasters import Raster

_SPECKS = 0.05  # of a tile. So few missing pixels stay zero, as `predict` reads them.


def choose_bands(raster: Raster, converter: Converter, name: str) -> list[int]:
    """The numbers of the bands to read."""
    dataset = raster.dataset
    names = Raster(dataset, dataset.indexes).template.band_names
    every = list(dataset.indexes) if dataset.count == converter.preprocessing.bands else raster.bands
    return converter.selection(dataset.count, names, name) or every


class Tiles:
    """One thread's view of the raster."""

    def __init__(self, raster: Raster, converter: Converter, name: str) -> None:
        self.raster, self.name, self.nodata = raster, name, raster.dataset.nodata
        if raster.nodata is not None:
            self.nodata = raster.nodata
        # The bands are chosen as they are read.
        self.converter = replace(
            converter, bands=None, preprocessing=replace(converter.preprocessing, band_names=None)
        )
        self.height, self.width = raster.dataset.shape

    def valid(self, window: Window) -> np.ndarray:
        """Whether each pixel has data in any band."""
        return self._read(window)[1]

    def checked_converter(self) -> Converter:
        """The one for all tiles, once a sample of the raster is known to fit the model."""
        sample = [self._scene(_zeroed(*self._read(window))) for window in self.raster.sample_windows()]
        whole = replace(sample[0], pixels=np.hstack([each.pixels for each in sample]))
        self.converter.require_range([whole], self.name, varied=True)
        return self.converter.fixed_by(whole, self.name)

    def tile(self, row: int, column: int, height: int, width: int) -> tuple[np.ndarray | None, bool]:
        """The model's input, None if the tile has no data, and whether all its pixels have data.

        A tile that the edge of the raster or of its data cuts short is moved inwards, to see a whole scene.
        """
        stored, valid = self._read(self._clipped(row, column, height, width))
        if not valid.any():
            return None, False
        whole, full_size = bool(valid.all()), valid.shape == (height, width)
        if not (full_size and (whole or self._only_a_colour(stored, valid))):
            if full_size and valid.mean() >= 1 - _SPECKS:
                stored = _zeroed(stored, valid)
            else:
                top, left = _inwards(valid.any(1), row, height), _inwards(valid.any(0), column, width)
                if (top, left) != (row, column):
                    stored, valid = self._read(self._clipped(top, left, height, width))
                stored = _completed(stored, valid, height, width)
        scene = self._scene(stored)
        if self.raster.nodata is None and (mark := stray_mark(scene.pixels)) is not None:
            raise stray_mark_error(self.name, mark)
        return self.converter(scene, self.name), whole

    def _only_a_colour(self, stored: np.ndarray, valid: np.ndarray) -> bool:
        """In 8 bits, the nodata value is also a shadow or a white roof. A border would take a corner."""
        corners = valid[[0, 0, -1, -1], [0, -1, 0, -1]]
        return bool(stored.dtype == np.uint8 and corners.all() and (stored[:, ~valid] == self.nodata).all())

    def _clipped(self, row: int, column: int, height: int, width: int) -> Window:
        top, left = max(row, 0), max(column, 0)
        return Window(left, top, min(column + width, self.width) - left, min(row + height, self.height) - top)

    def _scene(self, stored: np.ndarray) -> Imagery:
        window = replace(self.raster.template, pixels=stored.transpose(1, 2, 0))
        return replace(window.as_scene(self.name), alpha=False, band_names=None, empty_bands=())

    def _read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(bands, rows, columns) as stored, and which pixels have data."""
        imagery = self.raster.read(window)
        return imagery.pixels.transpose(2, 0, 1), imagery.valid()


def _zeroed(stored: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return np.where(valid, stored, 0)


def _inwards(has_data: Any, start: int, side: int) -> int:
    """Where a tile should start so that its data, if that lies along one edge, fills it."""
    first, last = np.flatnonzero(has_data)[[0, -1]].tolist()
    if first == 0:
        return start + last + 1 - side
    return start + first if last == side - 1 else start


def _completed(stored: np.ndarray, valid: np.ndarray, height: int, width: int) -> np.ndarray:
    """The data, with its gaps filled by its mirror images. A flat fill would look like a field or a sea."""
    rows, columns = (np.flatnonzero(valid.any(axis)) for axis in (1, 0))
    box = np.s_[..., rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    stored, valid = stored[box], valid[box]
    for axes in ((-2, -1), -1, -2):
        if not valid.all():
            stored, valid = np.where(valid, stored, np.flip(stored, axes)), valid | np.flip(valid, axes)
    if not valid.all():
        known = stored[:, valid]
        stored[:, ~valid] = known[:, np.arange((~valid).sum()) % known.shape[1]]
    return np.pad(stored, ((0, 0), (0, height - stored.shape[1]), (0, width - stored.shape[2])), "symmetric")


@contextlib.contextmanager
def open_tiles(
    path: str | Path, bands: list[int], converter: Converter, nodata: float | None = None, rows: int = 0
) -> Iterator[Tiles]:
    """`rows` is the height of the tiles that will be read."""
    with open_for_one_pass(path, bands, nodata) as raster, raster.caching_rows(rows):
        yield Tiles(raster, converter, str(path))
