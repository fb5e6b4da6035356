"""Parallelepiped, minimum distance and maximum likelihood, as ENVI defines them."""

import dataclasses
import math
from types import ModuleType
from typing import Any

import numpy as np

from rszoo.pixels.gaussians import fit_gaussians, log_determinant
from rszoo.pixels.methods.base import Arrays, PixelClassifier, with_ones


@dataclasses.dataclass
class Parallelepiped(PixelClassifier):
    """The first class whose box, mean ± `deviations` standard deviations, holds the pixel; else none."""

    deviations: float = 3.0

    def _learn(self, pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Arrays:
        self._require_positive("deviations")
        gaussians = fit_gaussians(pixels, labels)
        means = np.array([mean for mean, _ in gaussians])[..., None]
        reach = self.deviations * np.sqrt([covariance.diagonal() for _, covariance in gaussians])[..., None]
        return {"low": (means - reach).astype("f4"), "high": (means + reach).astype("f4")}

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        inside = ((pixels >= arrays["low"]) & (pixels <= arrays["high"])).all(1)
        return xp.where(inside, 0.0, -math.inf)

    def _odds(self, xp: ModuleType, arrays: Arrays, scores: Any) -> Any:
        return scores == 0


@dataclasses.dataclass
class MinDistance(PixelClassifier):
    """The class with the nearest mean, in the bands' own units: a band of large values outweighs the rest."""

    def _learn(self, pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Arrays:
        means = np.array([mean for mean, _ in fit_gaussians(pixels, labels)])
        weighted = means / self.arrays_["scale"].T.astype(float) ** 2  # undoes the standardisation
        # Of −|x − mean|² / 2, the term in x alone is the same for every class.
        planes = np.column_stack([weighted, -(weighted * means).sum(1) / 2]).astype("f4")
        variance = (((pixels - means[labels].T) / self.arrays_["scale"]) ** 2).mean()
        return {"planes": planes, "variance": np.array([max(variance, 1e-12)], "f4")}

    def restore(self, arrays: Arrays, classes: int) -> None:
        """Early folders lack the variance within classes. That of all pixels is its upper bound."""
        super().restore({"variance": (arrays["scale"] ** -2).mean(0)} | arrays, classes)

    def _odds(self, xp: ModuleType, arrays: Arrays, scores: Any) -> Any:
        """Of round Gaussians that have one variance."""
        return super()._odds(xp, arrays, scores / arrays["variance"])

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        return arrays["planes"] @ with_ones(xp, pixels)


@dataclasses.dataclass
class MaxLikelihood(PixelClassifier):
    """A Gaussian for each class, with equal priors."""

    def _learn(self, pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Arrays:
        whitening, offsets = [], []
        for mean, covariance in fit_gaussians(pixels, labels):
            root = np.linalg.inv(np.linalg.cholesky(covariance))
            whitening.append(np.column_stack([root, -root @ mean]))
            offsets.append([-log_determinant(covariance)])
        return {"whitening": np.concatenate(whitening, dtype="f4"), "offsets": np.array(offsets, "f4")}

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        # One product whitens the pixels for every class. Expanding the quadratic would cancel in float32.
        white = arrays["whitening"] @ with_ones(xp, pixels)
        white *= white
        return arrays["offsets"] - white.reshape(len(arrays["offsets"]), *pixels.shape).sum(1)

    def _odds(self, xp: ModuleType, arrays: Arrays, scores: Any) -> Any:
        return super()._odds(xp, arrays, scores * 0.5)

    def _chunk(self) -> int:
        return max((1 << 18) // len(self.arrays_["whitening"]), 256)
