"""Labelled pixels, drawn from a stack."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.errors import RszooError, first_few, unknown
from rszoo.pixels.class_names import distinct, positions
from rszoo.progress import note
from rszoo.raster.grid import Grid
from rszoo.raster.reading import Reader, band_names, data_bands, open_raster

MAX_PIXELS = 50_000
_CLASS_FLOOR = 200  # thinning leaves a class this many pixels, if it has them


@dataclasses.dataclass(frozen=True)
class Samples:
    features: np.ndarray  # (samples, bands)
    labels: np.ndarray  # positions in `class_names`
    groups: np.ndarray  # samples of one group are not independent
    class_names: list[str]
    band_names: list[str]
    unit: str = "rows"  # what a group is
    band_units: list[str] | None = None
    grid: Grid | None = None
    cells: np.ndarray | None = None  # flat positions in `grid`

    def take(self, rows: np.ndarray) -> "Samples":
        cells = None if self.cells is None else self.cells[rows]
        return dataclasses.replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            groups=self.groups[rows],
            cells=cells,
        )

    def with_bands(self, names: Sequence[str]) -> "Samples":
        columns = find_bands(names, self.band_names)
        return dataclasses.replace(
            self,
            features=self.features[:, columns],
            band_names=[self.band_names[column] for column in columns],
            band_units=self.band_units and [self.band_units[column] for column in columns],
        )

    def counts(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "pixels": int(own.sum()), "groups": len(np.unique(self.groups[own]))}
            for name, own in ((name, self.labels == label) for label, name in enumerate(self.class_names))
        ]


def find_bands(wanted: Sequence[str], offered: Sequence[str]) -> list[int]:
    """Where each of `wanted` stands among `offered`, whatever its case."""
    keys = [name.casefold() for name in offered]
    for name in wanted:
        if name.casefold() not in keys:
            raise unknown("band", name, offered)
        if keys.count(name.casefold()) > 1:
            raise RszooError(f"More than one band is named {name!r}. Give each its own name.")
    return [keys.index(name.casefold()) for name in wanted]


def sample_stack(
    stack: str | Path,
    labels: str | Path,
    field: str | None = None,
    layer: str | None = None,
    bands: Sequence[str] | None = None,
    max_pixels: int = MAX_PIXELS,
    seed: int = 0,
) -> Samples:
    """The labelled pixels that have data, thinned at random to about `max_pixels`, in bounded memory."""
    from rszoo.pixels.labels import open_labels  # its libraries are slow to load, and a table needs none

    if max_pixels < 1 or seed < 0:
        raise RszooError("--max-pixels must be 1 or more, and --seed 0 or more.")
    random, found = np.random.default_rng(seed), 0
    with open_raster(stack) as dataset:
        grid, names = Grid.of(dataset), band_names(dataset)
        columns = find_bands(bands or names, names)
        reader = Reader(dataset, np.take(data_bands(dataset), columns).tolist())
        units = [dataset.units[band - 1] or "" for band in reader.bands]
        source = open_labels(labels, grid, field, layer)
        parts: list[list[np.ndarray]] = []
        for patch in source:
            features = reader.read(patch.window).reshape(len(columns), -1)[:, patch.where].T
            valid = np.isfinite(features).all(1)
            found += int(valid.sum())
            lots = random.random(len(valid))
            parts.append(
                [array[valid] for array in (lots, patch.codes, features, patch.groups, patch.cells(grid))]
            )
            if sum(len(part[0]) for part in parts[1:]) > max_pixels:
                parts = [_thinned(parts, max_pixels)]
    _, codes, features, groups, cells = _thinned(parts, max_pixels)
    if not found:
        raise RszooError(f"Every pixel that {labels} labels is nodata in {stack}: fill, cloud or shadow.")
    if len(codes) < found:
        note(f"Using a random {len(codes):,} of {found:,} labelled pixels (see --max-pixels).")
    present, which = np.unique(codes, return_inverse=True)
    if lost := [name for code, name in source.names.items() if code not in present]:
        note(f"Left out, having no pixel with data in the stack: class {first_few(lost)}.")
    spelled = [source.names[code] for code in present.tolist()]
    classes = distinct(spelled)
    chosen = [names[column] for column in columns]
    return Samples(
        features, positions(spelled, classes)[which], groups, classes, chosen, source.unit, units, grid, cells
    )


def _thinned(parts: list[list[np.ndarray]], limit: int) -> list[np.ndarray]:
    """The samples that drew the lowest lots, overall and in each class. Arrays start with lots and codes."""
    arrays = [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
    lots, codes = arrays[:2]
    if len(lots) <= limit:
        return arrays
    keep = lots < np.partition(lots, limit)[limit]
    for code in np.unique(codes):
        own = np.flatnonzero(codes == code)
        keep[own[np.argpartition(lots[own], min(_CLASS_FLOOR, len(own) - 1))[:_CLASS_FLOOR]]] = True
    return [array[keep] for array in arrays]
