"""Training a pixel method, and testing it on samples that it has not seen."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.errors import RszooError, first_few
from rszoo.imagery import footprints
from rszoo.imagery.addresses import as_address, as_path
from rszoo.imagery.sources import ImagerySource
from rszoo.labels.names import positions
from rszoo.labels.splits import split_groups
from rszoo.metrics.confusion import Confusion, grouped_score
from rszoo.pixels.methods import create_classifier
from rszoo.pixels.methods.base import PixelClassifier
from rszoo.pixels.model import PixelModel
from rszoo.pixels.pixel_table import read_pixel_table, with_same_columns
from rszoo.pixels.samples import MAX_PIXELS, Samples, claimed_for, sample_stack
from rszoo.progress import note
from rszoo.reports.pixels import write_accuracy

TEST_RATIO = 0.3


def train(
    source: str | Path,
    out: str | Path,
    *,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    features: Sequence[str] | None = None,
    groups: str | None = None,
    test: str | Path | None = None,
    method: str = "bpn-edbd",
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    bands: Sequence[str] | None = None,
    test_ratio: float = TEST_RATIO,
    max_pixels: int = MAX_PIXELS,
    seed: int = 0,
    nodata: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train on a stack with `labels`, or on a table, and write the model and its report to `out`.

    The accuracy is that on `test`, of the same kind as the training labels, or else on a `test_ratio` of the
    polygons, blocks or rows, which are held out. With a ratio of 0, ``oa`` and ``kappa`` are None.
    A table's `features` and `groups` name its columns of measurements, and the one that groups its rows.
    """
    if labels is not None and (features or groups):
        raise RszooError("--features and --groups are for a table. A stack's bands are chosen with --bands.")
    settings = {"seed": seed, **(settings or {})}
    for name in settings.keys() & {"method", "preset"}:
        raise RszooError(f"The {name} is not a setting. Give it with --{name}.")
    classifier = create_classifier(method, preset, **settings)

    imagery = None if labels is None else ImagerySource(source)

    def read(path: str | Path) -> Samples:
        if imagery is None:
            return read_pixel_table(path, field, features, groups, nodata)
        return sample_stack(imagery, path, field, layer, bands, max_pixels, seed, nodata)

    training = read(labels or source)
    if bands and labels is None:
        training = training.with_bands(bands)
    training, testing = split(training, 0 if test else test_ratio, seed)
    if test:
        testing = _unseen(with_same_columns(read(test), training, test), training, test)
    place = None
    if training.grid and training.cells is not None:
        place = footprints.pack(training.grid, training.cells)
    with claimed_for(
        out, "train", [method, preset, classifier.get_params()], training, testing, overwrite=overwrite
    ) as folder:
        start = time.perf_counter()
        classifier.fit(training.features, training.labels, training.groups)
        confusion, report = score(classifier, training, testing, time.perf_counter() - start)
        names = training.class_names, training.band_names, training.band_units
        PixelModel(classifier, method, preset, *names, place, labels is not None, training.class_codes).save(
            folder
        )
        report |= {
            "model": str(folder),
            "method": method,
            "preset": preset,
            "settings": classifier.get_params(),
            "bands": training.band_names,
            "trained_on": describe(training),
            "held_apart": "the test labels" if test else training.unit,
            "tested_on": describe(testing) if confusion else None,
        }
        write_accuracy(
            folder, f"{method} on {as_path(as_address(source)).name}", report, confusion, classifier.history_
        )
    return report


def split(samples: Samples, test_ratio: float, seed: int) -> tuple[Samples, Samples]:
    """The training part and the test part."""
    if not 0 <= test_ratio < 1 or seed < 0:
        raise RszooError("--test-ratio must be from 0 to under 1, and --seed 0 or more.")
    if len(samples.class_names) < 2:
        raise RszooError(f"The only class is {samples.class_names[0]!r}. A classifier needs two or more.")
    held = split_groups(samples.labels, samples.groups, test_ratio, np.random.default_rng(seed).permutation)
    untested = [name for label, name in enumerate(samples.class_names) if label not in samples.labels[held]]
    if test_ratio and untested:
        note(f"Not tested, having too few {samples.unit} to hold one out: class {first_few(untested)}.")
    return samples.take(~held), samples.take(held)


def _unseen(testing: Samples, training: Samples, path: str | Path) -> Samples:
    """`testing` with the training part's class numbers, less the groups that touch a training pixel."""
    labels = positions(testing.class_names, training.class_names, path)[testing.labels]
    testing = dataclasses.replace(testing, labels=labels, class_names=training.class_names)
    if testing.cells is not None and training.cells is not None:
        seen = np.isin(testing.groups, testing.groups[np.isin(testing.cells, training.cells)])
    else:
        known = {row.tobytes() for row in training.features}
        # Two pixels can be equal by chance, so equal rows are a leak only if all of them are.
        seen = np.full(len(labels), all(row.tobytes() in known for row in testing.features))
    if seen.all():
        raise RszooError(f"All of {path} is training data, so it cannot test the model. Leave out --test.")
    if seen.any():
        note(f"{seen.sum():,} test pixels are left out: their {testing.unit} overlap the training data.")
    return testing.take(~seen)


def score(
    classifier: PixelClassifier, training: Samples, testing: Samples, seconds: float
) -> tuple[Confusion | None, dict[str, Any]]:
    """`seconds` is how long it took to fit."""
    facts = {
        "seconds": seconds,
        "epochs": len(classifier.history_) or None,
        "train_oa": classifier.score(training.features, training.labels),
    }
    if not len(testing.labels):
        return None, {"oa": None, "kappa": None, **facts}
    predicted = classifier.predict(testing.features)
    confusion, figures = grouped_score(training.class_names, testing.labels, predicted, testing.groups)
    return confusion, {**figures, **facts}


def describe(samples: Samples) -> str:
    if samples.grid is None:
        return f"{len(samples.labels):,} rows"
    return f"{len(samples.labels):,} pixels in {len(np.unique(samples.groups)):,} {samples.unit}"
