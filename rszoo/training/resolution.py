"""How coarse a raster's pixels may be before a trained model fails."""

from collections.abc import Iterable, Iterator

import numpy as np
from torch import nn

from rszoo.data.conversion import Converter, resized
from rszoo.data.scenes import SceneSet
from rszoo.data.sensors import averaging
from rszoo.engine import Engine
from rszoo.inference.maps.tiling import MIN_TILE
from rszoo.inference.runner import Runner, plain_output
from rszoo.threads import threaded
from rszoo.weights.description import Description

FACTORS = (1, 1.5, 2, 3, 4, 6, 8)  # times the training scenes' pixel size
_MOST_LOSS = 0.05  # of overall accuracy
_SAMPLE = 250  # images


def accuracy_by_factor(
    model: nn.Module, description: Description, scenes: SceneSet, indices: np.ndarray, engine: Engine
) -> Iterator[tuple[float, float]]:
    """Overall accuracy on those scenes, as a sensor with larger and larger pixels would average them."""
    converter, size = Converter(description.preprocessing), description.preprocessing.size
    runner, task = (
        Runner(model, description.preprocessing, engine.device, "float32", plain_output),
        description.task,
    )
    labels = scenes.labels_among(description.class_names or (), indices)

    def coarser(index: int, factor: float) -> np.ndarray:
        pixels = converter.at_full_size(scenes.imagery(index), scenes.names[index])
        down, across = (averaging(side, max(round(side / factor), 1)).numpy() for side in pixels.shape[:2])
        means = (down @ pixels.transpose(2, 0, 1) @ across.T).transpose(1, 2, 0)
        return resized(
            np.ascontiguousarray(means.round() if pixels.dtype == np.uint8 else means, pixels.dtype)[None],
            size,
        )[0]

    for factor in (
        each for each in FACTORS if each == 1 or (description.scene_pixels or 0) / each >= MIN_TILE
    ):
        images = threaded(lambda index: coarser(index, factor), indices.tolist())  # noqa: B023
        decided = task.decided(np.array(list(runner.rows_of(images))), 0)
        yield factor, float(task.right(decided, labels).mean())


def until_failing(accuracies: Iterable[tuple[float, float]]) -> tuple[float, dict[float, float]]:
    """The last factor that costs up to five points, and the accuracies as far as the one after it."""
    limit, seen = 1.0, {}
    for factor, accuracy in accuracies:
        seen[factor] = accuracy
        if accuracy < seen[1] - _MOST_LOSS:
            break
        limit = factor
    return limit, seen


def coarsest_pixels(
    model: nn.Module, description: Description, scenes: SceneSet, indices: np.ndarray, engine: Engine
) -> float:
    """As a multiple of the scenes' pixel size, by a sample of them."""
    sample = indices[:: -(-len(indices) // _SAMPLE)]
    return until_failing(accuracy_by_factor(model, description, scenes, sample, engine))[0]
