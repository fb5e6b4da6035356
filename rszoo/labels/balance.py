"""Evening out classes of very different sizes."""

import numpy as np

_EVEN = 2  # the largest class over the smallest, up to which they are left as they are
_MOST = 50  # times that a rare class's sample may count for a common one's


def sample_weights(labels: np.ndarray) -> np.ndarray | None:
    """Weights of up to 1 that give each class the same total. None for even classes, or several labels."""
    if labels.ndim > 1:
        return None
    _, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if counts.max() <= _EVEN * counts.min():
        return None
    counts = counts.clip(min=counts.max() / _MOST)
    return (counts.min() / counts)[which]
