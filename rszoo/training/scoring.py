"""Class probabilities for the images of a data set, each counted once however many processes share them."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.data.augment import turn
from rszoo.data.grid_sampling import grid_patches
from rszoo.data.reading import Reader
from rszoo.data.scenes import TURNS, SceneSet
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.inference.runner import Runner
from rszoo.progress import progress

# Ways to show an image several times at test. The probabilities of its views are averaged.
VIEWS: dict[str, Callable[[Tensor], Iterable[Tensor]]] = {
    "none": lambda images: [images],
    "rotations": lambda images: (turn(images, orientation) for orientation in range(TURNS)),
    "grid": grid_patches,
}


def probabilities(
    model: nn.Module, reader: Reader, scenes: SceneSet, indices: np.ndarray, engine: Engine, tta: str = "none"
) -> tuple[np.ndarray, str]:
    """(images, classes) in the order of `indices`, and the precision that computed them."""

    def vote(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        return torch.stack([network(view).softmax(1) for view in VIEWS[tta](images)]).mean(0)

    runner = Runner(model, reader.preprocessing, engine.device, engine.requested_precision, vote)
    mine, rows = engine.share(np.arange(len(indices))), []
    runner.expect(len(mine))
    with progress("Scoring", len(mine)) as advance:
        for row in runner.rows_of(reader.images(scenes, indices[mine])):
            rows.append(row)
            advance(1)
    gathered = dict(engine.gather(list(zip(mine.tolist(), rows, strict=True))))
    answers = np.stack([gathered[position] for position in range(len(indices))])
    if not np.isfinite(answers).all():
        raise RszooError(
            "The model's output is NaN or infinite. If it was just trained, give a lower learning rate."
        )
    return answers, runner.precision
