"""Scoring the images of a data set, each once however many processes share them, and the report on that."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.data.augment import turn
from rszoo.data.conversion import Converter, displayable
from rszoo.data.grid_sampling import grid_patches
from rszoo.data.scenes import ORIENTATIONS, SceneSet
from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.inference.runner import Runner
from rszoo.outputs.files import together
from rszoo.outputs.rows import write_csv
from rszoo.outputs.run_folders import PREDICTIONS
from rszoo.progress import progress
from rszoo.tasks import task_of

UNKNOWN_HISTORY = "The weights' training images are unknown, and may include test images."
# Ways to show an image several times at test. The probabilities of its views are averaged.
VIEWS: dict[str, Callable[[Tensor], Iterable[Tensor]]] = {
    "none": lambda images: [images],
    "rotations": lambda images: (turn(images, orientation) for orientation in range(ORIENTATIONS)),
    "grid": grid_patches,
}


def score_scenes(
    model: nn.Module,
    converter: Converter,
    scenes: SceneSet,
    indices: np.ndarray,
    engine: Engine,
    tta: str = "none",
) -> tuple[np.ndarray, str]:
    """(images, classes) in the order of `indices`, and the precision that computed them."""

    task = task_of(scenes.multi_label)

    def vote(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        return torch.stack([task.probabilities(network(view)) for view in VIEWS[tta](images)]).mean(0)

    runner = Runner(model, converter.preprocessing, engine.device, engine.requested_precision, vote)
    mine, rows = engine.share(np.arange(len(indices))), []
    runner.expect(len(mine))
    with progress("Scoring", len(mine)) as advance:
        for row in runner.rows_of(converter.images(scenes, indices[mine])):
            rows.append(row)
            advance(1)
    gathered = dict(engine.gather(list(zip(mine.tolist(), rows, strict=True))))
    probabilities = np.stack([gathered[position] for position in range(len(indices))])
    if not np.isfinite(probabilities).all():
        raise RszooError(
            "The model's output is NaN or infinite. If it was just trained, give a lower learning rate."
        )
    return probabilities, runner.precision


def report_scenes(
    out: Path | None,
    survey: Survey,
    indices: np.ndarray,
    class_names: Sequence[str],
    probabilities: np.ndarray,
    converter: Converter,
    facts: dict[str, Any],
    history: list[dict[str, float]] | None = None,
) -> dict[str, Any]:
    """The figures with the `facts`. With `out`, they are written there, with a page and the predictions."""
    scenes, grouping = survey.scenes, survey.grouping
    labels = scenes.labels_among(class_names, indices)
    groups = grouping.groups[indices] if grouping.digest else None
    reports = task_of(scenes.multi_label).reports
    if out is None:
        return reports.summarize(class_names, labels, probabilities, groups) | facts

    def thumbnail(position: int) -> np.ndarray:
        (pixels,) = converter.images(scenes, indices[position : position + 1])
        return displayable(pixels, converter.preprocessing.band_names)

    with together():
        _write_predictions(out / PREDICTIONS, scenes, indices, class_names, labels, probabilities)
        return reports.write_report(
            out,
            title=f"{facts['model']} on {scenes.name}",
            class_names=class_names,
            labels=labels,
            probabilities=probabilities,
            names=[scenes.names[index] for index in indices],
            thumbnail=thumbnail,
            facts=facts,
            history=history,
            groups=groups,
        )


def _write_predictions(
    path: Path,
    scenes: SceneSet,
    indices: np.ndarray,
    class_names: Sequence[str],
    labels: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """The columns of `predict`, beside each image's own label."""
    task = task_of(scenes.multi_label)
    right = task.right(task.decided(probabilities), labels).tolist()
    header = ["path", "reference", "correct", *task.columns(class_names, probabilities[0], 3)]
    rows = (
        [scenes.names[index], scenes.label_text(index), int(hit), *task.columns(class_names, row, 3).values()]
        for index, hit, row in zip(indices.tolist(), right, probabilities, strict=True)
    )
    write_csv(path, header, rows)
