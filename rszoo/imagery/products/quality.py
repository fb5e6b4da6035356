"""Which pixels a Landsat quality band marks as fill, cloud or shadow."""

import dataclasses
from pathlib import Path

import numpy as np

# Each pattern marks a pixel when all of its bits are set; two bits are a confidence of "high".
# Bit 0 is fill in every layout.
COLLECTION2 = (1 << 1, 1 << 2, 1 << 3, 1 << 4)  # dilated cloud, cirrus, cloud, shadow
COLLECTION1 = (1 << 4, 3 << 7, 3 << 11)  # cloud, shadow, cirrus
COLLECTION1_SURFACE = (1 << 3, 1 << 5, 3 << 8)  # shadow, cloud, cirrus
BEFORE_COLLECTIONS = (3 << 12, 3 << 14)  # cirrus, cloud


@dataclasses.dataclass(frozen=True)
class Quality:
    path: Path
    clouds: tuple[int, ...]

    def unusable(self, values: np.ndarray) -> np.ndarray:
        bits = np.nan_to_num(values, nan=1).astype(np.int32)
        return np.any([bits & pattern == pattern for pattern in (1, *self.clouds)], axis=0)
