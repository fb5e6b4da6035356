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
        if self.orientations is None:
            return imagery
        mirrored, quarters = divmod(int(self.orientations[index]), 4)
        pixels = np.rot90(imagery.pixels[:, ::-1] if mirrored else imagery.pixels, quarters)
        return replace(imagery, pixels=np.ascontiguousarray(pixels))

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    def labels_among(self, class_names: Sequence[str], indices: np.ndarray) -> np.ndarray:
        """The labels of those images as positions in a model's `class_names`, matched by name."""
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
