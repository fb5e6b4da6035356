"""Accuracy and class areas from a sample that is stratified by map class (Olofsson et al. 2014)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rszoo.errors import RszooError, first_few
from rszoo.metrics.confusion import Confusion, defined

Z = 1.96  # as rounded in the paper, whose intervals these then equal


def area_adjusted(confusion: Confusion, mapped: ArrayLike, unclassified: float = 0.0) -> dict[str, Any]:
    """Estimates with standard errors, given the area that the map gives each class, in any unit.

    The area left `unclassified` is one more stratum, in which every sample is an error.
    """
    classes = len(confusion.class_names)
    counts = np.vstack([confusion.counts.T, confusion.unclassified])  # (strata, reference classes)
    areas = np.append(np.asarray(mapped, float), unclassified)
    samples = counts.sum(1, keepdims=True)
    names = np.array([*confusion.class_names, "unclassified"])
    if len(thin := names[(areas > 0) & (samples[:, 0] < 2)]):
        raise RszooError(
            f"A stratified estimate needs two samples in each mapped class. Too few in: {first_few(thin)}."
        )
    weights = (areas / areas.sum())[:, None]
    shares = counts / np.maximum(samples, 1)
    share_variance = shares * (1 - shares) / np.maximum(samples - 1, 1)
    cells, cell_variance = weights * shares, weights**2 * share_variance
    truth, truth_variance = cells.sum(0), cell_variance.sum(0)
    own_variance = cell_variance.diagonal()
    with np.errstate(invalid="ignore", divide="ignore"):
        producers = cells.diagonal() / truth
        spread = (1 - producers) ** 2 * own_variance + producers**2 * (truth_variance - own_variance)
        producers_error = np.sqrt(spread) / truth
    sampled = np.where(samples[:classes, 0] > 0, 1, np.nan)
    columns = {
        "mapped_area": areas,
        "area": areas.sum() * truth,
        "area_margin": Z * areas.sum() * np.sqrt(truth_variance),
        "users_accuracy": shares.diagonal() * sampled,
        "users_margin": Z * np.sqrt(share_variance.diagonal()) * sampled,
        "producers_accuracy": producers,
        "producers_margin": Z * producers_error,
    }
    oa_error = float(np.sqrt(own_variance.sum()))
    return {
        "oa": float(cells.trace()),
        "oa_standard_error": oa_error,
        "oa_margin": Z * oa_error,
        "per_class": [
            {"name": name, **{key: defined(column[index]) for key, column in columns.items()}}
            for index, name in enumerate(confusion.class_names)
        ],
    }
