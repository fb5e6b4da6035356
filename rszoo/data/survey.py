"""One pass over a data set that reads every image, before any long work. It is cached by content."""

import functools
import hashlib
import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rszoo.cache import cache_dir, digest, remember
from rszoo.data.crops import ANCHOR, find_anchors
from rszoo.data.fingerprints import FINGERPRINT, fingerprint, group_copies
from rszoo.data.grouping import Grouping, find_outlines, place_of
from rszoo.data.scenes import SceneSet
from rszoo.errors import RszooError, first_few
from rszoo.imagery.files import sidecars
from rszoo.imagery.fill import has_black_corner, stray_mark, stray_mark_error
from rszoo.imagery.image import Imagery
from rszoo.imagery.pictures import read_file
from rszoo.progress import progress
from rszoo.threads import threaded

_VERSION = 3  # raise it when decoding or fingerprints change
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
        ("fill", "<f8"),  # an undeclared mark of missing data, or 0
        ("collar", "?"),  # whether a corner is black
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
    outlines: np.ndarray  # the three kinds that `Grouping` takes
    problems: list[str]  # a message for each image that cannot be read
    digest: str  # of all images and labels, whatever their names and order

    @property
    def fingerprints(self) -> np.ndarray:
        return np.ascontiguousarray(self.facts["fingerprint"])

    @functools.cached_property
    def grouping(self) -> Grouping:
        return Grouping(self.scenes, self.groups, *self.outlines)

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
        turn += "" if scenes.band_names is None else f" as {scenes.band_names}"
        turn += "" if scenes.nodata is None else f" without {scenes.nodata}"
        try:
            if isinstance(stored := scenes.read(index), Imagery):
                stored = np.array(getattr(stored.place(), "transform", 0)).tobytes() + stored.pixels.tobytes()
            if isinstance(stored, Path):
                stored = b"".join(map(read_file, [stored, *map(Path, sidecars(stored))]))
            return hashlib.sha256(stored).hexdigest()[:24] + turn
        except (RszooError, OSError):
            return ""  # `_inspect` meets the same error, and names it

    contents = list(threaded(content, range(len(scenes))))
    labelled = sorted(zip(contents, map(scenes.label_text, range(len(scenes))), strict=True))
    path = cache_dir("surveys") / f"{digest(_VERSION, _FACTS, contents)}.npz"
    if path.exists():
        with np.load(path) as stored:
            return Survey(
                scenes, contents, stored["facts"], stored["groups"], stored["outlines"], [], digest(labelled)
            )
    facts, outlines, problems = _inspect(scenes)
    groups = -1 - np.arange(len(scenes))
    if (readable := facts["bands"] > 0).any() and not scenes.label_unit:  # a chip's place tells it apart
        groups[readable] = group_copies(facts["fingerprint"][readable])
    if not problems:  # a failure may pass, as when a network disk was away
        np.savez_compressed(file := io.BytesIO(), facts=facts, groups=groups, outlines=outlines)
        remember(path, file.getvalue())
    return Survey(scenes, contents, facts, groups, outlines, problems, digest(labelled))


def _inspect(scenes: SceneSet) -> tuple[np.ndarray, np.ndarray, list[str]]:
    def inspect(index: int) -> tuple | str:
        try:
            picture = scenes.imagery(index)
        except RszooError as error:
            return str(error)
        except OSError as error:
            return f"{scenes.names[index]} cannot be read: {error.strerror}."
        if picture.empty_bands:
            bands = first_few(band + 1 for band in picture.empty_bands)
            return f"{scenes.names[index]} has no data in band {bands}: all of it is nodata or NaN."
        stored, masked = picture.pixels, picture.masked
        if scenes.nodata is None and (mark := stray_mark(stored)) is not None:
            return str(stray_mark_error(scenes.names[index], mark))
        pixels = picture.visible() if masked else stored
        # A set in every orientation is split as if its images were unrelated.
        grid = picture.place() if scenes.orientations is None else None
        anchors = find_anchors(
            stored if scenes.orientations is None and not scenes.label_unit else stored[:1, :1]
        )
        return (
            place_of(grid),
            anchors,
            (
                *stored.shape,
                masked,
                picture.maskable,
                stored.dtype.name,
                pixels.min(),
                pixels.max(),
                picture.fill or 0,
                has_black_corner(pixels),
                fingerprint(pixels),
            ),
        )

    facts, problems = np.zeros(len(scenes), _FACTS), []
    places, anchors = [place_of(None)] * len(scenes), [np.empty(0, ANCHOR)] * len(scenes)
    with progress(f"Reading {scenes.name}", len(scenes)) as advance:
        for index, found in enumerate(threaded(inspect, range(len(scenes)))):
            if isinstance(found, str):
                problems.append(found)
            else:
                places[index], anchors[index], facts[index] = found
            advance(1)
    sizes = np.column_stack([facts["height"], facts["width"]])
    return facts, find_outlines(places, anchors, sizes), problems
