"""Dividing a data set into training, validation and test parts, with each group kept on one side."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from rszoo.cache import digest
from rszoo.data.fingerprints import has_copy_in, unpack
from rszoo.data.scenes import SceneSet
from rszoo.data.survey import Survey
from rszoo.errors import RszooError, first_few
from rszoo.imagery.places import overlaps_any, unpack_outlines
from rszoo.labels.splits import split_groups

if TYPE_CHECKING:
    from rszoo.weights.description import Description

DEFAULT_RATIO = 0.8


def _nothing() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Split:
    """Indices into a `SceneSet`."""

    train: np.ndarray
    test: np.ndarray
    val: np.ndarray = field(default_factory=_nothing)  # watched during training, and calibrated on
    left_out: np.ndarray = field(default_factory=_nothing)  # test images that the weights have seen

    def name(self, survey: Survey) -> str:
        """Equal for splits that train and test on the same images."""
        return digest([sorted(survey.contents[i] for i in part) for part in (self.train, self.test)])

    def leaving_out(self, seen: np.ndarray) -> "Split":
        """Without the validation and test images for which `seen` is true."""
        if seen[self.test].all():
            raise RszooError(
                f"The weights were trained on all {len(self.test)} test images, or on their copies or "
                "places, so there is nothing to score them on. Use other images."
            )
        left_out = np.concatenate([self.left_out, self.test[seen[self.test]]])
        return Split(self.train, self.test[~seen[self.test]], self.val[~seen[self.val]], left_out)

    def unseen_by(self, model: "Description", survey: Survey) -> "Split":
        """Without the validation and test images that a model was trained on."""
        seen = has_copy_in(survey.fingerprints, unpack(model.trained_on))
        overlapping = overlaps_any(survey.grouping.footprints, unpack_outlines(model.footprints))
        if survey.scenes.label_unit and model.footprints:  # small chips of flat ground look alike anywhere
            seen &= overlapping
        return self.leaving_out(survey.grouping.near(np.flatnonzero(seen)) | overlapping)


def scored_part(scenes: SceneSet) -> np.ndarray:
    """The data set's own test part, or its validation part if that is all it has."""
    return scenes.part("test") if len(scenes.part("test")) else scenes.part("val")


def choose_ratio(scenes: SceneSet, train_ratio: float | None) -> float | None:
    """The training share, where None stands for the data set's own split."""
    if train_ratio is None:
        return None if len(scenes.part("train")) and len(scored_part(scenes)) else DEFAULT_RATIO
    if not 0 < train_ratio < 1:
        raise RszooError(f"The training ratio must lie between 0 and 1, such as 0.8, not {train_ratio:g}.")
    return train_ratio


def make_split(
    survey: Survey, ratio: float | None, seed: int, val_ratio: float = 0.0, shots: int | None = None
) -> Split:
    """The data set's own split if `ratio` is None, else a stratified random one of all its images.

    Args:
        val_ratio: The share of the training part to hold out for validation.
        shots: Train on only so many of each class's training images, drawn by the seed.
    """
    if (scenes := survey.scenes).empty_classes:
        names = first_few(map(repr, scenes.empty_classes))
        raise RszooError(f"The class folder {names} of {scenes.name} has no images. Fill it or remove it.")
    if len(scenes.class_names) < 2:
        raise RszooError(f"{scenes.name} has one class, {scenes.class_names[0]!r}, and needs at least two.")
    if not 0 <= seed < 2**32:
        raise RszooError(f"The seed must lie between 0 and {2**32 - 1}, not {seed}.")
    if not 0 <= val_ratio < 1:
        raise RszooError(f"The validation ratio must be at least 0 and under 1, not {val_ratio:g}.")
    if ratio is None:
        val = scenes.part("val") if len(scenes.part("test")) else _nothing()
        split = Split(scenes.part("train"), scored_part(scenes), val)
    else:
        split = Split(*_divide(survey, np.arange(len(scenes)), ratio, f"test {seed}"))
    if val_ratio:
        train, val = _divide(survey, split.train, 1 - val_ratio, f"val {seed}")
        split = replace(split, train=train, val=val)
    if not len(split.test):
        raise RszooError(f"Each class of {scenes.name} lies in one place, so none can be tested. Label more.")
    if scenes.orientations is None:
        if (near := survey.grouping.near(split.train))[split.test].all():
            raise RszooError(
                f"All {len(split.test)} test images of {scenes.name} are copies of training images, or share "
                "their group, ground or pixels. Add images of other places"
                + (", or give a smaller --tile." if scenes.label_unit else ".")
            )
        split = split.leaving_out(near)
    if absent := [
        label for label in range(len(scenes.class_names)) if not scenes.has(label)[split.train].any()
    ]:
        names = first_few(repr(scenes.class_names[label]) for label in absent)
        raise RszooError(f"The class {names} of {scenes.name} has no images in the training part.")
    return split if shots is None else replace(split, train=_draw(survey, split.train, shots, seed))


