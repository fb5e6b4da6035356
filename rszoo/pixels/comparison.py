"""The experiments of the BPN-EDBD paper, on one split of the user's labels."""

import dataclasses
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery.bands import band_key, find_bands
from rszoo.imagery.grid import Grid
from rszoo.imagery.opening import open_raster
from rszoo.outputs.run_folders import PAGE
from rszoo.pixels.analysis import band_covariance, rank_triples, spectral_bands
from rszoo.pixels.classifying import classify_block
from rszoo.pixels.methods import METHODS, create_classifier
from rszoo.pixels.methods.base import PixelClassifier
from rszoo.pixels.samples import MAX_PIXELS, Samples, claimed_for, sample_stack
from rszoo.pixels.training import TEST_RATIO, describe, fit_and_score, split
from rszoo.progress import note
from rszoo.reports.pixels import write_comparison
from rszoo.threads import cores

PAPER_PIXELS = 2000  # the paper's network updates once a sample, so its time grows quickly with them
_MAP_SIDE = 400
_TIMED_SIDES = (256, 512, 1024, 1448)


@dataclasses.dataclass(frozen=True)
class _Trial:
    method: str
    preset: str
    bands: tuple[str, ...]


def compare(
    stack: str | Path,
    labels: str | Path,
    *,
    field: str | None = None,
    layer: str | None = None,
    bands: Sequence[str] | None = None,
    test_ratio: float = TEST_RATIO,
    max_pixels: int = MAX_PIXELS,
    seed: int = 0,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Every method on the spectral bands, and BPN-EDBD in the cases A, B and C, in one report.

    Case A is `bands`, by default the three with the best optimum index factor. B adds the stack's band named
    ``dem``, and C also ``ndvi``. The report goes to `out`, by default a new folder under ``runs``.
    """
    samples = sample_stack(stack, labels, field, layer, None, max_pixels, seed)
    training, testing = split(samples, test_ratio, seed)
    if not len(testing.labels):
        raise RszooError(f"A comparison needs test data: more {samples.unit}, and a --test-ratio above 0.")
    spectral = tuple(spectral_bands(samples) or samples.band_names)
    cases = _cases(stack, samples, samples.with_bands(bands).band_names if bands else None, spectral)
    with claimed_for(out, "compare", [cases, seed], training, testing, overwrite=overwrite) as folder:
        report, maps, grid = _experiments(stack, training, testing, spectral, cases, seed)
        report["report"], title = str(folder / PAGE), f"Methods compared on {Path(stack).name}"
        write_comparison(folder, title, report, maps, samples.class_names, grid, paper_pixels=PAPER_PIXELS)
    return report


def _experiments(
    stack: str | Path,
    training: Samples,
    testing: Samples,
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
    fitted, rows = _fit_all(trials, training, testing, seed)

    with open_raster(stack) as raster:
        grid, overview = raster.grid, raster.read(shape=raster.grid.preview_shape(_MAP_SIDE)).floats()
    blocks = {trial: overview[find_bands(trial.bands, training.band_names)] for trial in trials}
    shown = methods | {f"bpn-edbd, case {case}": by_case[case, "default"] for case in cases}
    shown[f"paper's network, case {last}"] = by_case[last, "paper-converged"]
    maps = {
        f"{name}\n{rows[trial]['oa']:.1%}": classify_block(fitted[trial].coder(), blocks[trial])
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
        "methods": [rows[trial] for trial in methods.values()],
        "cases": [{"case": case, **rows[trial]} for (case, _), trial in by_case.items()],
        "convergence": losses,
        "timing": {"pixels": [side**2 for side in _TIMED_SIDES], "seconds": timing},
    }
    return report, maps, grid


def _cases(
    stack: str | Path, samples: Samples, first: Sequence[str] | None, spectral: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    if not first and len(spectral) > 3:
        ranked = rank_triples(band_covariance(stack, spectral), spectral, spectral)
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
    trials: Sequence[_Trial], training: Samples, testing: Samples, seed: int
) -> tuple[dict[_Trial, PixelClassifier], dict[_Trial, dict[str, Any]]]:
    order = np.random.default_rng(seed).permutation(len(training.labels))
    one_of_each = order[np.unique(training.labels[order], return_index=True)[1]]
    fewer = training.take(np.union1d(order[:PAPER_PIXELS], one_of_each))
    # The networks take many small steps that hold the interpreter's lock, so threads would not help.
    results = joblib.Parallel(
        min(cores(), len(trials)), return_as="generator", batch_size=1, max_nbytes=None
    )(
        joblib.delayed(_fit)(
            create_classifier(trial.method, trial.preset, seed),
            (training if trial.preset == "default" else fewer).with_bands(trial.bands),
            testing.with_bands(trial.bands),
        )
        for trial in trials
    )
    fitted, rows = {}, {}
    for number, (trial, result) in enumerate(zip(trials, results, strict=True), 1):
        note(f"{number} of {len(trials)}: {trial.method} ({trial.preset}) on {', '.join(trial.bands)}")
        fitted[trial], figures = result
        rows[trial] = {"method": trial.method, "preset": trial.preset, "bands": list(trial.bands), **figures}
    return fitted, rows


def _fit(classifier: PixelClassifier, *samples: Samples) -> tuple[PixelClassifier, dict[str, Any]]:
    """A worker fits a copy, so it has to send that back."""
    return classifier, fit_and_score(classifier, *samples)[1]


def _time(classifier: PixelClassifier, samples: Samples) -> list[float]:
    """Seconds for squares of pixels that are already in memory: the best of two runs."""
    coder, seconds = classifier.coder(), []
    for side in _TIMED_SIDES:
        pixels = samples.features.T.take(np.arange(side**2), axis=1, mode="wrap")
        seconds.append(min(timeit.repeat(lambda: coder(pixels), number=1, repeat=2)))  # noqa: B023
    return seconds
