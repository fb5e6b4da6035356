"""Splitting samples by polygon or block, because neighbouring pixels are near copies of each other."""

import numpy as np


def hold_out(labels: np.ndarray, groups: np.ndarray, ratio: float, seed: int) -> np.ndarray:
    """Which samples to set aside: about `ratio` of each class's groups, whole, and never a class's last."""
    classes = np.unique(labels, return_inverse=True)[1]
    groups = np.unique(groups, return_inverse=True)[1]
    held = np.zeros(groups.max() + 1, bool)
    assigned = held.copy()
    members = [np.unique(groups[classes == index]) for index in range(classes.max() + 1)]
    random = np.random.default_rng(seed)
    # A block can hold several classes. The rarest chooses first, so that it too lands on both sides.
    for own in sorted(members, key=len):
        free = random.permutation(own[~assigned[own]])
        wanted = min(max(round(ratio * len(own)), 1), len(own) - 1) if ratio else 0
        held[free[: max(wanted - held[own].sum(), 0)]] = True
        assigned[own] = True
    for own in members:
        if held[own].all():
            held[own[0]] = False
    return held[groups]
