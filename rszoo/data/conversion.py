"""From imagery to the bands, values and size that a model takes."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rszoo.data.scenes import SceneSet
from rszoo.data.transfer import upload_images
from rszoo.errors import RszooError, first_few
from rszoo.imagery.bands import COLOURS, colour_bands, find_bands, has_bands, is_reflectance, require_units
from rszoo.imagery.fill import stray_mark
from rszoo.imagery.image import Imagery
from rszoo.imagery.ranges import ValueRange, require_rescaling
from rszoo.threads import threaded
from rszoo.weights.description import Preprocessing

_SAMPLE = 4096  # pixels of an image, for its range
_BRIGHTEST = 10  # reflectance. Glint and a low sun on cloud take it over 1.


def displayable(pixels: np.ndarray, names: Sequence[str] | None = None) -> np.ndarray:
    """An 8-bit view of a `Converter`'s image: true colour or its first three bands, stretched if deeper."""
    first = [0, 1, 2] if pixels.shape[2] >= 3 else [0, 0, 0]
    shown = pixels[..., find_bands(COLOURS, names) if names and has_bands(COLOURS, names) else first]
    if shown.dtype == np.uint8:
        return np.ascontiguousarray(shown)
    low, high = np.percentile(shown, (2, 98))
    return (255 * ((shown - low) / ((high - low) or 1)).clip(0, 1)).astype(np.uint8)


def resized(images: np.ndarray, side: int) -> np.ndarray:
    """(images, rows, columns, bands) as squares."""
    if images.shape[1:3] == (side, side):
        return images
    batch = torch.from_numpy(images).permute(0, 3, 1, 2)
    # Antialiasing changes nothing in an enlargement, and for floats takes several times as long.
    smooth = images.dtype == np.uint8 or max(images.shape[1:3]) > side
    return functional.interpolate(batch, side, mode="bilinear", antialias=smooth).permute(0, 2, 3, 1).numpy()


def _holds_bytes(pixels: np.ndarray) -> bool:
    """Whether these are 8-bit values, perhaps widened to hold NaN. Dark 16-bit ones are not."""
    if pixels.dtype.itemsize <= 2:
        return pixels.dtype == np.uint8
    return bool(pixels.min() >= 0 and pixels.max() <= 255 and not (pixels % 1).any())


def _colour_numbers(names: Sequence[str], name: str) -> list[int] | None:
    """Red, green and blue, counted from 1, where the bands' names put them in another order."""
    try:
        found = colour_bands(names)
    except LookupError:
        raise RszooError(
            f"{name} has the bands {first_few(names, 12)}, but the model takes red, green and blue. "
            "Choose three by number with --bands."
        ) from None
    return None if not found or (found == [0, 1, 2] and len(names) == 3) else [index + 1 for index in found]


