"""Each class as a Gaussian, and how far apart two of them are."""

import math
from typing import NamedTuple

import numpy as np

# In units of a band's variance over all classes. Real classes lie far above it, float32 noise far below.
_SMALLEST_VARIANCE = 1e-6


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


def fit_gaussians(pixels: np.ndarray, labels: np.ndarray) -> list[Gaussian]:
    """One for each label, from standardised (bands, pixels). A near-singular covariance gets a ridge."""
    gaussians = []
    for label in np.unique(labels):
        own = pixels[:, labels == label].astype(float)
        mean = own.mean(1)
        centred = own - mean[:, None]
        covariance = centred @ centred.T / max(own.shape[1] - 1, 1)
        if np.linalg.eigvalsh(covariance)[0] < _SMALLEST_VARIANCE:
            covariance += _SMALLEST_VARIANCE * np.eye(len(mean))
        gaussians.append(Gaussian(mean, covariance))
    return gaussians


def log_determinant(covariance: np.ndarray) -> float:
    return float(np.linalg.slogdet(covariance)[1])


def bhattacharyya(a: Gaussian, b: Gaussian) -> float:
    gap, pooled = a.mean - b.mean, (a.covariance + b.covariance) / 2
    shape = log_determinant(pooled) - (log_determinant(a.covariance) + log_determinant(b.covariance)) / 2
    return float(gap @ np.linalg.solve(pooled, gap) / 8 + shape / 2)


def jeffries_matusita(a: Gaussian, b: Gaussian) -> float:
    """From 0 for equal classes to 2 for classes that never overlap."""
    return 2 * (1 - math.exp(-bhattacharyya(a, b)))


def divergence(a: Gaussian, b: Gaussian) -> float:
    gap, a_inverse, b_inverse = a.mean - b.mean, np.linalg.inv(a.covariance), np.linalg.inv(b.covariance)
    shape = np.trace((a.covariance - b.covariance) @ (b_inverse - a_inverse))
    return float(shape + gap @ (a_inverse + b_inverse) @ gap) / 2


def transformed_divergence(a: Gaussian, b: Gaussian) -> float:
    """On the same scale as Jeffries-Matusita."""
    return 2 * (1 - math.exp(-divergence(a, b) / 8))
