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
from rszoo.inference.maps.tiles import Tile, Tiles
from rszoo.inference.maps.tiling import Tiling
from rszoo.inference.runner import Runner
from rszoo.outputs.smoothing import Gaussian
from rszoo.progress import progress

OpenTiles = Callable[[], contextlib.AbstractContextManager[Tiles]]
_RUN_BYTES = 16 << 20  # of the tiles in a task, as they are read or as the model takes them


@dataclass(frozen=True)
class Cells:
    """Each array ends in (rows of cells, columns of cells)."""

    layers: np.ndarray  # what the task makes of each cell's probabilities, then perhaps how unfamiliar it is
    reached: np.ndarray  # whether any tile with data covers it
    whole: np.ndarray  # whether every pixel is known to have data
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

    shape, blank = (tiling.down.cells, tiling.across.cells), layers_of(np.zeros((width, 1), np.float32))
    layers, (reached, whole), counts = (
        np.zeros((len(blank), *shape), blank.dtype),
        np.zeros((2, *shape), bool),
        [],
    )
    down, across = tiling.down, tiling.across
    cover = (1, 1) if tiling.centred else (down.tile // down.stride, across.tile // across.stride)
    gaussian = Gaussian(smooth, round((down.stride + across.stride) / 2))

    def rows(tiles: Iterator[np.ndarray], advance: Callable[[int], object]) -> Iterator[np.ndarray]:
        mine = (np.stack(row) for row in itertools.batched(tiles, tiling.across.tiles))
        for index, row in enumerate(engine.merged(mine, 4)):
            for offset in range(cover[1]):
                part = whole[index : index + cover[0], offset : offset + len(row)]
                part |= row[: part.shape[1], -1] > 0
            if not np.isfinite(row).all():
                raise RszooError(
                    "The model's output is NaN or infinite. Check its weights, and the raster's range."
                )
            counts.append(int(row[:, -2].sum()))
            advance(len(row))
            yield row[:, :-1]

    inputs = runner.preprocessing
    values = inputs.bands * max(down.tile * across.tile, inputs.size**2)
    length = max(_RUN_BYTES // (values * (1 if inputs.dtype == "uint8" else 4)), 1)
    runs = [
        Window(start, row, min(length, across.tiles - start), 1)  # in tiles, not pixels
        for row in engine.share(range(down.tiles))
        for start in range(0, across.tiles, length)
    ]

    def read(source: Tiles, run: Window) -> list[Tile]:
        return source.run(tiling, run.row_off, range(run.col_off, run.col_off + run.width))

    runner.expect(sum(run.width for run in runs))
    with (
        map_windows(read, open_tiles, runs, threads, ahead=1) as results,
        progress("Classifying", tiling.down.tiles * tiling.across.tiles, "tiles") as advance,
    ):
        scored = _scored((tile for _, some in results for tile in some), runner, width)
        # The last number of a cell is its weight: 1, or 0 without data.
        shares = (sums.T / np.maximum(sums[:, -1], 1e-9) for sums in tiling.blend(rows(scored, advance)))
        own, blurred = itertools.tee(shares)
        for index, (row, sums) in enumerate(
            zip(own, gaussian.of_rows(blurred) if smooth else blurred, strict=True)
        ):
            layers[:, index], reached[index] = (
                layers_of(sums[:-1] / np.maximum(sums[-1], 1e-9)),
                row[-1] > 0,
            )
    return Cells(layers, reached, whole, sum(counts))


def _scored(
    tiles: Iterator[tuple[np.ndarray | None, bool]], runner: Runner, width: int
) -> Iterator[np.ndarray]:
    """For each tile, its scores, whether it has data, and whether it is whole."""
    for whole, row in runner.rows((whole, image) for image, whole in tiles):
        scores = np.zeros(width + 2, np.float32)
        if row is not None:
            scores[:-2], scores[-2:] = row, (1, whole)
        yield scores
