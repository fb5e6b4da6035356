"""Classifying every tile, down to a class and a confidence for each cell of the map."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.imagery.windows import map_windows
from rszoo.inference.classifier import Classifier
from rszoo.inference.maps.gaps import Gaps
from rszoo.inference.maps.tiles import Tile, Tiles
from rszoo.inference.maps.tiling import Tiling
from rszoo.inference.runner import Runner
from rszoo.outputs.smoothing import Gaussian
from rszoo.progress import progress

OpenTiles = Callable[[], contextlib.AbstractContextManager[Tiles]]
_RUN_BYTES = 16 << 20  # of the tiles in a task, as they are read or as the model takes them


@dataclass(frozen=True)
class Cells:
    layers: np.ndarray  # (layers, rows, columns): the task's for each cell, then perhaps how unfamiliar it is
    gaps: Gaps
    tiles: int  # that were classified


def classify_cells(
    open_tiles: OpenTiles,
    tiling: Tiling,
    classifier: Classifier,
    engine: Engine,
    threads: int | None,
    smooth: float,
) -> Cells:
    runner, task, classes = classifier.scores, classifier.description.task, len(classifier.class_names)
    width = classes + bool(classifier.description.familiarity)

    def layers_of(scores: np.ndarray) -> np.ndarray:
        own = task.map_layers(scores[:classes])
        return np.vstack([own, np.ceil(100 * scores[classes:]).clip(0, 100).astype(own.dtype)])

    down, across, blank = tiling.down, tiling.across, layers_of(np.zeros((width, 1), np.float32))
    layers, counts, gaps = np.zeros((len(blank), down.cells, across.cells), blank.dtype), [], []
    gaussian = Gaussian(smooth, round((down.stride + across.stride) / 2))

    def rows(tiles: Iterator[np.ndarray], advance: Callable[[int], object]) -> Iterator[np.ndarray]:
        mine = (np.stack(row) for row in itertools.batched(tiles, tiling.across.tiles))
        for row in engine.merged(mine, 4):
            if not np.isfinite(row).all():
                raise RszooError(
                    "The model's output is NaN or infinite. Check its weights, and the raster's range."
                )
            counts.append(int(row[:, -1].sum()))
            advance(len(row))
            yield row

    inputs = runner.preprocessing
    values = inputs.bands * max(down.tile * across.tile, inputs.size**2)
    length = max(_RUN_BYTES // (values * (1 if inputs.dtype == "uint8" else 4)), 1)
    runs = [
        Window(start, row, min(length, across.tiles - start), 1)  # in tiles, not pixels
        for row in engine.share(range(down.tiles))
        for start in range(0, across.tiles, length)
    ]

    def read(source: Tiles, run: Window) -> list[Tile]:
        tiles, gap = source.run(tiling, run.row_off, range(run.col_off, run.col_off + run.width))
        if gap:
            gaps.append(gap)
        return tiles

    runner.expect(sum(run.width for run in runs))
    with (
        map_windows(read, open_tiles, runs, threads, ahead=1) as results,
        progress("Classifying", tiling.down.tiles * tiling.across.tiles, "tiles") as advance,
    ):
        scored = _scored((tile for _, some in results for tile in some), runner, width)
        # The last number of a cell is its weight: 1, or 0 without data.
        shares = (sums.T / np.maximum(sums[:, -1], 1e-9) for sums in tiling.blend(rows(scored, advance)))
        for index, sums in enumerate(gaussian.of_rows(shares) if smooth else shares):
            layers[:, index] = layers_of(sums[:-1] / np.maximum(sums[-1], 1e-9))
    return Cells(layers, Gaps(engine.gather(gaps)), sum(counts))


def _scored(tiles: Iterator[Tile], runner: Runner, width: int) -> Iterator[np.ndarray]:
    """For each tile, its scores, and whether it has data."""
    for _, row in runner.rows((None, tile) for tile in tiles):
        yield np.zeros(width + 1, np.float32) if row is None else np.append(row, np.float32(1))
