"""Scores for scenes that have any number of labels."""

import numpy as np


def average_precision(present: np.ndarray, scores: np.ndarray) -> float | None:
    """The mean precision at each new positive, with ties taken together. None if there is no positive."""
    if not present.any():
        return None
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits = present[order].cumsum()[ends]
    return float((np.diff(hits, prepend=0) * hits / (ends + 1)).sum() / hits[-1])


def f1_score(present: np.ndarray, chosen: np.ndarray) -> float | None:
    total = int(present.sum() + chosen.sum())
    return 2 * int((present & chosen).sum()) / total if total else None
