"""The experiments of the BPN-EDBD paper, on several splits of the user's labels."""

import dataclasses
import itertools
import time
import timeit
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import joblib
import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery.bands import band_key, find_bands
from rszoo.imagery.grid import Grid
from rszoo.imagery.sources import ImagerySource
from rszoo.metrics import significance
from rszoo.metrics.confusion import grouped_score
from rszoo.outputs.run_folders import PAGE
from rszoo.pixels.analysis import band_covariance, rank_triples, spectral_bands
from rszoo.pixels.classifying import classify_block
from rszoo.pixels.methods import METHODS, create_classifier
from rszoo.pixels.methods.base import PixelClassifier
from rszoo.pixels.methods.paper import PaperPerceptron
from rszoo.pixels.samples import MAX_PIXELS, Samples, claimed_for, sample_stack
from rszoo.pixels.training import TEST_RATIO, describe, score, split
from rszoo.progress import note, progress
from rszoo.reports.pixels import write_comparison
from rszoo.threads import cores

PAPER_PIXELS = 2000  # the paper's network updates once a sample, so its time grows quickly with them
REPEATS = 5
_MAP_SIDE = 400
_TIMED_SIDES = (256, 512, 1024, 1448)


@dataclasses.dataclass(frozen=True)
class _Trial:
    method: str
    preset: str
    bands: tuple[str, ...]


@dataclasses.dataclass
class _Score:
    """Of one trial on one split. The first four are what `metrics.significance` takes."""

    split: str
    score: float
    train_images: int
    test_images: int
    figures: dict[str, Any]
    predicted: np.ndarray


_Split = tuple[Samples, Samples]


