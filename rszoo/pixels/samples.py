"""Labelled pixels, drawn from a stack."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.cache import digest
from rszoo.errors import RszooError, first_few
from rszoo.imagery.bands import find_bands
from rszoo.imagery.grid import Grid
from rszoo.imagery.sources import ImagerySource
from rszoo.labels.names import distinct, positions
from rszoo.outputs.run_folders import claimed
from rszoo.progress import note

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
    nodata: float | None = None  # what was taken for it in the stack
    class_codes: list[int] | None = None  # in a label raster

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


@contextlib.contextmanager
def claimed_for(
    out: str | Path | None, command: str, settings: Any, *samples: Samples, overwrite: bool
) -> Iterator[Path]:
    """The folder of a command's run on `samples`. Without `out`, it is named after the run."""
    content = hashlib.sha256()
    for part in samples:
        for array in (part.features, part.labels, part.groups):
            content.update(array.tobytes())
    run = digest(command, settings, content.hexdigest(), [(p.class_names, p.band_names) for p in samples])
    identity = {"command": f"pixels {command}", "run": run}
    with claimed(out or f"runs/{command}-{run[:8]}", identity, overwrite) as claim, claim.writing() as folder:
        yield folder


def sample_stack(
    source: ImagerySource,
    labels: str | Path,
    field: str | None = None,
    layer: str | None = None,
    bands: Sequence[str] | None = None,
    max_pixels: int = MAX_PIXELS,
    seed: int = 0,
    nodata: float | None = None,
) -> Samples:
    """The labelled pixels that have data, thinned at random to about `max_pixels`, in bounded memory."""
    from rszoo.labels.on_grid import open_labels  # its libraries are slow to load, and a table needs none

    if max_pixels < 1 or seed < 0:
        raise RszooError("--max-pixels must be 1 or more, and --seed 0 or more.")
    random, found = np.random.default_rng(seed), 0
    with source.open() as whole:
        raster = whole.with_bands(bands or whole.band_names).with_nodata(nodata)
        grid, names, units = raster.grid, raster.band_names, raster.units
        labelled = open_labels(labels, grid, field, layer)
        parts: list[list[np.ndarray]] = []
        for patch in labelled:
            features = raster.read(patch.window).floats().reshape(len(names), -1)[:, patch.where].T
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
        raise RszooError(
            f"Every pixel that {labelled.path} labels is nodata in {source.name}: fill, cloud or shadow."
        )
    if len(codes) < found:
        note(f"Using a random {len(codes):,} of {found:,} labelled pixels (see --max-pixels).")
    present, which = np.unique(codes, return_inverse=True)
    if lost := [name for code, name in labelled.names.items() if code not in present]:
        note(f"Left out, having no pixel with data in the stack: class {first_few(lost)}.")
    spelled = [labelled.names[code] for code in present.tolist()]
    classes = distinct(spelled)
    return Samples(
        features,
        positions(spelled, classes)[which],
        groups,
        classes,
        names,
        labelled.unit,
        units,
        grid,
        cells,
        raster.nodata,
        labelled.codes_of(classes),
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
