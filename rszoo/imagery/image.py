"""Pixels together with what they mean. A picture, an array and a window of a raster are all read as this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rszoo.errors import RszooError

if TYPE_CHECKING:
    from rszoo.imagery.grid import Grid


@dataclass(frozen=True)
class Imagery:
    pixels: np.ndarray  # (height, width, bands), as stored
    nodata: tuple[float | None, ...] = ()  # for each band
    mask: np.ndarray | None = None  # (height, width): where the file's mask or alpha band shows data
    band_names: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    place: Callable[[], "Grid | None"] = lambda: None  # found on demand, since a CRS is slow to parse
    alpha: bool = False  # whether the file tags its last band as transparency
    palette: np.ndarray | None = None
    from_gdal: bool = False

    def _is_nodata(self) -> np.ndarray | None:
        """(height, width, bands); None if no band has a nodata value but NaN."""
        marks = {
            band: value for band, value in enumerate(self.nodata) if value is not None and value == value
        }
        found = np.zeros_like(self.pixels, bool) if marks else None
        for band, value in marks.items():
            found[..., band] = self.pixels[..., band] == value  # type: ignore[index]
        return found

    def valid(self) -> np.ndarray:
        """(height, width): whether any band has data."""
        valid = np.ones(self.pixels.shape[:2], bool) if self.mask is None else self.mask
        missing = self._is_nodata()
        if self.pixels.dtype.kind == "f":
            missing = ~np.isfinite(self.pixels) | (False if missing is None else missing)
        return valid if missing is None else valid & ~missing.all(2)

    def floats(self) -> np.ndarray:
        """What a pixel method sees: float32, (bands, height, width), with NaN where there is no data."""
        missing = self._is_nodata()
        with np.errstate(over="ignore"):  # float64 rasters often mark nodata with their lowest value
            values = self.pixels.astype(np.float32, copy=False)
        if missing is not None:
            values[missing] = np.nan
        if self.mask is not None:
            values[~self.mask] = np.nan
        return values.transpose(2, 0, 1)

    def as_scene(self, name: str) -> "Imagery":
        """What a scene model sees: a palette or 8-bit grey as RGB, floats as float32, and nodata as 0."""
        pixels = self.pixels
        if self.palette is not None:
            return Imagery(self.palette.take(pixels[..., 0], axis=0, mode="clip"), place=self.place)
        if pixels.dtype.kind == "c":
            raise RszooError(f"{name} holds complex numbers. Convert it to amplitudes.")
        if pixels.dtype != np.uint8 and (missing := self._is_nodata()) is not None:
            pixels = np.where(missing, 0, pixels)  # in 8 bits, the value is also a real colour
        if pixels.dtype.kind == "f":
            pixels = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
        if pixels.dtype == np.uint8 and pixels.shape[2] == 1 + self.alpha:
            return Imagery(pixels[..., [0, 0, 0, 1][: 3 + self.alpha]], place=self.place, alpha=self.alpha)
        return replace(self, pixels=pixels, nodata=())

    @property
    def masked(self) -> bool:
        """Whether the last band is tagged as transparency and looks it: nearly all clear or solid."""
        last = self.pixels[..., -1]
        return self.alpha and bool(((last == 0) | (last == last.max())).mean() > 0.75)

    @property
    def maskable(self) -> bool:
        """Whether an RGB model may take it for transparency. GDAL tags any fourth 8-bit band so."""
        return (self.alpha and not self.from_gdal) or self.masked

    def visible(self) -> np.ndarray:
        """The bands before the last, dimmed by it: what a viewer shows on black."""
        dtype = self.pixels.dtype
        opacity = self.pixels[..., -1:] / np.float32(np.iinfo(dtype).max)
        return (self.pixels[..., :-1] * opacity).round().astype(dtype)
