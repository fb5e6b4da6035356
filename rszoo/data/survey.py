"""One pass over a data set that reads every image, before any long work. It is cached by content."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rszoo.data.fingerprints import FINGERPRINT, fingerprint, group_copies
from rszoo.data.scenes import SceneSet
from rszoo.data.threads import threaded
from rszoo.errors import RszooError
from rszoo.files import atomic, cache_dir, digest
from rszoo.progress import progress

_VERSION = 1  # raise it when decoding or fingerprints change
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
        ("print", FINGERPRINT),
    ]
)


@dataclass(frozen=True, eq=False)
class Survey:
    contents: list[str]  # a hash of each file
    facts: np.ndarray  # `_FACTS` for each image; zeros for one that cannot be read
    groups: np.ndarray  # equal for copies of one picture
    problems: list[str]  # a message for each image that cannot be read
    fingerprint: str  # of all images and labels, whatever their names and order

    @property
    def prints(self) -> np.ndarray:
        return np.ascontiguousarray(self.facts["print"])

    @property
    def readable(self) -> np.ndarray:
        return self.facts["bands"] > 0

    @property
    def side(self) -> int:
        """The usual length of an image's side."""
        return int(np.median(np.maximum(self.facts["height"], self.facts["width"])))

    def kinds(self) -> list["Kind"]:
        """Each image's bands and type. A last band tagged alpha is data if it looks so in most images."""
        facts = self.facts
        solid = Counter(facts["bands"][~facts["masked"]].tolist())
        return [
            Kind(bands - (maskable and 2 * solid[bands] <= len(facts)), dtype.decode())
            for bands, maskable, dtype in facts[["bands", "maskable", "dtype"]].tolist()
        ]

    def kind(self, scenes: SceneSet) -> "Kind":
        """The bands and type that all images share."""
        examples = {kind: index for index, kind in enumerate(self.kinds()) if kind.bands}
        if len(examples) != 1:
            listed = "; ".join(f"{kind}, such as {scenes.names[index]}" for kind, index in examples.items())
            raise RszooError(f"{scenes.name} must hold images of one kind, but has {listed or 'none'}.")
        return next(iter(examples))

    def require_readable(self) -> None:
        if len(self.problems) == 1:
            raise RszooError(self.problems[0])
        if self.problems:
            listed = " ".join(self.problems[:5])
            raise RszooError(f"{len(self.problems)} images cannot be read; `rszoo check` lists all. {listed}")


class Kind(NamedTuple):
    bands: int
    dtype: str

    def __str__(self) -> str:
        return f"{self.bands}-band {self.dtype}"


def survey(scenes: SceneSet) -> Survey:
    def content(index: int) -> str:
        turn = "" if scenes.turns is None else f"#{scenes.turns[index]}"
        try:
            return hashlib.sha256(scenes.read(index)).hexdigest()[:24] + turn
        except (RszooError, OSError):
            return ""  # `_inspect` meets the same error, and names it

    contents = list(threaded(content, range(len(scenes))))
    labelled = sorted(zip(contents, (scenes.class_names[label] for label in scenes.labels), strict=True))
    path = cache_dir("surveys") / f"{digest(_VERSION, _FACTS, contents)}.npz"
    if path.exists():
        with np.load(path) as stored:
            return Survey(contents, stored["facts"], stored["groups"], [], digest(labelled))
    facts, problems = _inspect(scenes)
    groups = -1 - np.arange(len(scenes))
    if (readable := facts["bands"] > 0).any():
        groups[readable] = group_copies(facts["print"][readable])
    if not problems:  # a failure may pass, as when a network disk was away
        with atomic(path) as partial:
            np.savez(partial, facts=facts, groups=groups)
    return Survey(contents, facts, groups, problems, digest(labelled))


def _inspect(scenes: SceneSet) -> tuple[np.ndarray, list[str]]:
    def inspect(index: int) -> tuple | str:
        try:
            picture = scenes.picture(index)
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