def compare(
    stack: str | Path,
    labels: str | Path,
    *,
    field: str | None = None,
    layer: str | None = None,
    bands: Sequence[str] | None = None,
    test_ratio: float = TEST_RATIO,
    max_pixels: int = MAX_PIXELS,
    repeats: int = REPEATS,
    seed: int = 0,
    nodata: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Every method on the spectral bands, and BPN-EDBD in the cases A, B and C, in one report.

    Case A is `bands`, by default the three with the best optimum index factor. B adds the stack's band named
    ``dem``, and C also ``ndvi``. The report goes to `out`, by default a new folder under ``runs``.
    Accuracies are those of `repeats` splits together. The maps and curves are those of the first.
    """
    source = ImagerySource(stack)
    samples = sample_stack(source, labels, field, layer, None, max_pixels, seed, nodata)
    if repeats < 1:
        raise RszooError(f"--repeats must be 1 or more, not {repeats}.")
    splits = [split(samples, test_ratio, seed + number) for number in range(repeats)]
    if not len(splits[0][1].labels):
        raise RszooError(f"A comparison needs test data: more {samples.unit}, and a --test-ratio above 0.")
    spectral = tuple(spectral_bands(samples) or samples.band_names)
    cases = _cases(source, samples, samples.with_bands(bands).band_names if bands else None, spectral)
    with claimed_for(out, "compare", [cases, seed, repeats], *splits[0], overwrite=overwrite) as folder:
        report, maps, grid = _experiments(source, splits, spectral, cases, seed)
        report["report"], title = str(folder / PAGE), f"Methods compared on {source.short_name}"
        write_comparison(folder, title, report, maps, samples.class_names, grid, paper_pixels=PAPER_PIXELS)
    return report


def _experiments(
    source: ImagerySource,
    splits: list[_Split],
    spectral: tuple,
    cases: dict[str, tuple],
    seed: int,
) -> tuple[dict[str, Any], dict[str, np.ndarray], Grid]:
    methods = {method: _Trial(method, "default", spectral) for method in METHODS}
    by_case = {
        (case, preset): _Trial("bpn-edbd", preset, cases[case])
        for preset in METHODS["bpn-edbd"]
        for case in cases
    }
    last = list(cases)[-1]
    plain_paper = _Trial("bpn", "paper-converged", cases[last])
    trials = list(dict.fromkeys([*methods.values(), *by_case.values(), plain_paper]))
    (training, testing), (fitted, scores) = splits[0], _fit_all(trials, splits, seed)
    with source.open(nodata=training.nodata) as raster:
        grid, overview = raster.grid, raster.read(shape=raster.grid.preview_shape(_MAP_SIDE)).floats()
    blocks = {trial: overview[find_bands(trial.bands, training.band_names)] for trial in trials}
    shown = methods | {f"bpn-edbd, case {case}": by_case[case, "default"] for case in cases}
    shown[f"paper's network, case {last}"] = by_case[last, "paper-converged"]
    maps = {
        f"{name}\n{scores[trial][0].score:.1%}": classify_block(fitted[trial].coder(), blocks[trial])
        for name, trial in shown.items()
    }
    timing = {
        f"Case {case}": _time(fitted[by_case[case, "default"]], training.with_bands(cases[case]))
        for case in cases
    }
    convergence = {
        "Default network": (methods["bpn-edbd"], methods["bpn"]),
        f"The paper's network, case {last}": (by_case[last, "paper-converged"], plain_paper),
    }
    losses = {
        title: {trial.method: [row["loss"] for row in fitted[trial].history_] for trial in pair}
        for title, pair in convergence.items()
    }
    report = {
        "trained_on": describe(training),
        "tested_on": describe(testing),
        "held_apart": training.unit,
        "splits": len(splits),
        "methods": _rows(list(methods.values()), scores, splits),
        "cases": [
            {"case": case, **row}
            for (case, _), row in zip(by_case, _rows(list(by_case.values()), scores, splits), strict=True)
        ],
        "convergence": losses,
        "timing": {"pixels": [side**2 for side in _TIMED_SIDES], "seconds": timing},
    }
    return report, maps, grid


def _cases(
    source: ImagerySource, samples: Samples, first: Sequence[str] | None, spectral: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    if not first and len(spectral) > 3:
        ranked = rank_triples(band_covariance(source, spectral, samples.nodata), spectral, spectral)
        first = ranked[0]["bands"] if ranked else None
    bands = tuple(first or spectral)
    cases, present = {"A": bands}, {band_key(name): name for name in samples.band_names}
    for case, extra in (("B", "dem"), ("C", "ndvi")):
        if extra in present:
            cases[case] = bands = tuple(dict.fromkeys([*bands, present[extra]]))
        else:
            note(
                f"Case {case} is skipped: the stack has no {extra} band (see 'rszoo pixels stack --{extra}')."
            )
    return cases


def _fit_all(
    trials: Sequence[_Trial], splits: Sequence[_Split], seed: int
) -> tuple[dict[_Trial, PixelClassifier], dict[_Trial, list[_Score]]]:
    """Each trial's classifier on the first split, and its score on each."""

    def fewer(training: Samples) -> Samples:
        order = np.random.default_rng(seed).permutation(len(training.labels))
        one_of_each = order[np.unique(training.labels[order], return_index=True)[1]]
        return training.take(np.union1d(order[:PAPER_PIXELS], one_of_each))

    batches: dict[tuple, list[tuple[int, _Trial]]] = {}
    for number, trial in itertools.product(range(len(splits)), trials):
        key = (number, trial) if trial.preset == "default" else (trial.method, trial.bands)
        batches.setdefault(key, []).append((number, trial))
    longest_first = sorted(batches.values(), key=lambda batch: batch[0][1].preset == "default")

    def job(number: int, trial: _Trial) -> tuple[PixelClassifier, Samples, Samples]:
        training, testing = (part.with_bands(trial.bands) for part in splits[number])
        classifier = create_classifier(trial.method, trial.preset, seed)
        return classifier, training if trial.preset == "default" else fewer(training), testing

    # The networks take many small steps that hold the interpreter's lock, so threads would not help.
    results = joblib.Parallel(
        min(cores(), len(batches)), return_as="generator", batch_size=1, max_nbytes=None
    )(joblib.delayed(_fit)(list(itertools.starmap(job, batch))) for batch in longest_first)
    fitted: dict[_Trial, PixelClassifier] = {}
    scores: dict[_Trial, list[_Score]] = {trial: [] for trial in trials}
    with progress("Training", len(splits) * len(trials), "classifiers") as advance:
        for (number, trial), (classifier, figures, predicted) in zip(
            itertools.chain(*longest_first), itertools.chain.from_iterable(results), strict=True
        ):
            sizes = (len(np.unique(part.groups)) for part in splits[number])
            scores[trial].append(
                _Score(str(number), figures["oa"], next(sizes), next(sizes), figures, predicted)
            )
            fitted.setdefault(trial, classifier)
            advance(1)
    return fitted, scores


def _fit(
    jobs: Sequence[tuple[Any, Samples, Samples]],
) -> list[tuple[PixelClassifier, dict[str, Any], np.ndarray]]:
    """One classifier, or several of the paper's networks. A worker fits copies, so it sends those back."""
    (first, training, _), start = jobs[0], time.perf_counter()
    if isinstance(first, PaperPerceptron):
        first.fit_together([(network, own.features, own.labels) for network, own, _ in jobs])
    else:
        first.fit(training.features, training.labels, training.groups)
    seconds = (time.perf_counter() - start) / len(jobs)
    return [
        (classifier, score(classifier, training, testing, seconds)[1], classifier.predict(testing.features))
        for classifier, training, testing in jobs
    ]


def _rows(
    trials: Sequence[_Trial], scores: dict[_Trial, list[_Score]], splits: Sequence[_Split]
) -> list[dict[str, Any]]:
    """The figures of all splits together, in which a polygon that is tested twice is still one group."""
    tested = [testing for _, testing in splits]
    labels, groups = (
        np.concatenate([getattr(part, name) for part in tested]) for name in ("labels", "groups")
    )
    rows: list[dict[str, Any]] = []
    for trial in trials:
        own = scores[trial]
        predicted = np.concatenate([each.predicted for each in own])
        rows.append(
            {"method": trial.method, "preset": trial.preset, "bands": list(trial.bands)}
            | own[0].figures
            | grouped_score(tested[0].class_names, labels, predicted, groups)[1]
            | {name: fmean(each.figures[name] for each in own) for name in ("train_oa", "seconds")}
            | {"oa_by_split": [each.score for each in own]}
        )
    best = max(range(len(rows)), key=lambda index: rows[index]["oa"])
    for index, (trial, row) in enumerate(zip(trials, rows, strict=True)):
        gap = significance.compare(scores[trial], scores[trials[best]])
        row["gap_to_best"] = "best" if index == best else gap["verdict"]
    return rows


def _time(classifier: PixelClassifier, samples: Samples) -> list[float]:
    """Seconds for squares of pixels that are already in memory: the best of two runs."""
    coder, seconds = classifier.coder(), []
    for side in _TIMED_SIDES:
        pixels = samples.features.T.take(np.arange(side**2), axis=1, mode="wrap")
        seconds.append(min(timeit.repeat(lambda: coder(pixels), number=1, repeat=2)))  # noqa: B023
    return seconds
