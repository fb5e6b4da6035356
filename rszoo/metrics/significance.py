"""Whether the difference between two records' accuracies is more than noise."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, variance
from typing import Any, Protocol

from scipy.special import stdtr

LEVEL = 0.05
FEWEST = 3  # with two splits the critical t is 12.7, and nearly every difference would pass for noise


class Score(Protocol):
    """What is needed of a record's run."""

    split: str
    train_images: int
    test_images: int

    @property
    def score(self) -> float: ...


def _by_split(runs: Sequence[Score]) -> dict[str, list[Score]]:
    splits = defaultdict(list)
    for run in runs:
        splits[run.split].append(run)
    return splits


def _over_splits(differences: Sequence[float], sizes: Score) -> tuple[float, float]:
    """The variance of the mean difference, and its degrees of freedom, after Nadeau and Bengio (2003).

    Random splits of one data set share images, so their results vary less than independent ones would.
    """
    gap, tested = abs(fmean(differences)), max(sizes.test_images, 1)
    # A few differences can be equal by luck. But two models that are `gap` apart disagree on at least
    # that share of the test images, and drawing those images alone gives this much variance.
    least = gap * (1 - gap) / tested
    overlap = tested / max(sizes.train_images, 1)
    return max(variance(differences), least) * (1 / len(differences) + overlap), len(differences) - 1


def _over_seeds(*sides: Sequence[Score]) -> tuple[float, float]:
    """The same for repeats on one split, which vary with the seed but never redraw the test images."""
    total = weighted = 0.0
    for runs in sides:
        oas = [run.score for run in runs]
        of_seeds = variance(oas) / len(oas)
        total += of_seeds + fmean(oas) * (1 - fmean(oas)) / max(runs[0].test_images, 1)
        weighted += of_seeds**2 / (len(oas) - 1)
    return total, total**2 / weighted if weighted else math.inf  # Welch and Satterthwaite


def compare(runs: Sequence[Score], others: Sequence[Score]) -> dict[str, Any]:
    """The score of `runs` less that of `others` on the splits that both have, with a two-sided t test.

    The verdict is ``clear``, ``noise`` or ``too few``. With no split in common there is no difference.
    """
    ours, theirs = _by_split(runs), _by_split(others)
    pairs = [(ours[split], theirs[split]) for split in ours if split in theirs]
    differences = [fmean(run.score for run in a) - fmean(run.score for run in b) for a, b in pairs]
    result = {"shared_splits": len(pairs), "difference": fmean(differences) if pairs else None}
    if len(pairs) >= FEWEST:
        spread, freedom = _over_splits(differences, pairs[0][0][0])
    elif len(pairs) == 1 and min(map(len, pairs[0])) >= FEWEST:
        spread, freedom = _over_seeds(*pairs[0])
    else:
        return result | {"p": None, "verdict": "too few"}
    gap = abs(fmean(differences))
    p = float(2 * stdtr(freedom, -gap / math.sqrt(spread))) if spread else float(gap == 0)
    return result | {"p": p, "verdict": "clear" if p < LEVEL else "noise"}
