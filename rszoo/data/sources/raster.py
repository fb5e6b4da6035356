"""Scenes from a raster and its labels: chips around labelled pixels, each with the class of its centre."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from rszoo.data.scenes import SceneSet, collect
from rszoo.errors import RszooError, first_few
from rszoo.imagery.chips import filled, mirrored_out, reaching
from rszoo.imagery.grid import Grid
from rszoo.imagery.image import Imagery
from rszoo.imagery.rasters import BandReader
from rszoo.imagery.sources import ImagerySource
from rszoo.labels.groups import ranks_within
from rszoo.labels.on_grid import Labels, open_labels
from rszoo.progress import note, progress

_LEAST_TILE, _USUAL_LIMIT, _MOST_TILE = 8, 128, 1024  # pixels
_MOST_CHIPS, _MOST_BYTES = 8000, 512 << 20  # they are held in memory
_EACH_POLYGON, _EACH_CLASS = 16, 100  # chips, as far as it has that many pixels and the limits allow


def open_labelled_raster(
    data: str | Path,
    labels: str | Path,
    field: str | None,
    layer: str | None,
    tile: int | Callable[[Grid], int] | None,
    nodata: float | None,
) -> SceneSet:
    source = ImagerySource(data)
    with source.open() as raster:
        raster = raster.with_nodata(nodata)
        grid, labelled = raster.grid, open_labels(labels, raster.grid, field, layer)
        side = tile(grid) if callable(tile) else _tile_for(labelled) if tile is None else tile
        if not _LEAST_TILE <= side <= _MOST_TILE:
            raise RszooError(f"A chip's side must be {_LEAST_TILE} to {_MOST_TILE} pixels, not {side}.")
        chip_bytes = side**2 * len(raster.bands) * raster.read(Window(0, 0, 1, 1)).pixels.itemsize
        cells, codes, groups = _centres(labelled, side, min(_MOST_CHIPS, _MOST_BYTES // chip_bytes))
        chips = {}
        with raster.caching_rows(side), progress("Reading chips", len(cells), "chips") as advance:
            for index, cell in enumerate(cells.tolist()):
                if chip := _chip(raster, cell // grid.width, cell % grid.width, side):
                    chips[index] = chip
                advance(1)
    if not (kept := list(chips)):
        raise RszooError(f"What {labelled.path} labels is nodata in {source.name}: fill, cloud or shadow.")
    if lost := [name for code, name in labelled.names.items() if code not in codes[kept]]:
        note(f"Left out, having no pixel with data in the raster: class {first_few(lost)}.")
    count = len(np.unique(groups[kept]))
    note(f"{len(kept):,} chips of {side} px (see --tile), from {count:,} {labelled.unit}.")
    names = ["row {}, column {}".format(*divmod(cell, grid.width)) for cell in cells[kept].tolist()]
    classes = [labelled.names[code] for code in codes[kept].tolist()]
    scenes = collect(source.short_name, names, classes, [""] * len(kept), list(chips.values()).__getitem__)
    return replace(
        scenes,
        groups=groups[kept].astype(str),
        label_unit=labelled.unit,
        class_codes=labelled.codes_of(scenes.class_names),
    )


def _tile_for(labelled: Labels) -> int:
    """A multiple of four, so that a map's cells are a quarter of it."""
    return int(np.clip(4 * round(labelled.usual_width() / 4), _LEAST_TILE, _USUAL_LIMIT))


def _centres(labelled: Labels, side: int, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells, codes and groups of a random sample of the labelled pixels, in the order of reading.

    Chips lie about a third of a side apart. Small polygons and rare classes get more, and come first.
    """
    random, drawn, rate = np.random.default_rng(0), labelled.unit != "blocks", (3 / side) ** 2
    kept = np.empty((5, 0))
    for number, patch in enumerate(labelled):
        lots = random.random(len(patch.where))
        new = np.array(
            [lots, np.full(len(lots), number), patch.cells(labelled.grid), patch.codes, patch.groups]
        )
        keys = patch.groups if drawn else patch.codes
        counts = np.unique(keys, return_inverse=True, return_counts=True)
        likely = lots < np.maximum(rate, 3 * _EACH_CLASS / counts[2][counts[1]])  # spares most of the sorting
        lots, _, _, codes, groups = kept = np.hstack([kept, new[:, likely]])
        in_class = ranks_within(codes, lots)
        in_polygon = ranks_within(groups, lots) if drawn else np.full(len(lots), _EACH_POLYGON)
        turn = np.minimum(in_polygon / _EACH_POLYGON, (in_class + 1) / _EACH_CLASS)
        turn = np.where(turn < 1, turn, np.where(lots < rate, 1 + lots, np.inf))
        count = min(max(limit, int((turn == 0).sum())), int(np.isfinite(turn).sum()))
        kept = kept[:, np.argsort(turn, kind="stable")[:count]]
    _, _, cells, codes, groups = kept[:, np.lexsort(kept[2:0:-1])].astype(np.int64)
    return cells, codes, groups


def _chip(raster: BandReader, row: int, column: int, side: int) -> Imagery | None:
    """As `map` reads the tile around that pixel. None if the pixel has no data."""
    window = Window(column - side // 2, row - side // 2, side, side)
    inside, pads = reaching(raster.grid, window)
    imagery, grid = raster.read(inside), raster.grid
    if not (valid := mirrored_out(imagery.valid(), pads))[side // 2, side // 2]:
        return None
    pixels = np.ascontiguousarray(filled(mirrored_out(imagery.pixels, pads), valid))
    chip = replace(imagery, pixels=pixels, mask=None, alpha=False, place=lambda: grid.part(window))
    return chip.as_scene(raster.name)
