"""Which scenes belong together, and must stay on one side of a split."""

import functools
import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rszoo.cache import digest
from rszoo.data.crops import crop_positions
from rszoo.data.scenes import SceneSet
from rszoo.errors import RszooError
from rszoo.imagery.places import corners, known, overlapping_pairs, overlaps_any, reprojected
from rszoo.labels.groups import block_links, joined, links_of, too_large

_METRES_A_DEGREE = 111_195
_CHAIN = 0.1  # of the chips
_PICTURES_APART = 10**8  # pixels, so that the crops of all pictures fit one plane


@dataclass(frozen=True, eq=False)
class Grouping:
    scenes: SceneSet
    copies: np.ndarray  # equal for copies of one picture
    # Outlines, (images, 4, 2): in degrees, in the coordinates of files without a CRS, and in the pixels of a
    # picture that several images were cut from.
    footprints: np.ndarray
    unreferenced: np.ndarray
    crops: np.ndarray

    @property
    def _planes(self) -> tuple[np.ndarray, ...]:
        return self.footprints, self.unreferenced, self.crops

    @functools.cached_property
    def _unbreakable(self) -> np.ndarray:
        """Copies, named groups and the user's blocks."""
        links = []
        if self.scenes.groups is not None:
            named = np.flatnonzero(self.scenes.groups != "")
            links.append(links_of(self.scenes.groups[named], named))
        if self.scenes.block:
            links.append(links_of(self._blocks(self.scenes.block)))
        return joined(self.copies, links)

    def _blocks(self, metres: float) -> np.ndarray:
        if len(lacking := np.flatnonzero(~known(self.footprints))):
            raise RszooError(
                f"--block needs georeferenced images, and {self.scenes.names[lacking[0]]} has no place."
            )
        longitude, latitude = self.footprints.mean(1).T * _METRES_A_DEGREE / metres
        rows = np.floor(latitude)
        return np.column_stack(
            [rows, np.floor(longitude * np.cos(np.radians((rows + 0.5) * metres / _METRES_A_DEGREE)))]
        )

    def _overlaps(self, outlines: np.ndarray) -> Iterator[np.ndarray]:
        """Equal outlines are linked first, or a thousand dates of one place would make a million pairs."""
        if len(placed := np.flatnonzero(known(outlines))):
            yield (same := links_of(outlines[placed].reshape(-1, 8), placed))
            firsts = np.unique(same[1])
            for pairs in overlapping_pairs(outlines[firsts], outlines[firsts], outlines is self.footprints):
                yield firsts[pairs]

    @functools.cached_property
    def by_overlap(self) -> list[np.ndarray]:
        """The groups that each kind of outline makes, with the copies."""
        return [joined(self.copies, self._overlaps(outlines)) for outlines in self._planes]

    @functools.cached_property
    def _whole(self) -> np.ndarray:
        return joined(self._unbreakable, map(links_of, self.by_overlap))

    @functools.cached_property
    def _cut(self) -> np.ndarray:
        """The images of the groups that overlap makes too large to split."""
        labels, placed = self.scenes.labels, np.any([known(outlines) for outlines in self._planes], 0)
        grown = np.bincount(self._whole)[self._whole] > np.bincount(self._unbreakable)[self._unbreakable]
        # A raster's chips chain its polygons or blocks together, until one chain decides the whole score.
        chained = bool(self.scenes.label_unit) & (
            np.bincount(self._whole)[self._whole] > _CHAIN * len(labels)
        )
        return (too_large(self._whole, labels) | chained) & placed & grown

    @functools.cached_property
    def groups(self) -> np.ndarray:
        """What a random split divides. Where overlap joins too much, blocks, which `near` keeps apart."""
        kept, rest = np.flatnonzero(~self._cut), self._cut.copy()
        links = [links_of(self._whole[kept], kept)]
        for outlines in () if self.scenes.block or self.scenes.label_unit == "blocks" else self._planes:
            members = np.flatnonzero(rest & known(outlines))
            links += block_links(self._centres(outlines), np.ptp(outlines, axis=1), self._whole, members)
            rest[members] = False
        return joined(self._unbreakable, links)

    def _centres(self, outlines: np.ndarray) -> np.ndarray:
        """That of each one's group, or a group on the edge of two blocks would join them."""
        centres, groups = outlines.mean(1), self._unbreakable
        counts = np.bincount(groups, known(outlines)).clip(min=1)
        return np.column_stack(
            [(np.bincount(groups, np.nan_to_num(axis)) / counts)[groups] for axis in centres.T]
        )

    def near(self, chosen: np.ndarray) -> np.ndarray:
        """For each image, whether it is among `chosen`, or shares a group, ground or pixels with one."""
        found = np.isin(self._unbreakable, self._unbreakable[chosen])
        for outlines in self._planes:
            found |= overlaps_any(outlines, outlines[chosen], outlines is self.footprints)
        return found

    def overlapping(self, image: int, others: np.ndarray) -> np.ndarray:
        """For each of `others`, whether it is a copy of `image`, or shares ground or pixels with it."""
        found = self.copies[others] == self.copies[image]
        for outlines in self._planes:
            found |= overlaps_any(outlines[others], outlines[[image]], outlines is self.footprints)
        return found

    def beyond_copies(self, groups: np.ndarray) -> int:
        """How many of `groups` join images that are not copies of each other."""
        return int((np.bincount(np.unique(np.stack([groups, self.copies]), axis=1)[0]) > 1).sum())

    @functools.cached_property
    def digest(self) -> str | None:
        """Changes with the groups, whatever the images' order. None if there are none but copies."""
        if not self.beyond_copies(self._whole):
            return None
        pairs = np.unique(np.stack([self.groups, self.scenes.labels]), axis=1, return_counts=True)
        return digest(self.held_apart, sorted(zip(pairs[0][1].tolist(), pairs[1].tolist(), strict=True)))

    @functools.cached_property
    def held_apart(self) -> str:
        """What a split keeps on one side, as a phrase."""
        scenes, placed = self.scenes, known(self.footprints).any() or known(self.unreferenced).any()
        kinds = {
            scenes.label_unit or "copies": True,
            "crops that share pixels": self.beyond_copies(self.by_overlap[2]),
            "overlapping footprints": placed,
            f"the groups of {scenes.group_column!r}": scenes.group_column,
            f"blocks of {scenes.block or math.nan:g} m": scenes.block,
            "blocks, where overlap joined too much": self._cut.any()
            and not (scenes.block or scenes.label_unit == "blocks"),
        }
        listed = [kind for kind, present in kinds.items() if present]
        return (
            ", ".join(listed) if len(listed) > 1 else "copies only, since the images have no places or groups"
        )


