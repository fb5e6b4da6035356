"""Pixels together with what they mean. A picture, an array and a window of a raster are all read as this."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery.fill import marked

if TYPE_CHECKING:
    from rszoo.imagery.grid import Grid


@dataclass(frozen=True)
class Imagery:
    pixels: np.ndarray  # (height, width, bands), as stored
    nodata: tuple[float | None, ...] = ()  # for each band
    mask: np.ndarray | None = None  # (height, width): where the file's mask or alpha band shows data
    band_names: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    scaling: tuple[tuple[float, float], ...] = ()  # each band's scale and offset, if the file has any
    place: Callable[[], "Grid | None"] = lambda: None  # found on demand, since a CRS is slow to parse
    alpha: bool = False  # whether the file tags its last band as transparency
    palette: np.ndarray | None = None
    from_gdal: bool = False
    empty_bands: tuple[int, ...] = ()  # of a scene: those that had no data at all, counted from 0
    fill: float | None = None  # of a scene: a mark of missing data that its file did not declare
    clean: bool = False  # whether NaN is known to be its only mark of missing data, and is in all bands alike

    def with_nodata(self, value: float | None) -> "Imagery":
        """With an undeclared nodata value. Black and white count only where all bands have them."""
        if value not in (0, 255):
            return (
                self
                if value is None or value != value
                else replace(self, nodata=(value,) * self.pixels.shape[2])
            )
        colours = self.pixels[..., :-1] if self.alpha else self.pixels
        return replace(self, mask=(colours != value).any(2) & (True if self.mask is None else self.mask))

    def _declared(self) -> np.ndarray | None:
        """(height, width, bands): where the nodata value is. None if no band has one but NaN."""
        marks = {
            band: value for band, value in enumerate(self.nodata) if value is not None and value == value
        }
        if not marks:
            return None
        found = np.zeros_like(self.pixels, bool)
        for band, value in marks.items():
            values = self.pixels[..., band]
            with np.errstate(over="ignore", invalid="ignore"):  # a float that was written as text is rounded
                near = values.dtype.kind == "f" and value % 1 != 0
                found[..., band] = np.abs(values - value) <= 1e-6 * abs(value) if near else values == value
        return found

    def _missing(self, nan: bool = True) -> np.ndarray | None:
        """(height, width, bands): nodata, declared or customary, and with `nan` what is not finite."""
        parts = [] if self.clean else [self._declared(), marked(self.pixels)]
        parts += [~np.isfinite(self.pixels)] if nan and self.pixels.dtype.kind == "f" else []
        found = [part for part in parts if part is not None]
        return functools.reduce(np.logical_or, found) if found else None

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        scales, offsets = np.array(self.scaling, np.float32).T
        return values * scales + offsets

    def valid(self) -> np.ndarray:
        """(height, width): where there is data. One unsigned band may have the nodata value by chance."""
        if self.clean:
            return ~np.isnan(self.pixels[..., 0])
        valid = np.ones(self.pixels.shape[:2], bool) if self.mask is None else self.mask
        if (missing := self._missing()) is None:
            return valid
        return valid & ~(missing.all(2) if self.pixels.dtype.kind == "u" else missing.any(2))

    def floats(self, scaled: bool = True) -> np.ndarray:
        """What a pixel method sees: float32, (bands, height, width), with NaN where there is no data."""
        missing = self._missing(nan=False)
        with np.errstate(over="ignore"):  # float64 rasters often mark nodata with their lowest value
            values = self.pixels.astype(np.float32, copy=False)
        if missing is not None:
            values[missing] = np.nan
        if self.mask is not None:
            values[~self.mask] = np.nan
        return (self._scaled(values) if scaled and self.scaling else values).transpose(2, 0, 1)

    def as_scene(self, name: str) -> "Imagery":
        """What a scene model sees: a palette or 8-bit grey as RGB, values scaled, and missing ones as 0."""
        pixels, count = self.pixels, self.pixels.shape[2]
        if self.palette is not None:
            return Imagery(self.palette.take(pixels[..., 0], axis=0, mode="clip"), place=self.place)
        if pixels.dtype.kind == "c":
            raise RszooError(f"{name} holds complex numbers. Convert it to amplitudes.")
        marks, declared = None if self.clean else marked(pixels), self._declared()
        if marks is not None and declared is not None:
            marks &= ~declared
        fill = float(pixels[marks][0]) if marks is not None and marks.any() else None
        missing = self._missing()
        if missing is not None and pixels.dtype == np.uint8 and not missing.all():
            missing = None  # in 8 bits, the value is also a real colour
        if self.mask is not None:
            missing = np.broadcast_to(~self.mask[..., None], pixels.shape) | (
                False if missing is None else missing
            )
        if self.scaling or pixels.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                pixels = pixels.astype(np.float32)
                pixels = self._scaled(pixels) if self.scaling else pixels
        empty: tuple[int, ...] = ()
        if missing is not None and missing.any():
            pixels, empty = np.where(missing, 0, pixels), tuple(np.flatnonzero(missing.all((0, 1))).tolist())
        if pixels.dtype == np.uint8 and count == 1 + self.alpha:
            grey = pixels[..., [0, 0, 0, 1][: 3 + self.alpha]]
            return Imagery(grey, place=self.place, alpha=self.alpha, empty_bands=(0, 1, 2) if empty else ())
        return replace(self, pixels=pixels, nodata=(), scaling=(), mask=None, empty_bands=empty, fill=fill)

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
