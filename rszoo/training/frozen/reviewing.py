"""`review`: the labels that are probably wrong, and the images most worth labelling next."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rszoo.data.conversion import displayable
from rszoo.data.sources import open_scenes
from rszoo.data.splits import make_folds
from rszoo.data.survey import Survey, survey_scenes
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.reports.review import ReviewFiles
from rszoo.tasks import Task, task_of
from rszoo.training.calibration import fit_temperature
from rszoo.training.frozen.embeddings import embed, fit_ridge
from rszoo.training.frozen.pool import Pool

_FOLDS = 10
_SHARPNESS = 12  # turns the scores of least squares into logits, before their calibration
_CANDIDATES, _SUGGESTED = 4000, 500
_NEAR_COPY = 0.95  # the cosine of two embeddings


def review(
    data: str | Path,
    out: str | Path,
    *,
    unlabelled: str | Path | None = None,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    tile: int | None = None,
    groups: str | None = None,
    block: float | None = None,
    nodata: float | None = None,
    multi_label: bool = False,
    band_names: Sequence[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write ``suspects.csv``, ``next.csv`` if there are `unlabelled` images, and ``review.html`` to `out`.

    No label is changed. The options from `labels` to `band_names` are those of `train`.

    Args:
        unlabelled: A folder, pattern or data set of images to choose from.
        overwrite: Replace files that rszoo did not write, or that were edited since.

    Returns:
        The `files`, and the numbers of `images`, of `suspects` whose label loses to another, of `unchecked`
        images whose class has no other group, and of `suggested` images.

    Raises:
        RszooError: The data cannot be used, or `out` holds other files of those names.
    """
    files, engine = ReviewFiles(out, data, labels, unlabelled, overwrite), Engine.start(device, "float32")
    scenes = open_scenes(
        data,
        labels=labels,
        field=field,
        layer=layer,
        tile=tile,
        groups=groups,
        block=block,
        nodata=nodata,
        multi_label=multi_label,
        band_names=band_names,
    )
    if len(scenes.class_names) < 2:
        raise RszooError(f"{scenes.name} has one class, {scenes.class_names[0]!r}, and needs at least two.")
    survey, task = survey_scenes(scenes).readable_or_refused(), task_of(scenes.multi_label)
    pool = Pool(survey, unlabelled, engine) if unlabelled else None
    embeddings, known = pool.embeddings if pool else embed(survey, engine), np.arange(len(scenes))
    every, targets = (pool.survey if pool else survey).scenes, torch.from_numpy(scenes.targets)

    logits, checked = _out_of_fold(survey, embeddings)
    temperature = fit_temperature(task, logits[checked], targets[checked])
    margins = task.margins(logits, targets)
    order = checked[margins[checked].argsort(stable=True).numpy()]

    def rows(indices: np.ndarray, logits: Tensor) -> list[dict[str, Any]]:
        probabilities = task.probabilities(logits / temperature).numpy()
        return [
            {"index": index, "path": every.names[index], **task.suggestion(scenes.class_names, row)}
            for index, row in zip(indices.tolist(), probabilities, strict=True)
        ]

    suspects = [
        {"path": row["path"], "label": scenes.label_text(row["index"])} | row | {"margin": round(margin, 4)}
        for row, margin in zip(
            rows(order, logits[order]), (margins[order] / temperature).tolist(), strict=True
        )
    ]
    suggested = None
    if pool:
        head = fit_ridge(embeddings[known], scenes.targets, len(scenes.class_names), 0.3)
        chosen = _worth_labelling(pool, pool.apart_from(known[:0], known), known, head, task)
        suggested = rows(chosen, _logits(embeddings[chosen], head))

    def thumbnail(index: int) -> np.ndarray:
        imagery = every.imagery(index)
        return displayable(imagery.pixels, imagery.band_names)

    facts = {
        "images": len(scenes),
        "unchecked": len(scenes) - len(checked),
        "held_apart": survey.grouping.held_apart,
    }
    return engine.on_main(lambda: files.write(scenes.title, suspects, suggested, thumbnail, facts))


def _logits(embeddings: Tensor, head: Tensor) -> Tensor:
    return _SHARPNESS * (embeddings @ head - 0.5)


def _out_of_fold(survey: Survey, embeddings: Tensor) -> tuple[Tensor, np.ndarray]:
    """Each image's logits from a head that saw nothing of its group, and the images that this can check."""
    scenes, every = survey.scenes, np.arange(len(survey.scenes))
    classes, folds = len(scenes.class_names), make_folds(survey, every, _FOLDS, 0)
    logits, checked = torch.zeros(len(scenes), classes), np.zeros(len(scenes), bool)
    for fold in np.unique(folds):
        own = every[folds == fold]
        if len(rest := every[~survey.grouping.near(own)]):
            logits[own] = _logits(
                embeddings[own], fit_ridge(embeddings[rest], scenes.targets[rest], classes, 1.0)
            )
            checked[own] = np.isin(scenes.labels[own], scenes.labels[rest])
    if not checked.any():
        raise RszooError(f"Each class of {scenes.name} has one image or place, so no label can be checked.")
    return logits, every[checked]


def _worth_labelling(pool: Pool, free: np.ndarray, known: np.ndarray, head: Tensor, task: Task) -> np.ndarray:
    """In turn, the image that is most like the uncertain images that nothing labelled or chosen is like."""
    embeddings = pool.embeddings
    if not len(free):
        raise RszooError(f"Every image of {pool.address} is a copy of a labelled one.")
    logits = _logits(embeddings[free], head)
    order = task.margins(logits, task.decided(logits, 0)).argsort(stable=True).numpy()
    doubt = torch.linspace(1, 1 / len(free), len(free))
    # Of a large pool, a sample that is denser where there is more doubt.
    sample = np.unique((np.linspace(0, 1, _CANDIDATES) ** 2 * (len(free) - 1)).round().astype(int))
    sample = sample if len(free) > _CANDIDATES else np.arange(len(free))
    free, doubt = free[order[sample]], doubt[sample]
    own = embeddings[free]
    likeness, parts = own @ own.T, embeddings[known].split(_CANDIDATES)
    covered = torch.stack([(own @ part.T).amax(1) for part in parts]).amax(0).clamp(min=0)
    gains = doubt @ (likeness - covered[:, None]).clamp(min=0)
    chosen: list[int] = []
    while len(chosen) < _SUGGESTED and gains.max() > -torch.inf:
        chosen.append(best := int(gains.argmax()))
        closer = (likeness[best] > covered).nonzero()[:, 0]
        before, covered[closer] = covered[closer, None], likeness[best, closer]
        gains -= doubt[closer] @ (likeness[closer].clamp(before, covered[closer, None]) - before)
        gains[
            (likeness[best] > _NEAR_COPY)
            | torch.from_numpy(pool.survey.grouping.overlapping(free[best], free))
        ] = -torch.inf
    return free[chosen]