def place_of(grid: Any) -> tuple[str, np.ndarray | None]:
    """The CRS of an image's `Grid`, and its outline there."""
    if grid is None or (not grid.crs and grid.transform.is_identity):
        return "", None
    on_earth = grid.crs and (grid.crs.is_projected or grid.crs.is_geographic)
    return sys.intern(grid.crs.to_wkt()) if on_earth else "", corners(grid)


def find_outlines(
    places: Sequence[tuple[str, Any]], anchors: Sequence[np.ndarray], sizes: np.ndarray
) -> np.ndarray:
    """The footprints, unreferenced outlines and crops of `Grouping`, as one array."""
    outlines, members = np.full((3, len(places), 4, 2), np.nan), defaultdict(list)
    for index, (crs, outline) in enumerate(places):
        if outline is not None:
            members[crs].append(index)
    for crs, indices in members.items():
        own = np.array([places[index][1] for index in indices])
        # A script that gives every chip one transform says nothing of where they lie.
        if 2 * np.unique(own[:, 0], axis=0, return_counts=True)[1].max() <= len(places):
            outlines[0 if crs else 1, indices] = reprojected(own, crs, "EPSG:4326") if crs else own
    positions = crop_positions(anchors, sizes)
    if len(cut := np.flatnonzero(positions[:, 0] >= 0)):
        picture, top, left = positions[cut].T
        origins = np.column_stack([left + picture * _PICTURES_APART, top])
        square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        outlines[2, cut] = origins[:, None] + 0.25 + square * (sizes[cut, ::-1][:, None] - 0.5)
    return outlines