@dataclass(frozen=True)
class Converter:
    """Gives values as stored, which `Preprocessing.normalize` takes on the model's device."""

    preprocessing: Preprocessing
    bands: Sequence[int] | None = None  # the file's bands to use, counted from 1
    scale: float | None = None  # multiplies the values
    offset: float | None = None  # is then added
    any_range: bool = False  # whether the user vouches for the values

    def __post_init__(self) -> None:
        require_rescaling(self.scale, self.offset)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.preprocessing.dtype == "uint8" else np.float32)

    def __call__(self, imagery: Imagery, name: str) -> np.ndarray:
        """(size, size, bands)."""
        return resized(self.at_full_size(imagery, name)[None], self.preprocessing.size)[0]

    def at_full_size(self, imagery: Imagery, name: str) -> np.ndarray:
        return np.array(self._clipped(self._values(self._bands(imagery, name), name)), self.dtype, order="C")

    def images(self, scenes: SceneSet, indices: Iterable[int]) -> Iterator[np.ndarray]:
        return threaded(lambda index: self(scenes.imagery(index), scenes.names[index]), map(int, indices))

    def batches(self, scenes: SceneSet, indices: Iterable[int], batch_size: int) -> Iterator[Tensor]:
        """(batch, bands, size, size), decoded while the caller computes."""
        images = self.images(scenes, indices)
        for batch in itertools.batched(images, batch_size):
            yield upload_images(batch, torch.device("cpu"))

    def selection(self, count: int, offered: Sequence[str] | None, name: str) -> list[int] | None:
        """Which of `count` bands to use, counted from 1, where `bands` or the bands' names say so."""
        wanted, names = self.preprocessing.bands, self.preprocessing.band_names
        if self.bands is not None:
            if len(self.bands) != wanted or not all(1 <= band <= count for band in self.bands):
                raise RszooError(
                    f"--bands must give {wanted} numbers from 1 to {count}, the bands of {name}."
                )
            return list(self.bands)
        if self.preprocessing.is_rgb and names in (None, COLOURS):
            return _colour_numbers(offered, name) if offered and count >= 3 else None
        if not (names and offered and names != offered):
            return None
        if not has_bands(names, offered):
            raise RszooError(
                f"{name} has the bands {', '.join(offered)}, but the model takes "
                f"{', '.join(names)}. Choose them by number with --bands."
            )
        return [index + 1 for index in find_bands(names, offered)]

    def require_range(self, scenes: Iterable[Imagery], name: str, varied: bool) -> None:
        """Raise if a sample of images is on another scale than the model's.

        Those that cannot be converted at all are passed over, since reading them gives their own error.
        """
        samples, gain = [], 1.0
        for imagery in scenes if self.may_misfit else ():
            with contextlib.suppress(RszooError):
                if (sample := self._sample(imagery, name)) is not None and stray_mark(sample) is None:
                    samples.append(sample)
                    gain = self.scale or self._gain(self._bands(imagery, name), name)
        if samples and self.preprocessing.reflectance and self.scale is None:
            self._range.require_reflectance(np.concatenate(samples), name, varied, gain)
        elif samples:
            self._range.require(np.concatenate(samples), name, varied)

    def require_near(self, imagery: Imagery, name: str) -> None:
        """Raise if one image is far off the model's scale."""
        if self.may_misfit and (sample := self._sample(imagery, name)) is not None:
            self._range.require_near(sample, name)

    @property
    def may_misfit(self) -> bool:
        """An 8-bit model of no known scale takes nothing but 8 bits, unless it is told how."""
        told = self.scale is not None or self.offset is not None or self.preprocessing.reflectance
        return not self.any_range and bool(told or self.dtype != np.uint8)

    @functools.cached_property
    def _range(self) -> ValueRange:
        own = self.preprocessing
        mean, std = (own.value_max * np.array(values) for values in (own.mean, own.std))
        return ValueRange(mean, std, own.value_range[1], own.dtype == "uint8")

    def _sample(self, imagery: Imagery, name: str) -> np.ndarray | None:
        """Some pixels with data, in the model's units. None where the scale is beyond doubt."""
        as_it_is = self.scale is None and self.offset is None
        if as_it_is and imagery.pixels.dtype == self.dtype == np.uint8:
            return None
        height, width = imagery.pixels.shape[:2]
        step = max(math.isqrt(height * width // _SAMPLE), 1)
        imagery = self._bands(replace(imagery, pixels=imagery.pixels[::step, ::step]), name)
        values = self._values(imagery, name)
        if as_it_is and ((self.dtype == np.uint8 and values is imagery.pixels) or self.knows(imagery.units)):
            return None
        return values[imagery.pixels.any(2)]

    def knows(self, units: Sequence[str] | None) -> bool:
        """Whether the bands' `units` leave no doubt of their scale."""
        own, calibrated = self.preprocessing, list(map(is_reflectance, units or ()))
        return any(calibrated) and bool(own.band_units or (own.reflectance and all(calibrated)))

    def fixed_by(self, imagery: Imagery, name: str) -> "Converter":
        """One that gives every part of a raster the factor that this sample of it calls for."""
        if self.scale is not None or (gain := self._gain(self._bands(imagery, name), name)) == 1:
            return self
        return replace(self, scale=gain, offset=self.offset and self.offset * gain)

    def _bands(self, imagery: Imagery, name: str) -> Imagery:
        pixels, wanted = imagery.pixels, self.preprocessing.bands
        count = pixels.shape[2]
        numbers = self.selection(count, imagery.band_names, name)
        if empty := [n for n in numbers or range(1, wanted + 1) if n - 1 in imagery.empty_bands]:
            raise RszooError(f"{name} has no data in band {first_few(empty)}: all of it is nodata or NaN.")
        if numbers:
            units = imagery.units and tuple(imagery.units[number - 1] for number in numbers)
            return Imagery(pixels[..., [number - 1 for number in numbers]], units=units)
        if count == wanted:
            return imagery
        if count == wanted + 1 and imagery.maskable:
            return Imagery(imagery.visible())
        advice = (
            f"Choose {wanted} with --bands, counting from 1." if count > wanted else "--bands can repeat one."
        )
        raise RszooError(f"{name} has {count} bands, but the model takes {wanted}. {advice}")

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        if self.dtype != np.uint8 or values.dtype == np.uint8:
            return values
        values = values.clip(0, 255)
        return values.round(out=values).astype(np.uint8)

    def _values(self, imagery: Imagery, name: str) -> np.ndarray:
        """In the model's units. Zero stands for missing data, and takes no offset."""
        pixels, gain, offset = imagery.pixels, self.scale, self.offset
        if gain is None:
            gain = self._gain(imagery, name)
            offset = offset and offset * gain
        values = pixels if gain == 1 else pixels * np.float32(gain)
        return np.where(pixels == 0, 0, values + np.float32(offset)) if offset else values

    def _gain(self, imagery: Imagery, name: str) -> float:
        """The factor to the model's units, as far as the imagery's type and units tell."""
        own, pixels, units = self.preprocessing, imagery.pixels, imagery.units or ()
        if own.band_units and any(units) and self.bands is None:
            require_units(own.band_names or (), own.band_units, units, name, "give --scale 1")
        if own.dtype == "uint8" and not any(map(is_reflectance, units)) and _holds_bytes(pixels):
            return 1
        if own.reflectance and pixels.dtype != np.uint8:  # which is stored from 0 to 1, or else times 10,000
            whole = pixels.dtype.kind != "f" or (pixels.max() > _BRIGHTEST and not self.knows(units))
            return own.value_max / own.reflectance / (10_000 if whole else 1)
        if pixels.dtype == own.dtype or (self.offset is not None and own.dtype != "uint8"):
            return 1
        low, high = own.value_range
        raise RszooError(
            f"{name} holds {pixels.dtype} values from {pixels.min():g} to {pixels.max():g}, but the "
            f"model takes {own.dtype} from {low:g} to {high:g}. Give the factor between them with --scale."
        )
