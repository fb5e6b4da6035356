"""A set of labelled images, wherever they are stored."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rszoo.errors import RszooError, first_few
from rszoo.imagery.image import Imagery
from rszoo.imagery.pictures import read_scene
from rszoo.labels.names import class_numbers, distinct, find_classes, in_order, positions
from rszoo.progress import note

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ORIENTATIONS = 8  # four rotations, each with its mirror image


@dataclass(frozen=True, eq=False)
class SceneSet:
    name: str
    class_names: tuple[str, ...]
    labels: np.ndarray  # an index into `class_names` for each image
    names: Sequence[str]  # each image's path or row
    parts: np.ndarray  # "train", "val" or "test" where the set has its own split, else ""
    read: Callable[[int], bytes | Path | Imagery]
    empty_classes: tuple[str, ...] = ()
    synthetic: bool = False
    orientations: np.ndarray | None = None  # each image's orientation; only `in_every_orientation` sets it
    pixel_size: float | None = None  # in metres, where the catalogue or the user states it
    groups: np.ndarray | None = None  # each image's named group, or ""
    group_column: str = ""
    label_column: str = ""
    # For several labels an image, (images, classes). `labels` is then each one's rarest, to stratify by.
    present: np.ndarray | None = None
    band_names: tuple[str, ...] | None = None  # for files that have none
    label_unit: str = ""  # for chips of a raster, what their groups are: polygons, points or blocks
    class_codes: Sequence[int] | None = None  # in a label raster
    white: float | None = None  # the reflectance that 255 stands for, where the catalogue states it
    nodata: float | None = None  # a mark of missing data that the files do not declare
    block: float | None = None  # the side in metres of the squares that a split keeps whole

    def __len__(self) -> int:
        return len(self.labels)

    def imagery(self, index: int) -> Imagery:
        if not isinstance(imagery := self.read(index), Imagery):
            imagery = read_scene(imagery, self.names[index], self.nodata)
        if self.band_names:
            if len(self.band_names) != (count := imagery.pixels.shape[2]):
                raise RszooError(
                    f"{self.names[index]} has {count} bands, but {len(self.band_names)} are named."
                )
            imagery = replace(imagery, band_names=self.band_names)
        if self.orientations is None:
            return imagery
        mirrored, quarters = divmod(int(self.orientations[index]), 4)
        pixels = np.rot90(imagery.pixels[:, ::-1] if mirrored else imagery.pixels, quarters)
        return replace(imagery, pixels=np.ascontiguousarray(pixels))

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    @property
    def multi_label(self) -> bool:
        return self.present is not None

    @property
    def targets(self) -> np.ndarray:
        """What a model learns, in the form that its task takes."""
        return self.labels if self.present is None else self.present

    def has(self, label: int) -> np.ndarray:
        return self.labels == label if self.present is None else self.present[:, label]

    def label_text(self, index: int) -> str:
        own = [self.labels[index]] if self.present is None else np.flatnonzero(self.present[index])
        return ";".join(self.class_names[label] for label in own)

    def labels_among(self, class_names: Sequence[str], indices: np.ndarray) -> np.ndarray:
        """The labels of those images as positions in a model's `class_names`, matched by name."""
        if self.present is not None:
            table = np.zeros((len(indices), len(class_names)), bool)
            for label in np.flatnonzero(self.present[indices].any(0)):
                table[:, positions([self.class_names[label]], class_names, self.name)[0]] |= self.present[
                    indices, label
                ]
            return table
        present, labels = np.unique(self.labels[indices], return_inverse=True)
        return positions([self.class_names[label] for label in present], class_names, self.name)[labels]

    def part(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.parts == name)

    def in_every_orientation(self) -> "SceneSet":
        """Eight times the images. Splitting this set leaks, which is its only purpose."""
        return replace(
            self,
            labels=self.labels.repeat(ORIENTATIONS),
            names=[f"{name}#{turn}" for name in self.names for turn in range(ORIENTATIONS)],
            parts=np.full(len(self) * ORIENTATIONS, ""),
            groups=None,
            present=None if self.present is None else self.present.repeat(ORIENTATIONS, 0),
            read=lambda index: self.read(index // ORIENTATIONS),
            orientations=np.tile(np.arange(ORIENTATIONS), len(self)),
        )


def collect(
    name: str,
    names: Sequence[str],
    classes: Sequence[str],
    parts: Sequence[str],
    read: Callable[[int], bytes | Path | Imagery],
    declared: Iterable[str] = (),
) -> SceneSet:
    """Build a set from each image's class name. Spellings of one class are merged; training's is kept.

    Args:
        declared: Classes that should have images, such as the names of folders.
    """
    if not names:
        raise RszooError(f"{name} holds no labelled images.")
    pairs = sorted(set(zip(parts, classes, strict=True)), key=lambda pair: (pair[0] != "train", pair))
    known = sorted(distinct(spelling for _, spelling in pairs))
    known = in_order(known) if class_numbers(known) else known
    found = find_classes([*(spelling for _, spelling in pairs), *(declared := set(declared))], known)
    if merged := [f"{text!r} as {known[index]!r}" for text, index in found.items() if text != known[index]]:
        note(f"{name}: taking {first_few(merged)}.")
    labels, empty = (
        np.array([found[spelling] for spelling in classes]),
        tuple(sorted(declared - found.keys())),
    )
    return SceneSet(name, tuple(known), labels, names, np.array(parts), read, empty)


def collect_labels(
    name: str,
    names: Sequence[str],
    labels: Sequence[Sequence[str]],
    parts: Sequence[str],
    read: Callable[[int], bytes | Path],
) -> SceneSet:
    """`collect`, for any number of labels an image."""
    flat = [label for own in labels for label in own]
    if not (known := in_order(flat)):
        raise RszooError(f"{name} holds no labelled images.")
    present = np.zeros((len(names), len(known)), bool)
    present[np.arange(len(names)).repeat(list(map(len, labels))), positions(flat, known)] = True
    rarest = np.where(present, present.sum(0), len(names) + 1).argmin(1)
    return SceneSet(name, tuple(known), rarest, names, np.array(parts), read, present=present)
