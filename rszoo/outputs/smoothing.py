"""A Gaussian over class probabilities, before the likeliest class is taken.

Probabilities and weights are whole numbers whose sums float32 holds exactly. So the filter can be a matrix
product, which is many times faster than a convolution, and its result depends on no window's size or place.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from rszoo.errors import RszooError

MAX_SIGMA = 1000  # pixels
_LEVELS = 4096
_PIECE = 32  # outputs to a product. More would multiply mostly zeros.


class Gaussian:
    def __init__(self, sigma: float, cell: int = 1) -> None:
        """`sigma` is in pixels, and the probabilities are those of cells of so many pixels."""
        if not 0 <= sigma <= MAX_SIGMA:
            raise RszooError(f"--smooth must be from 0 to {MAX_SIGMA:,} pixels, not {sigma:g}.")
        self.reach = reach = math.ceil(3 * sigma / cell)
        edges = (np.arange(-reach, reach + 2) - 0.5) * cell / (sigma * math.sqrt(2) or 1)
        weights = np.diff([math.erf(edge) for edge in edges])
        self._weights = np.floor(weights / weights.sum() * _LEVELS).astype(np.float32)
        self._matrix = np.zeros((_PIECE + 2 * reach, _PIECE), np.float32)
        for column in range(_PIECE):
            self._matrix[column : column + len(self._weights), column] = self._weights

    def _across(self, probabilities: np.ndarray) -> np.ndarray:
        """The last axis loses `reach` at each end."""
        whole = np.rint(probabilities * np.float32(_LEVELS - 1)).reshape(-1, probabilities.shape[-1])
        sums = np.empty((len(whole), whole.shape[1] - 2 * self.reach), np.float32)
        for outputs, inputs, matrix in self._pieces(sums.shape[1]):
            np.matmul(whole[:, inputs], matrix, out=sums[:, outputs])
        sums *= np.float32(1 / _LEVELS)
        return np.rint(sums, out=sums).reshape(*probabilities.shape[:-1], -1)

    def _pieces(self, length: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
        for start in range(0, length, _PIECE):
            count, more = min(_PIECE, length - start), 2 * self.reach
            yield (
                slice(start, start + count),
                slice(start, start + count + more),
                self._matrix[: count + more, :count],
            )

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Weighted sums of (classes, rows, columns), without its margin of `reach`. Nodata must be zeros."""
        rows = self._across(probabilities)
        sums = np.empty((len(rows), rows.shape[1] - 2 * self.reach, rows.shape[2]), np.float32)
        for outputs, inputs, matrix in self._pieces(sums.shape[1]):
            np.matmul(matrix.T, rows[:, inputs], out=sums[:, outputs])
        return sums

    def of_rows(self, rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The same for a whole grid that comes row by row, each (classes, columns)."""
        recent: collections.deque[np.ndarray] = collections.deque(maxlen=len(self._weights))
        for row in itertools.chain(rows, [None] * self.reach):
            if row is None:
                recent.append(np.zeros_like(recent[0]))
            else:
                sums = self._across(np.pad(row, ((0, 0), (self.reach, self.reach))))
                recent.extend([sums] if recent else [np.zeros_like(sums)] * self.reach + [sums])
            if len(recent) == recent.maxlen:
                yield np.tensordot(self._weights, np.array(recent), 1)


def likeliest(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (classes, …): the first highest class, from 1, or 0 if all are 0; and its percent of all."""
    best, total = sums.max(0), sums.sum(0)
    ranks = np.arange(len(sums), 0, -1, dtype=np.min_scalar_type(len(sums) + 1)).reshape(-1, *[1] * best.ndim)
    codes = (len(sums) + 1 - ((sums == best) * ranks).max(0)) * (best > 0)  # far faster than argmax
    return codes, np.rint(100 * best / np.maximum(total, np.float32(1e-30))).astype(np.uint8)
