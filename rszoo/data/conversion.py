"""From imagery to the bands, values and size that a model takes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rszoo.data.scenes import SceneSet
from rszoo.data.transfer import upload_images
from rszoo.errors import RszooError, first_few
from rszoo.imagery.bands import colour_bands, find_bands, has_bands
from rszoo.imagery.image import Imagery
from rszoo.threads import threaded
from rszoo.weights.description import Preprocessing


def displayable(pixels: np.ndarray) -> np.ndarray:
    """An 8-bit RGB view of a `Converter`'s image: its first three bands, stretched if they are deeper."""
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
    if shown.dtype == np.uint8:
        return np.ascontiguousarray(shown)
    low, high = np.percentile(shown, (2, 98))
    return (255 * ((shown - low) / ((high - low) or 1)).clip(0, 1)).astype(np.uint8)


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
    return None if found in (None, [0, 1, 2]) else [index + 1 for index in found or ()]


@dataclass(frozen=True)
class Converter:
    """Gives values as stored, which `Preprocessing.normalize` takes on the model's device."""

    preprocessing: Preprocessing
    bands: Sequence[int] | None = None  # the file's bands to use, counted from 1
    scale: float | None = None  # multiplies the values

    def __post_init__(self) -> None:
        if self.scale is not None and not 0 < self.scale < float("inf"):
            raise RszooError(f"The scale must be a number above 0, not {self.scale:g}.")

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.preprocessing.dtype == "uint8" else np.float32)

    def __call__(self, imagery: Imagery, name: str) -> np.ndarray:
        """(size, size, bands)."""
        pixels = self.at_full_size(imagery, name)
        size = (self.preprocessing.size,) * 2
        if pixels.shape[:2] == size:
            return pixels
        image = torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)
        return (
            functional.interpolate(image, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
        )

    def at_full_size(self, imagery: Imagery, name: str) -> np.ndarray:
        return np.array(self._values(self._bands(imagery, name), name), self.dtype, order="C")

    def images(self, scenes: SceneSet, indices: Iterable[int]) -> Iterator[np.ndarray]:
        return threaded(lambda index: self(scenes.imagery(index), scenes.names[index]), map(int, indices))

    def batches(self, scenes: SceneSet, indices: Iterable[int], batch_size: int) -> Iterator[Tensor]:
        """(batch, bands, size, size), decoded while the caller computes."""
        images = self.images(scenes, indices)
        while batch := list(itertools.islice(images, batch_size)):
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
        if offered and not names and wanted == 3 <= count and self.preprocessing.dtype == "uint8":
            return _colour_numbers(offered, name)
        if not (names and offered and names != offered):
            return None
        if not has_bands(names, offered):
            raise RszooError(
                f"{name} has the bands {', '.join(offered)}, but the model takes "
                f"{', '.join(names)}. Choose them by number with --bands."
            )
        return [index + 1 for index in find_bands(names, offered)]

    def refuse_darker(self, times: float, largest: float, name: str) -> None:
        """Raise if values up to `largest` are `times` below the model's, and so on another scale."""
        low, high = self.preprocessing.value_range
        if self.scale is None and 0 < largest < high / times:
            raise RszooError(
                f"{name} holds values up to {largest:g}, but the model takes {low:g} to {high:g}. "
                "Give the factor between them with --scale."
            )

    def refuse_fill(self, image: np.ndarray, name: str) -> None:
        """Raise if values lie so far below the model's that they must be a fill, such as −9999."""
        low, high = self.preprocessing.value_range
        if image.min() < low - 100 * (high - low):
            raise RszooError(
                f"{name} holds values down to {image.min():g}, but the model takes {low:g} to {high:g}. "
                "If they mark missing data, declare the file's nodata value."
            )

    def _bands(self, imagery: Imagery, name: str) -> np.ndarray:
        pixels, wanted = imagery.pixels, self.preprocessing.bands
        count = pixels.shape[2]
        numbers = self.selection(count, imagery.band_names, name)
        if empty := [n for n in numbers or range(1, wanted + 1) if n - 1 in imagery.empty_bands]:
            raise RszooError(f"{name} has no data in band {first_few(empty)}: all of it is nodata or NaN.")
        if numbers:
            return pixels[..., [number - 1 for number in numbers]]
        if count == wanted:
            return pixels
        if count == wanted + 1 and imagery.maskable:
            return imagery.visible()
        advice = (
            f"Choose {wanted} with --bands, counting from 1." if count > wanted else "--bands can repeat one."
        )
        raise RszooError(f"{name} has {count} bands, but the model takes {wanted}. {advice}")

    def _values(self, pixels: np.ndarray, name: str) -> np.ndarray:
        dtype, (low, high) = self.preprocessing.dtype, self.preprocessing.value_range
        if self.scale is not None:
            scaled = pixels * np.float32(self.scale)
            return scaled.round().clip(0, 255) if dtype == "uint8" else scaled
        if dtype == "uint8" and _holds_bytes(pixels):
            return pixels
        # One type can hold reflectance as 0 to 1 or as 0 to 10,000. A cloud is brighter, but not by so much.
        far_above = dtype != "uint8" and pixels.mean(dtype=np.float64) > high + 10 * (high - low)
        if pixels.dtype != dtype or far_above:
            raise RszooError(
                f"{name} holds {pixels.dtype} values from {pixels.min():g} to {pixels.max():g}, but the "
                f"model takes {dtype} from {low:g} to {high:g}. Give the factor between them with --scale."
            )
        return pixels
