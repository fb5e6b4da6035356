"""Dividing a data set into training, validation and test parts, with copies kept on one side."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from rszoo.data.fingerprints import has_copy_in, unpack
from rszoo.data.scenes import SceneSet
from rszoo.data.survey import Survey
from rszoo.errors import RszooError, first_few
from rszoo.files import digest

DEFAULT_RATIO = 0.8


def _nothing() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Split:
    """Indices into a `SceneSet`."""

    train: np.ndarray
    test: np.ndarray
    val: np.ndarray = field(default_factory=_nothing)  # watched during training; nothing is chosen on it
    left_out: np.ndarray = field(default_factory=_nothing)  # test images that the weights have seen

    def name(self, survey: Survey) -> str:
        """Equal for splits that train and test on the same images."""
        return digest([sorted(survey.contents[i] for i in part) for part in (self.train, self.test)])

    def leaving_out(self, seen: np.ndarray) -> "Split":
        """Without the validation and test images for which `seen` is true."""
        if seen[self.test].all():
            raise RszooError(
                f"The weights were trained on all {len(self.test)} test images, or on copies of them, "
                "so there is nothing to score them on. Use other images."
            )
        left_out = np.concatenate([self.left_out, self.test[seen[self.test]]])
        return Split(self.train, self.test[~seen[self.test]], self.val[~seen[self.val]], left_out)

    def unseen_by(self, trained_on: str, survey: Survey) -> "Split":
        """Without the validation and test images that are among a model's packed fingerprints."""
        return self.leaving_out(has_copy_in(survey.prints, unpack(trained_on)))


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
    scenes: SceneSet, survey: Survey, ratio: float | None, seed: int, val_ratio: float = 0.0
) -> Split:
    """The data set's own split if `ratio` is None, else a stratified random one of all its images.

    Args:
        val_ratio: The share of the training part to hold out for validation.
    """
    if scenes.empty_classes:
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
        split = split.leaving_out(np.isin(survey.groups, survey.groups[split.train]))
    else:
        split = Split(*_divide(scenes, survey, np.arange(len(scenes)), ratio, f"test {seed}"))
    if val_ratio:
        train, val = _divide(scenes, survey, split.train, 1 - val_ratio, f"val {seed}")
        split = replace(split, train=train, val=val)
    if absent := sorted(set(range(len(scenes.class_names))) - set(scenes.labels[split.train].tolist())):
        names = first_few(repr(scenes.class_names[label]) for label in absent)
        raise RszooError(f"The class {names} of {scenes.name} has no images in the training part.")
    return split


def _divide(
    scenes: SceneSet, survey: Survey, indices: np.ndarray, ratio: float, salt: str
) -> tuple[np.ndarray, np.ndarray]:
    """Order by a hash of the pixels, so that neither file names nor library versions change the result."""
    exact, turns = survey.prints["exact"].tolist(), scenes.turns

    def rank(index: int) -> bytes:
        return hashlib.sha256(
            f"{salt} {exact[index]} {'' if turns is None else turns[index]}".encode()
        ).digest()

    groups: dict[int, list[int]] = {}
    for index in sorted(indices.tolist(), key=rank):
        # A set in every orientation is split as if its images were unrelated: that is the leak on show.
        groups.setdefault(int(survey.groups[index]) if turns is None else index, []).append(index)
    by_class: list[list[list[int]]] = [[] for _ in scenes.class_names]
    for group in groups.values():
        by_class[scenes.labels[group[0]]].append(group)

    first: list[int] = []
    second: list[int] = []
    for name, members in zip(scenes.class_names, by_class, strict=True):
        if len(members) < 2:
            raise RszooError(
                f"The class {name!r} of {scenes.name} has fewer than two different images, so it cannot be "
                "split. Add images, or remove the class."
            )
        ends = np.cumsum([len(group) for group in members])
        cut = 1 + int(np.abs(ends[:-1] - ratio * ends[-1]).argmin())
        first += [index for group in members[:cut] for index in group]
        second += [index for group in members[cut:] for index in group]
    return np.array(first), np.array(second)
