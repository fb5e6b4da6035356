"""The one splitter. Samples of one group, such as a polygon's pixels or an image's copies, stay together."""

from collections.abc import Callable

import numpy as np


def split_groups(
    labels: np.ndarray,
    groups: np.ndarray,
    share: float,
    shuffle: Callable[[np.ndarray], np.ndarray] = np.asarray,
    by_samples: bool = False,
) -> np.ndarray:
    """Which samples to take: whole groups, about `share` of each class, and never a class's last.

    Args:
        shuffle: Orders the groups of a class, of which the first are taken. By default, by their numbers.
        by_samples: Count a class's samples, and not its groups.
    """
    classes, groups = (np.unique(each, return_inverse=True)[1] for each in (labels, groups))
    taken, assigned = np.zeros((2, groups.max() + 1), bool)
    members = [np.unique(groups[classes == index], return_counts=True) for index in range(classes.max() + 1)]
    # A group can hold several classes. The rarest chooses first, so that it too lands on both sides.
    for own, samples in sorted(members, key=lambda each: len(each[0])) if share else ():
        sizes = samples if by_samples else np.ones_like(samples)
        free, total = shuffle(own[~assigned[own]]), sizes.sum()
        counts = sizes[taken[own]].sum() + np.append(0, sizes[own.searchsorted(free)].cumsum())
        misses = np.abs(counts - (share * total if by_samples else round(share * total)))
        taken[free[: np.argmin(misses + total * (counts == 0) + 3 * total * (counts == total))]] = True
        assigned[own] = True
    for own, _ in members:
        if taken[own].all():
            taken[own[0]] = False
    return taken[groups]
