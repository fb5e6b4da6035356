"""The user's images for int8: some to calibrate on, and the others to assess it on."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from rszoo.data.conversion import Converter
from rszoo.data.fingerprints import has_copy_in, unpack
from rszoo.data.sources import open_scenes
from rszoo.data.splits import scored_part
from rszoo.data.survey import survey_scenes
from rszoo.errors import RszooError
from rszoo.progress import note, progress
from rszoo.weights.description import Description

MIN_IMAGES, MAX_CALIBRATION, MAX_TEST = 16, 128, 1000
MIN_AGREEMENT = 0.9
_BATCH = 4  # calibration holds every map of a batch at once


@dataclasses.dataclass(frozen=True)
class Int8Report:
    """The accuracies are None if the model has no class names, or was trained on all the images."""

    calibration_images: int
    test_images: int
    agreement: float  # the share of test images that keep their float32 label
    oa_float32: float | None
    oa_int8: float | None

    def __str__(self) -> str:
        text = f"Int8 keeps the float32 label of {self.agreement:.1%} of {self.test_images} test images"
        if self.oa_int8 is None:
            return f"{text}."
        return f"{text}. OA is {self.oa_int8:.2%}, and {self.oa_float32:.2%} in float32."


class Int8Images:
    """A data set divided into images to calibrate on, and images that neither that nor training has seen."""

    def __init__(self, data: str | Path, description: Description, expected: Tensor) -> None:
        """`expected` is an output of the model."""
        if expected.ndim != 2 or expected.shape[1] < 2:
            raise RszooError(
                "Int8 is assessed by its labels, so the model must return a score for each class."
            )
        self._scenes = scenes = open_scenes(data)
        self._converter, self._task = Converter(description.preprocessing), description.task
        survey = survey_scenes(scenes).readable_or_refused()
        if (different := len(np.unique(survey.groups))) < MIN_IMAGES:
            raise RszooError(f"Int8 needs {MIN_IMAGES} different images, and {scenes.name} has {different}.")
        scorable = ~has_copy_in(survey.fingerprints, unpack(description.trained_on))
        if len(part := scored_part(scenes)):
            scorable &= np.isin(np.arange(len(scenes)), part)
        order = np.random.default_rng(0).permutation(len(scenes))
        # Radiometry takes first the images that cannot be scored, and at most half of the different ones.
        ranked = order[np.argsort(scorable[order], kind="stable")]
        firsts = np.sort(np.unique(survey.groups[ranked], return_index=True)[1])
        self.sample = ranked[firsts[: min(MAX_CALIBRATION, different // 2)]]
        rest = order[~np.isin(survey.groups[order], survey.groups[self.sample])]
        scored = (
            scorable[rest].any() and description.class_names and scenes.multi_label == description.multi_label
        )
        self.test = (rest[scorable[rest]] if scored else rest)[:MAX_TEST]
        self._labels = scenes.labels_among(description.class_names or (), self.test) if scored else None

    def batches(self, indices: np.ndarray, task: str) -> Iterator[Tensor]:
        with progress(task, len(indices)) as advance:
            for batch in self._converter.batches(self._scenes, indices, _BATCH):
                yield self._converter.preprocessing.normalize(batch).contiguous()
                advance(len(batch))

    def assess(self, original: Callable[[Tensor], Tensor], int8: Callable[[Tensor], Tensor]) -> Int8Report:
        """Say what int8 costs, and refuse it if it makes another model."""
        batches = self.batches(self.test, "Assessing int8")
        task = self._task
        pairs = [[task.decided(f(batch), 0).numpy() for f in (original, int8)] for batch in batches]
        before, after = np.concatenate(pairs, 1)
        accuracies = (
            None if self._labels is None else float(task.right(p, self._labels).mean())
            for p in (before, after)
        )
        report = Int8Report(len(self.sample), len(self.test), float(np.mean(before == after)), *accuracies)
        if report.agreement < MIN_AGREEMENT:
            raise RszooError(
                f"{report} That is under {MIN_AGREEMENT:.0%}: use floating point for this model."
            )
        note(str(report))
        return report
