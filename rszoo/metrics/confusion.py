"""A confusion matrix with class names, and the accuracies that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rszoo.errors import RszooError

UNCLASSIFIED = -1
Z95 = NormalDist().inv_cdf(0.975)


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """The 95% score interval of a proportion (Wilson 1927), for independent samples."""
    centre = correct + Z95**2 / 2
    half = Z95 * math.sqrt(correct * (total - correct) / total + Z95**2 / 4)
    low, high = (centre - half) / (total + Z95**2), (centre + half) / (total + Z95**2)
    return (0.0 if correct == 0 else low), (1.0 if correct == total else high)


def defined(value: float) -> float | None:
    """A plain float for JSON, with None in place of NaN."""
    return None if math.isnan(value) else float(value)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _class_indices(values: ArrayLike, what: str, lowest: int, classes: int) -> np.ndarray:
    indices = np.asarray(values)
    if indices.size == 0:
        raise RszooError("There are no samples to score.")
    if indices.dtype.kind not in "iu" or indices.min() < lowest or indices.max() >= classes:
        raise RszooError(f"{what} must be integers from {lowest} to {classes - 1}, for {classes} classes.")
    return indices.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Confusion:
    """Counts of samples by their reference class and their predicted class.

    An unclassified sample is an error: it lowers OA, kappa and its class's producer's accuracy, and no
    class's user's accuracy. Arrays hold NaN where a figure is undefined, and `to_json` holds None.
    """

    class_names: Sequence[str]
    counts: np.ndarray  # (classes, classes), indexed [reference, predicted]
    unclassified: np.ndarray  # (classes,), by reference class

    @classmethod
    def from_labels(
        cls, class_names: Sequence[str], reference: ArrayLike, predicted: ArrayLike, weights: Any = None
    ) -> "Confusion":
        """Count two arrays of indices into `class_names`. A prediction may also be `UNCLASSIFIED`."""
        classes = len(class_names)
        rows = _class_indices(reference, "Reference labels", 0, classes)
        columns = _class_indices(predicted, "Predictions", UNCLASSIFIED, classes)
        if rows.shape != columns.shape:
            raise RszooError(f"The labels have shape {rows.shape}, but the predictions {columns.shape}.")
        cells = rows * (classes + 1) + (columns - UNCLASSIFIED)
        table = np.bincount(cells.ravel(), weights, classes * (classes + 1)).astype(int).reshape(classes, -1)
        return cls(tuple(class_names), table[:, 1:], table[:, 0])

    @property
    def reference_totals(self) -> np.ndarray:
        return self.counts.sum(axis=1) + self.unclassified

    @property
    def predicted_totals(self) -> np.ndarray:
        return self.counts.sum(axis=0)

    @property
    def total(self) -> int:
        return int(self.reference_totals.sum())

    @property
    def correct(self) -> int:
        return int(self.counts.trace())

    @property
    def oa(self) -> float:
        return self.correct / self.total

    @property
    def oa_interval(self) -> tuple[float, float]:
        return wilson_interval(self.correct, self.total)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa; None when every sample is in, and is given, one and the same class."""
        chance = float((self.reference_totals / self.total) @ (self.predicted_totals / self.total))
        return (self.oa - chance) / (1 - chance) if chance < 1 else None

    @property
    def producers_accuracy(self) -> np.ndarray:
        """Recall: the share of each reference class that was found."""
        return _ratio(self.counts.diagonal(), self.reference_totals)

    @property
    def users_accuracy(self) -> np.ndarray:
        """Precision: the share of each predicted class that is right."""
        return _ratio(self.counts.diagonal(), self.predicted_totals)

    @property
    def f1(self) -> np.ndarray:
        """Undefined for a class with no reference sample, which has no recall."""
        present = self.reference_totals > 0
        return _ratio(2 * self.counts.diagonal(), (self.reference_totals + self.predicted_totals) * present)

    @property
    def balanced_accuracy(self) -> float:
        """The mean producer's accuracy of the classes that have reference samples."""
        return float(np.nanmean(self.producers_accuracy))

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that have reference samples."""
        return float(np.nanmean(self.f1))

    def confused_pairs(self, limit: int) -> list[tuple[int, int]]:
        """The commonest mistakes as (reference, predicted), the most frequent first."""
        pairs = np.argwhere((self.counts > 0) & ~np.eye(len(self.counts), dtype=bool))
        order = np.argsort(-self.counts[pairs[:, 0], pairs[:, 1]], kind="stable")
        return [(int(reference), int(predicted)) for reference, predicted in pairs[order[:limit]]]

    def per_class(self) -> list[dict[str, Any]]:
        columns = (self.reference_totals, self.predicted_totals, self.producers_accuracy, self.users_accuracy)
        return [
            {
                "name": name,
                "reference": int(reference),
                "predicted": int(predicted),
                "producers_accuracy": defined(producers),
                "users_accuracy": defined(users),
                "omission": defined(1 - producers),
                "commission": defined(1 - users),
                "f1": defined(f1),
            }
            for name, reference, predicted, producers, users, f1 in zip(
                self.class_names, *columns, self.f1, strict=True
            )
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "oa": self.oa,
            "balanced_accuracy": self.balanced_accuracy,
            "kappa": self.kappa,
            "oa_interval": list(self.oa_interval),
            "macro_f1": self.macro_f1,
            "samples": self.total,
            "correct": self.correct,
            "unclassified": int(self.unclassified.sum()),
            "per_class": self.per_class(),
            "confusion": {
                "rows": "reference",
                "columns": "predicted",
                "classes": list(self.class_names),
                "counts": self.counts.tolist(),
                "unclassified": self.unclassified.tolist(),
            },
        }


def grouped_score(
    class_names: Sequence[str],
    reference: np.ndarray,
    predicted: np.ndarray,
    groups: np.ndarray,
    pixels: np.ndarray | int = 1,
) -> tuple[Confusion, dict[str, Any]]:
    """The confusion matrix and its figures. Each entry stands for that many `pixels`; -1 is unclassified."""
    pixels = np.broadcast_to(pixels, reference.shape)
    confusion = Confusion.from_labels(class_names, reference, predicted, pixels)
    groups = np.unique(groups, return_inverse=True)[1]
    totals, hits = np.bincount(groups, pixels), np.bincount(groups, pixels * (reference == predicted))
    # Pixels of one polygon are right or wrong together. The interval is that of as many independent
    # samples as would vary as much as the groups do.
    oa, count = confusion.oa, len(totals)
    variance = ((hits - oa * totals) ** 2).sum() / totals.sum() ** 2 * count / max(count - 1, 1)
    independent = int(np.clip(oa * (1 - oa) / variance, count, totals.sum())) if variance > 1e-18 else count
    low, high = wilson_interval(oa * independent, independent)  # type: ignore[arg-type]
    return confusion, {**confusion.to_json(), "oa_interval": [low, high], "groups": count}