def make_folds(survey: Survey, indices: np.ndarray, count: int, seed: int, only: int = 0) -> np.ndarray:
    """A fold for each of `indices`, stratified and in whole groups.

    The last fold has each class's last group, and with `only`, all but so many folds.
    """
    order = _shuffled(survey, indices, f"folds {seed}")
    labels, groups = survey.scenes.labels[order], _firsts(survey.grouping.groups[order])
    folds = np.full(len(survey.scenes), count - 1)
    for fold in range(only or count - 1):
        rest = folds[order] > fold
        folds[order[rest][split_groups(labels[rest], groups[rest], 1 / (count - fold), by_samples=True)]] = (
            fold
        )
    return folds[indices]


def _shuffled(survey: Survey, indices: np.ndarray, salt: str) -> np.ndarray:
    """Ordered by a hash of the pixels, so that neither file names nor library versions change the result."""
    scenes, exact = survey.scenes, survey.fingerprints["exact"].tolist()

    def rank(index: int) -> bytes:
        orientation = "" if scenes.orientations is None else scenes.orientations[index]
        return hashlib.sha256(f"{salt} {exact[index]} {orientation}".encode()).digest()

    return np.array(sorted(indices.tolist(), key=rank))


def _draw(survey: Survey, indices: np.ndarray, shots: int, seed: int) -> np.ndarray:
    """Different images. One with several labels counts for each, so the rarest class draws first."""
    if shots < 1:
        raise RszooError(f"--shots must be 1 or more, not {shots}.")
    scenes, order = survey.scenes, _shuffled(survey, indices, f"shots {seed}")
    order = order[np.unique(_firsts(survey.groups[order]))]
    members, taken = (
        [scenes.has(label)[order] for label in range(len(scenes.class_names))],
        np.zeros(len(order), bool),
    )
    for name, own in sorted(zip(scenes.class_names, members, strict=True), key=lambda pair: pair[1].sum()):
        if own.sum() < shots:
            raise RszooError(f"The class {name!r} has {own.sum()} different images to train on, not {shots}.")
        taken[np.flatnonzero(own & ~taken)[: max(shots - (own & taken).sum(), 0)]] = True
    return order[taken]


def _divide(survey: Survey, indices: np.ndarray, ratio: float, salt: str) -> tuple[np.ndarray, np.ndarray]:
    scenes, order = survey.scenes, _shuffled(survey, indices, salt)
    lenient = scenes.label_unit or scenes.multi_label
    # A set in every orientation is split as if its images were unrelated: that is the leak on show.
    kinds = (
        (survey.groups, survey.grouping.groups)
        if scenes.orientations is None
        else (np.arange(len(scenes)),) * 2
    )
    copies, groups = (_firsts(kind[order]) for kind in kinds)
    labels = scenes.labels[order[copies]]  # copies have the class of the first
    different = np.bincount(
        np.unique(np.stack([labels, groups]), axis=1)[0], minlength=len(scenes.class_names)
    )
    if len(few := np.flatnonzero(different < 2)) and not lenient:
        what = "places or groups" if survey.grouping.digest else "images"
        raise RszooError(
            f"The class {scenes.class_names[few[0]]!r} of {scenes.name} has fewer than two different {what}, "
            "so it cannot be split. Add images, or remove the class."
        )
    listed = np.lexsort((groups, labels))
    taken = split_groups(labels, groups, ratio, by_samples=True)
    for label in np.setdiff1d(labels, labels[taken]) if lenient else ():
        taken |= groups == groups[labels == label][0]  # a class in one place is learned, and not tested
    taken = taken[listed]
    return order[listed][taken], order[listed][~taken]


def _firsts(groups: np.ndarray) -> np.ndarray:
    """For each member, the position of its group's first."""
    _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[which]
