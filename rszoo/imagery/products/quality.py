"""Which pixels a quality band marks as fill, cloud or shadow."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np

from rszoo.imagery.addresses import Address

# Each pattern marks a pixel when all of its bits are set; two bits are a confidence of "high".
# Bit 0 is fill in every layout.
COLLECTION2 = (1 << 1, 1 << 2, 1 << 3, 1 << 4)  # dilated cloud, cirrus, cloud, shadow
COLLECTION1 = (1 << 4, 3 << 7, 3 << 11)  # cloud, shadow, cirrus
COLLECTION1_SURFACE = (1 << 3, 1 << 5, 3 << 8)  # shadow, cloud, cirrus
BEFORE_COLLECTIONS = (3 << 12, 3 << 14)  # cirrus, cloud


@dataclasses.dataclass(frozen=True)
class Quality:
    path: Address
    clouds: tuple[int, ...]
    bands: ClassVar[tuple[int, ...]] = (1,)

    def unusable(self, values: np.ndarray) -> np.ndarray:
        """From whole numbers, (rows, columns, bands)."""
        return np.any([values[..., 0] & pattern == pattern for pattern in (1, *self.clouds)], axis=0)


@dataclasses.dataclass(frozen=True)
class SceneClasses(Quality):
    """Sentinel-2's SCL, in which 0 is fill and 1 a defective pixel."""

    clouds: tuple[int, ...] = (3, 8, 9, 10)  # shadow, cloud of medium and of high probability, cirrus

    def unusable(self, values: np.ndarray) -> np.ndarray:
        return functools.reduce(np.logical_or, (values[..., 0] == c for c in self.clouds), values[..., 0] < 2)


@dataclasses.dataclass(frozen=True)
class CloudLayers(Quality):
    """Sentinel-2's MSK_CLASSI, which has a band each for opaque cloud, cirrus and snow."""

    clouds: tuple[int, ...] = (0, 1)
    bands = (1, 2)

    def unusable(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values[..., list(self.clouds)].any(2))
