"""Learning from unlabelled images: labels are spread to them, and the surer ones join the training part."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rszoo.cache import digest
from rszoo.data.sources.unlabelled import with_unlabelled
from rszoo.data.splits import Split
from rszoo.data.survey import Survey, survey_scenes
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.labels.groups import ranks_within
from rszoo.progress import note
from rszoo.training.frozen.embeddings import embed, fit_ridge

_NEIGHBOURS, _ALPHA, _ROUNDS = 7, 0.8, 30  # of label spreading (Zhou et al. 2004)
_MOST = 4000  # labelled images, and as many others, in one graph. A larger pool is taken in parts.
_SHARPNESS = 20  # turns the scores of least squares into logits
_KEPT = 0.8  # of each class's new images, the surest


class Learned(NamedTuple):
    """The images that a model is trained on."""

    survey: Survey
    indices: np.ndarray


class Pool:
    """Its `survey` holds the labelled images, at their own indices, and then the unlabelled ones."""

    def __init__(self, labelled: Survey, unlabelled: str | Path, engine: Engine) -> None:
        self.address, self._engine = str(unlabelled), engine
        self.survey = survey_scenes(with_unlabelled(labelled.scenes, unlabelled)).readable_or_refused()
        self.survey.pixel_format()
        self.indices = np.arange(len(labelled.scenes), len(self.survey.scenes))
        self.digest = digest(sorted(self.survey.contents[len(labelled.scenes) :]))

    @functools.cached_property
    def embeddings(self) -> Tensor:
        return embed(self.survey, self._engine)

    def apart_from(self, near: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """One of each picture, but none that is `near` those labelled images, or among `copies`' copies."""
        groups = self.survey.groups
        free = self.indices[
            ~(self.survey.grouping.near(near) | np.isin(groups, groups[copies]))[self.indices]
        ]
        free = free[np.argsort(self.survey.fingerprints["exact"][free], kind="stable")]
        return free[np.sort(np.unique(groups[free], return_index=True)[1])]

    def usable(self, split: Split) -> np.ndarray:
        """The images that training on `split` may learn from. It raises if there are none."""
        if self.survey.scenes.multi_label:
            raise RszooError("Training with --unlabelled needs one class an image.")
        free = self.apart_from(np.concatenate([split.test, split.val, split.left_out]), split.train)
        if not len(free):
            raise RszooError(
                f"Every image of {self.address} is a copy of a labelled one, or lies by a test image. "
                "Give other images, or --shots."
            )
        return free

    def learned(self, split: Split) -> Learned:
        """The training part, and the pool's images with the labels that it gives them."""
        scenes, free = self.survey.scenes, self.usable(split)
        known, classes = scenes.labels[split.train], len(scenes.class_names)
        head = fit_ridge(self.embeddings[split.train], known, classes, 0.1)
        seeds = split.train[np.argsort(ranks_within(known, split.train), kind="stable")[:_MOST]]
        sources = functional.one_hot(torch.from_numpy(scenes.labels[seeds]), classes).float()
        scores = torch.cat(
            [
                _spread(self.embeddings[np.concatenate([seeds, part])], sources)
                + (_SHARPNESS * self.embeddings[part] @ head).softmax(1)
                for part in np.array_split(free, math.ceil(len(free) / _MOST))
            ]
        )
        sureness, guesses = (part.numpy() for part in scores.max(1))
        kept = ranks_within(guesses, -sureness) < _KEPT * np.bincount(guesses)[guesses]
        note(f"{kept.sum():,} of the pool's {len(self.indices):,} images join training.")
        labels = scenes.labels.copy()
        labels[free] = guesses
        survey = replace(self.survey, scenes=replace(scenes, labels=labels))
        return Learned(survey, np.concatenate([split.train, free[kept]]))


def _spread(embeddings: Tensor, sources: Tensor) -> Tensor:
    """The classes' shares for the images after the first, whose labels are `sources`."""
    count = len(embeddings)
    likeness, nearest = (embeddings @ embeddings.T).fill_diagonal_(-1).topk(min(_NEIGHBOURS, count - 1))
    graph = torch.zeros(count, count).scatter_(1, nearest, likeness.clamp(min=0) ** 3)
    graph = graph + graph.T
    scale = graph.sum(1).clamp(min=1e-9).rsqrt()
    links = graph.mul_(scale).mul_(scale[:, None]).to_sparse()
    shares = start = functional.pad(sources, (0, 0, 0, count - len(sources)))
    for _ in range(_ROUNDS):
        shares = _ALPHA * (links @ shares) + (1 - _ALPHA) * start
    return functional.normalize(functional.normalize(shares[len(sources) :], p=1, dim=0), p=1)
