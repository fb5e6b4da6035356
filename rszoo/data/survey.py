"""One pass over a data set that reads every image, before any long work. It is cached by content."""

import functools
import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rszoo.cache import cache_dir, digest
from rszoo.data.fingerprints import FINGERPRINT, fingerprint, group_copies
from rszoo.data.scenes import SceneSet
from rszoo.errors import RszooError
from rszoo.outputs.files import atomic
from rszoo.progress import progress
from rszoo.threads import threaded

_VERSION = 1  # raise it when decoding or fingerprints change
_SPREAD = 1.25  # between the largest and the smallest scene. Those that differ more have no one size.
_FACTS = np.dtype(
    [
        ("height", "<i4"),
        ("width", "<i4"),
        ("bands", "<i4"),
        ("masked", "?"),
        ("maskable", "?"),
        ("dtype", "S8"),
        ("low", "<f8"),
        ("high", "<f8"),
        ("fingerprint", FINGERPRINT),
    ]
)


@dataclass(frozen=True, eq=False)
class Survey:
    """A set of scenes, and what is known of each image."""

    scenes: SceneSet
    contents: list[str]  # a hash of each file
    facts: np.ndarray  # `_FACTS` for each image; zeros for one that cannot be read
    groups: np.ndarray  # equal for copies of one picture
    problems: list[str]  # a message for each image that cannot be read
    digest: str  # of all images and labels, whatever their names and order

    @property
    def fingerprints(self) -> np.ndarray:
        return np.ascontiguousarray(self.facts["fingerprint"])

    @property
    def readable(self) -> np.ndarray:
        return self.facts["bands"] > 0

    @property
    def side(self) -> int:
        """The usual length of an image's side."""
        return int(np.median(np.maximum(self.facts["height"], self.facts["width"])))

    @functools.cached_property
    def pixel_formats(self) -> list["PixelFormat"]:
        """Each image's bands and type. A last band tagged alpha is data if it looks so in most images."""
        facts = self.facts
        solid = Counter(facts["bands"][~facts["masked"]].tolist())
        return [
            PixelFormat(bands - (maskable and 2 * solid[bands] <= len(facts)), dtype.decode())
            for bands, maskable, dtype in facts[["bands", "maskable", "dtype"]].tolist()
        ]

    def pixel_format(self) -> "PixelFormat":
        """The bands and type that all images share."""
        scenes, examples = self.scenes, {kind: i for i, kind in enumerate(self.pixel_formats) if kind.bands}
        if len(examples) != 1:
            listed = "; ".join(f"{kind}, such as {scenes.names[index]}" for kind, index in examples.items())
            raise RszooError(f"{scenes.name} must hold images of one kind, but has {listed or 'none'}.")
        return next(iter(examples))

    def readable_or_refused(self) -> "Survey":
        if len(self.problems) == 1:
            raise RszooError(self.problems[0])
        if self.problems:
            listed = " ".join(self.problems[:5])
            raise RszooError(f"{len(self.problems)} images cannot be read; `rszoo check` lists all. {listed}")
        return self

    @functools.cached_property
    def scene_metres(self) -> float | None:
        """The side of a scene on the ground, by the set's pixel size or else its images' georeferencing."""
        if self.scenes.pixel_size:
            return self.side * self.scenes.pixel_size
        sides = []
        for index in np.linspace(0, len(self.scenes) - 1, 16, dtype=int).tolist():
            if not (grid := self.scenes.imagery(index).place()) or not (pixel := grid.pixel_metres):
                return None
            sides.append(max(pixel[0] * grid.height, pixel[1] * grid.width))
        return round(float(np.median(sides)), 2) if max(sides) <= _SPREAD * min(sides) else None


class PixelFormat(NamedTuple):
    bands: int
    dtype: str

    def __str__(self) -> str:
        return f"{self.bands}-band {self.dtype}"


def survey_scenes(scenes: SceneSet) -> Survey:
    def content(index: int) -> str:
        turn = "" if scenes.orientations is None else f"#{scenes.orientations[index]}"
        try:
            return hashlib.sha256(scenes.read(index)).hexdigest()[:24] + turn
        except (RszooError, OSError):
            return ""  # `_inspect` meets the same error, and names it

    contents = list(threaded(content, range(len(scenes))))
    labelled = sorted(zip(contents, (scenes.class_names[label] for label in scenes.labels), strict=True))
    path = cache_dir("surveys") / f"{digest(_VERSION, _FACTS, contents)}.npz"
    if path.exists():
        with np.load(path) as stored:
            return Survey(scenes, contents, stored["facts"], stored["groups"], [], digest(labelled))
    facts, problems = _inspect(scenes)
    groups = -1 - np.arange(len(scenes))
    if (readable := facts["bands"] > 0).any():
        groups[readable] = group_copies(facts["fingerprint"][readable])
    if not problems:  # a failure may pass, as when a network disk was away
        with atomic(path) as partial:
            np.savez(partial, facts=facts, groups=groups)
    return Survey(scenes, contents, facts, groups, problems, digest(labelled))


def _inspect(scenes: SceneSet) -> tuple[np.ndarray, list[str]]:
    def inspect(index: int) -> tuple | str:
        try:
            picture = scenes.imagery(index)
        except RszooError as error:
            return str(error)
        except OSError as error:
            return f"{scenes.names[index]} cannot be read: {error.strerror}."
        stored, masked = picture.pixels, picture.masked
        pixels = picture.visible() if masked else stored
        return (
            *stored.shape,
            masked,
            picture.maskable,
            stored.dtype.name,
            pixels.min(),
            pixels.max(),
            fingerprint(pixels),
        )

    facts, problems = np.zeros(len(scenes), _FACTS), []
    with progress(f"Reading {scenes.name}", len(scenes)) as advance:
        for index, found in enumerate(threaded(inspect, range(len(scenes)))):
            if isinstance(found, str):
                problems.append(found)
            else:
                facts[index] = found
            advance(1)
    return facts, problems
