"""Whether values are on the scale that a model was trained on.

Snow, cloud, desert and water are far from any training set's mean, and must pass. What gives another scale
away is that every band's mean and deviation change alike, or by the offset of a known product.
"""

from dataclasses import dataclass

import numpy as np

from rszoo.errors import RszooError

_FAR = 50  # times. Snow is up to 30 times as bright as forest.
_GAIN = 3  # times, alike in all bands. The sun's height alone makes up to 2.5.
# What products add to reflectance: Sentinel-2 since 2022, and Landsat's Levels 1 and 2, as stored or scaled.
_OFFSETS = (1000, 0.1, 5000, 7273, 2000, 0.2)
_FEWEST = 16  # pixels


@dataclass(frozen=True)
class ValueRange:
    """Of the training data."""

    mean: np.ndarray  # for each band
    std: np.ndarray
    largest: float | None = None
    clipped: bool = False  # whether the model sees nothing above `largest`

    def require(self, sample: np.ndarray, name: str, varied: bool = True, in_bytes: bool = False) -> None:
        """Raise unless `sample`, (pixels, bands), is on this scale.

        Args:
            varied: It is from a whole raster or many images, and not from a few that may all be dark.
            in_bytes: It was stored in 8 bits.
        """
        if len(sample) >= _FEWEST and (cause := self._cause(sample.astype(float), varied, in_bytes)):
            raise self._refusal(sample, name, cause)

    def require_reflectance(self, sample: np.ndarray, name: str, varied: bool, gain: float) -> None:
        """`require` for values that were taken for reflectance, whose scale is then nearly sure.

        `gain` has brought them from their own units to the model's.
        """
        self.require_near(sample, name)
        offset = 1000 if gain < 1 else 0.1
        darkest, dark = np.percentile(sample / gain, (0.5, 25), axis=0) if len(sample) else np.zeros((2, 1))
        # Most scenes have some shadow, water or forest. With the offset, those lie just above it.
        if (
            varied
            and darkest.min() > 0.9 * offset
            and darkest.max() < 1.5 * offset
            and dark.max() < 2 * offset
        ):
            raise self._refusal(sample, name, _offset_advice(offset))

    def require_near(self, sample: np.ndarray, name: str) -> None:
        """The part of `require` that holds for any single image."""
        if len(sample) and (cause := self._gross(sample, 1000)):
            raise self._refusal(sample, name, cause)

    def _refusal(self, sample: np.ndarray, name: str, cause: str) -> RszooError:
        low, high = np.percentile(sample, (1, 99))
        least = max((self.mean - 2 * self.std).min(), 0 if self.mean.min() > 0 else -np.inf)
        return RszooError(
            f"{name} gives values from about {low:.4g} to {high:.4g}, but the model takes about {least:.4g} "
            f"to {min((self.mean + 2 * self.std).max(), self.largest or np.inf):.4g}. {cause} "
            "If the values are right as they are, give --any-range."
        )

    @property
    def _measures(self) -> np.ndarray:
        """The bands whose ratios mean something, unlike those of an index that lies around 0."""
        return self.mean > self.std / 2

    def _gross(self, sample: np.ndarray, darker: float) -> str | None:
        if self._measures.any():
            gains = (sample.mean(0, dtype=float) / np.where(self._measures, self.mean, 1))[self._measures]
            if gains.min() > _FAR or 0 < gains.max() < 1 / darker:
                return _scale_advice(gains)
        # Training data that reaches the top of 10, 12 or 14 bits shows the most that its sensor can store.
        top = next((2**bits for bits in (10, 12, 14) if 0.97 <= (self.largest or 0) / 2**bits < 1), None)
        if top and (sample > 1.5 * top).mean() > 0.05 and not _is_white(sample):
            return "They have more bits. Give the factor between the two with --scale."
        return None

    def _cause(self, sample: np.ndarray, varied: bool, in_bytes: bool) -> str | None:
        if cause := self._gross(sample, _FAR):
            return cause
        if not (used := self._measures).any():
            return None
        sample, mean, std = sample[:, used], self.mean[used], self.std[used]
        gains, spreads = sample.mean(0) / mean, sample.std(0) / std
        if (in_bytes or sample.max() == 255) and mean.mean() > 255:
            return "They have 8 bits. Use the imagery that they were made from, or give --scale."
        if gains.max() <= 0 and sample.any():
            return "Check --scale and --offset."
        if self.clipped and self.largest:
            share = (sample > self.largest).mean()
            if sample.mean() > 6 * self.largest or (share > 0.5 and not _is_white(sample)):
                return f"The image would be nearly all white. {_scale_advice(gains)}"
            if np.percentile(sample, 99.5) < self.largest / 50:
                return f"The image would be nearly all black. {_scale_advice(gains)}"
        if gains.min() <= 0:
            return None
        gain = float(np.exp(np.log(gains).mean()))
        alike = gains.max() < 1.5 * gains.min() and 0.55 < np.median(spreads / gains) < 1.8
        if (
            gain > _GAIN
            and (alike or gains.min() > 12)
            and not (self.clipped and _is_white(sample))
            and not _is_clouded(sample, mean, std)
        ):
            return _scale_advice(gains)
        if gain < 1 / _GAIN and alike and varied:
            return _scale_advice(gains)
        if varied and (offset := _forgotten_offset(sample, mean, std)):
            return _offset_advice(offset)
        return None


