"""Figures that need the predicted probabilities: ROC curves and calibration.

These are a few lines of NumPy each, where importing scikit-learn would add a second to every run.
"""

from typing import Any, NamedTuple

import numpy as np

BINS = 15


class Roc(NamedTuple):
    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))


def roc_curve(positive: np.ndarray, scores: np.ndarray) -> Roc | None:
    """One point for each distinct score, from (0, 0) to (1, 1); None unless both kinds of sample occur."""
    if positive.all() or not positive.any():
        return None
    order = np.argsort(-scores)
    last_of_tie = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    hits = np.cumsum(positive[order])[last_of_tie]
    false_alarms = last_of_tie + 1 - hits
    return Roc(np.append(0, false_alarms / false_alarms[-1]), np.append(0, hits / hits[-1]))


def calibration(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """How well the top probability matches the share of right answers, in `BINS` bins of equal width."""
    confidence = probabilities.max(axis=1)
    right = probabilities.argmax(axis=1) == labels
    index = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidence)
    counts, confidences, rights = (np.bincount(index, weights, BINS) for weights in (None, confidence, right))
    of_label = probabilities[np.arange(len(labels)), labels]
    squares = np.einsum("ij,ij->i", probabilities, probabilities)
    return {
        "ece": float(np.abs(rights - confidences).sum() / len(labels)),
        "mean_confidence": float(confidence.mean()),
        "log_loss": float(-np.log(of_label.clip(np.finfo(np.float64).eps, 1)).mean()),
        "brier": float((squares - 2 * of_label + 1).mean()),
        "bins": [
            {
                "low": i / BINS,
                "high": (i + 1) / BINS,
                "samples": int(counts[i]),
                "confidence": float(confidences[i] / counts[i]),
                "accuracy": float(rights[i] / counts[i]),
            }
            for i in np.flatnonzero(counts).tolist()
        ],
    }
