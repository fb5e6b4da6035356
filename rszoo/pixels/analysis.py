"""Which bands carry the most information, and which classes can be told apart."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery.bands import is_reflective
from rszoo.imagery.sources import ImagerySource
from rszoo.metrics.confusion import defined
from rszoo.outputs.run_folders import PAGE
from rszoo.pixels.gaussians import fit_gaussians, jeffries_matusita, transformed_divergence
from rszoo.pixels.samples import MAX_PIXELS, Samples, claimed_for, sample_stack
from rszoo.progress import note
from rszoo.reports.pixels import write_analysis

SEPARABLE = 1.9  # the least separability that the paper accepts
_RANKED = 20


def analyze(
    stack: str | Path,
    labels: str | Path,
    *,
    field: str | None = None,
    layer: str | None = None,
    bands: Sequence[str] | None = None,
    max_pixels: int = MAX_PIXELS,
    nodata: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Band correlations and their ranking over the whole stack, and the separability of the classes.

    The report and the plot of signatures go to `out`, by default a new folder under ``runs``.
    """
    source = ImagerySource(stack)
    samples = sample_stack(source, labels, field, layer, bands, max_pixels, nodata=nodata)
    covariance = band_covariance(source, samples.band_names, samples.nodata)
    classes = samples.counts()
    for label, row in enumerate(classes):
        own = samples.features[samples.labels == label]
        row.update(mean=own.mean(0, dtype=float).tolist(), std=own.std(0, dtype=float).tolist())
        if len(own) <= own.shape[1]:
            note(
                f"Class {row['name']} has too few pixels for a covariance, so its separability is overstated."
            )
    report = {
        "bands": samples.band_names,
        "correlations": [[defined(value) for value in row] for row in _correlations(covariance)],
        "oif": rank_triples(covariance, samples.band_names, spectral_bands(samples))[:_RANKED],
        "classes": classes,
        "separability": separability(samples),
    }
    with claimed_for(out, "analyze", covariance.tolist(), samples, overwrite=overwrite) as folder:
        report["report"], title = str(folder / PAGE), f"Bands and classes of {source.short_name}"
        write_analysis(folder, title, report, samples.band_units or [], spectral_bands(samples), samples.unit)
    return report


def spectral_bands(samples: Samples) -> list[str]:
    """The reflective bands. The others have units of their own, so their spreads do not compare."""
    return list(filter(is_reflective, samples.band_names))


def band_covariance(source: ImagerySource, names: Sequence[str], nodata: float | None = None) -> np.ndarray:
    """The sample covariance of every pixel that has data, in one pass."""
    count, sums, products, origin = 0, np.zeros(len(names)), np.zeros((len(names), len(names))), None
    with source.open(nodata=nodata) as whole:
        raster = whole.with_bands(names)
        for window in raster.windows():
            pixels = raster.read(window).floats().reshape(len(names), -1)
            pixels = pixels.compress(np.isfinite(pixels).all(0), axis=1).astype(float)
            if pixels.size:
                origin = pixels[:, :1].copy() if origin is None else origin  # so that the sums do not cancel
                pixels -= origin
                count, sums, products = (
                    count + pixels.shape[1],
                    sums + pixels.sum(1),
                    products + pixels @ pixels.T,
                )
    if count < 2:
        raise RszooError(f"{source.name} has fewer than two pixels with data.")
    return (products - np.outer(sums, sums) / count) / (count - 1)


def _correlations(covariance: np.ndarray) -> np.ndarray:
    spreads = np.sqrt(covariance.diagonal())
    with np.errstate(invalid="ignore"):  # a constant band has none
        return covariance / np.outer(spreads, spreads)


def rank_triples(covariance: np.ndarray, names: Sequence[str], among: Sequence[str]) -> list[dict[str, Any]]:
    """Every three of the bands `among`, by falling optimum index factor: much spread, little correlation."""
    varied = [index for index, name in enumerate(names) if name in among and covariance[index, index] > 0]
    triples = np.array(list(itertools.combinations(varied, 3)), int).reshape(-1, 3)
    overlap = abs(_correlations(covariance))[triples, np.roll(triples, 1, axis=1)].sum(1)
    factors = np.sqrt(covariance.diagonal())[triples].sum(1) / np.maximum(overlap, 1e-12)
    order = np.argsort(-factors, kind="stable")
    return [{"bands": [names[band] for band in triples[row]], "oif": float(factors[row])} for row in order]


def separability(samples: Samples) -> list[dict[str, Any]]:
    """Each pair of classes, the least separable first."""
    features = samples.features.astype(float)
    spread = np.where(np.ptp(features, axis=0) > 0, features.std(0), 1)
    gaussians = fit_gaussians(((features - features.mean(0)) / spread).T, samples.labels)
    pairs: list[dict[str, Any]] = []
    for (a_name, a), (b_name, b) in itertools.combinations(
        zip(samples.class_names, gaussians, strict=True), 2
    ):
        figures = {
            "jeffries_matusita": jeffries_matusita(a, b),
            "transformed_divergence": transformed_divergence(a, b),
        }
        pairs.append({"classes": [a_name, b_name], **figures, "flagged": min(figures.values()) < SEPARABLE})
    return sorted(pairs, key=lambda pair: pair["jeffries_matusita"])