def _offset_advice(offset: float) -> str:
    return f"They seem to be shifted by {offset:+g}. Give --offset {-offset:g}."


def _scale_advice(gains: np.ndarray) -> str:
    return (
        f"Give the factor between them with --scale: about {1 / max(np.median(gains), 1e-30):.2g} of these."
    )


def _tint(means: np.ndarray) -> float:
    return float(np.ptp(means) / max(abs(means).mean(), 1e-30))


def _is_white(sample: np.ndarray) -> bool:
    """Whether its brighter half has one colour close to white, as snow and cloud have."""
    brightness = sample.mean(1, dtype=float)
    bright = brightness >= np.median(brightness)
    colours = sample[bright] / np.maximum(brightness[bright, None], 1e-30)
    usual = np.median(colours, 0)
    return sample.shape[1] > 1 and np.ptp(usual) < 0.18 and np.median(np.ptp(colours - usual, axis=1)) < 0.04


def _is_clouded(sample: np.ndarray, mean: np.ndarray, std: np.ndarray) -> bool:
    """Whether it is whiter than the training data, or is that data with something bright on top."""
    brightness = np.sort(sample.mean(1))
    below = np.arange(1, len(brightness))
    sums = (brightness - brightness.mean()).cumsum()[:-1]
    parted = sums**2 / (below * (len(brightness) - below))  # Otsu's variance between two parts
    ground = brightness[: parted.argmax() + 1].mean() < (mean + 2 * std).mean()
    whiter = _tint(mean) > 0.2 and _tint(sample.mean(0)) < 0.6 * _tint(mean)
    return whiter or bool(ground and parted.max() > 0.8 * brightness.var())


def _forgotten_offset(sample: np.ndarray, mean: np.ndarray, std: np.ndarray) -> float | None:
    """An offset leaves the deviations as they were, and lifts the darkest pixels from 0 to itself."""
    shifts, darkest = sample.mean(0) - mean, np.percentile(sample, 1, axis=0)
    spreads, gains = np.median(sample.std(0) / std), np.median(sample.mean(0) / mean)

    def distance(offset: float) -> float:
        return float(np.sqrt((((shifts - offset) / std) ** 2).mean()))

    if not 0.5 < spreads < 2 or abs(np.log(spreads)) > abs(np.log(spreads / gains)):
        return None
    for offset in sorted((sign * each for each in _OFFSETS for sign in (1, -1)), key=distance)[:2]:
        if offset > 0:
            lifted = 0.9 * offset < darkest.min() < 1.6 * offset and (mean - 2 * std).min() < 0.6 * offset
        else:
            lifted = (mean - std).min() > -0.9 * offset and darkest.min() < -0.6 * offset
        if lifted and distance(0) > 1 and distance(offset) < min(0.6 * distance(0), 1.5):
            return offset
    return None


def require_rescaling(scale: float | None, offset: float | None) -> None:
    if scale is not None and not 0 < scale < float("inf"):
        raise RszooError(f"The scale must be a number above 0, not {scale:g}.")
    if offset is not None and not np.isfinite(offset):
        raise RszooError(f"The offset must be a number, not {offset:g}.")
