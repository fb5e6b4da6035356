"""Where a raster's pixels lie, and how large they are on the ground."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from affine import Affine
from rasterio import warp
from rasterio._err import CPLE_BaseError  # what `warp` raises; it has no public name
from rasterio.crs import CRS
from rasterio.windows import Window

from rszoo.errors import RszooError

Bounds = tuple[float, float, float, float]  # left, bottom, right, top
MAX_PIXELS = 1 << 34  # 131,072 on a side: the whole Earth at 200 m, or 280 Landsat scenes


def apply(transform: Affine, x: Any, y: Any) -> tuple[Any, Any]:
    """`transform` applied to numbers or arrays."""
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


def reproject_points(source: CRS | None, target: CRS | None, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    if source != target:
        try:
            x, y = warp.transform(source, target, x, y)
        except CPLE_BaseError as error:
            raise RszooError(
                f"Coordinates such as ({x[0]:.8g}, {y[0]:.8g}) cannot be taken from {source} to {target}: "
                f"they lie outside it, or their CRS is wrong ({error})."
            ) from error
    return np.asarray(x, float), np.asarray(y, float)


@dataclasses.dataclass(frozen=True)
class Grid:
    crs: CRS | None
    transform: Affine
    width: int
    height: int

    def __post_init__(self) -> None:
        if self.width * self.height > MAX_PIXELS:
            raise RszooError(
                f"A raster of {self.width:,} × {self.height:,} pixels is past the limit of {MAX_PIXELS:,}."
            )

    @property
    def profile(self) -> dict[str, Any]:
        return {"crs": self.crs, "transform": self.transform, "width": self.width, "height": self.height}

    @property
    def bounds(self) -> Bounds:
        corners = np.array([0, 0, 1, 1]) * self.width, np.array([0, 1, 0, 1]) * self.height
        x, y = apply(self.transform, *corners)
        return x.min(), y.min(), x.max(), y.max()

    @property
    def resolution(self) -> float:
        return math.sqrt(abs(self.transform.determinant))

    def windows(self, height: int, width: int | None = None) -> list[Window]:
        """Tiles from the top left, row by row, that cover each pixel once. The last ones are cut short."""
        width = width or height
        return [
            Window(column, row, min(width, self.width - column), min(height, self.height - row))
            for row in range(0, self.height, height)
            for column in range(0, self.width, width)
        ]

    def preview_shape(self, side: int) -> tuple[int, int]:
        """The shape, shrunk if need be to `side` on its longer side."""
        shrink = max(self.width / side, self.height / side, 1)
        return max(round(self.height / shrink), 1), max(round(self.width / shrink), 1)

    def part(self, window: Window) -> "Grid":
        """The grid of a window, which may reach past the edges."""
        a, b, _, d, e, _ = self.transform[:6]
        x, y = apply(self.transform, window.col_off, window.row_off)
        return Grid(self.crs, Affine(a, b, x, d, e, y), window.width, window.height)

    def window_of(self, bounds: Bounds) -> Window | None:
        """The pixels that `bounds` reach into, or None if they lie outside."""
        left, bottom, right, top = bounds
        corners = np.array([left, left, right, right]), np.array([bottom, top, bottom, top])
        columns, rows = np.round(apply(~self.transform, *corners), 6)  # an edge on an edge adds no pixel
        column, row = max(math.floor(columns.min()), 0), max(math.floor(rows.min()), 0)
        width = min(math.ceil(columns.max()), self.width) - column
        height = min(math.ceil(rows.max()), self.height) - row
        return Window(column, row, width, height) if width > 0 and height > 0 else None

    def bounds_in(self, crs: CRS | None) -> Bounds:
        return self.bounds if crs == self.crs else warp.transform_bounds(self.crs, crs, *self.bounds)

    def reprojected(self, crs: CRS | None, resolution: float | None = None) -> "Grid":
        """A north-up grid in `crs` that covers this one, by default with pixels of about the same size."""
        left, bottom, right, top = self.bounds_in(crs)
        if not np.isfinite([left, bottom, right, top]).all() or left >= right:
            raise RszooError(f"The raster cannot be drawn in {crs}. Choose a CRS that covers its area.")
        if resolution is None:
            columns, rows = np.array([0, 1, 0]) + self.width / 2, np.array([0, 0, 1]) + self.height / 2
            corner = np.array(reproject_points(self.crs, crs, *apply(self.transform, columns, rows)))
            resolution = float(f"{math.sqrt(abs(np.linalg.det(corner[:, 1:] - corner[:, :1]))):.3g}")
        width, height = (math.ceil(round(side / resolution, 6)) for side in (right - left, top - bottom))
        return Grid(crs, Affine(resolution, 0, left, 0, -resolution, top), width, height)

    @property
    def pixel_metres(self) -> tuple[float, float] | None:
        """The ground height and width of the middle pixel; None if the CRS does not say."""
        metres = self.part(Window(0, self.height // 2, self.width, 1)).metres
        if metres is None or not metres.all():
            return None
        return float(metres[1, 0]), float(metres[0, 0])

    @functools.cached_property
    def metres(self) -> np.ndarray | None:
        """The ground width and height of a pixel in each row, (2, rows); None if the CRS does not say.

        A projection that is true to 1%, as UTM is, gives its nominal size. Degrees and Mercator are measured.
        """
        if not self.crs or not (self.crs.is_projected or self.crs.is_geographic):
            return None
        rows = np.arange(self.height) + 0.5
        middle = np.full(self.height, self.width / 2)

        def geocentric(across: float, down: float) -> np.ndarray:
            x, y = apply(self.transform, middle + across, rows + down)
            return np.array(warp.transform(self.crs, CRS.from_epsg(4978), x, y, np.zeros(self.height)))

        try:
            steps = [geocentric(0.5, 0) - geocentric(-0.5, 0), geocentric(0, 0.5) - geocentric(0, -0.5)]
        except CPLE_BaseError:  # the coordinates lie outside their CRS, or that is another planet's
            return None
        measured = np.linalg.norm(steps, axis=1)
        if not np.isfinite(measured).all():
            return None
        if self.crs.is_geographic:
            return measured
        a, b, _, d, e, _ = self.transform[:6]
        nominal = np.hypot([[a], [b]], [[d], [e]]) * self.crs.linear_units_factor[1] * np.ones(self.height)
        return nominal if np.allclose(measured.prod(0), nominal.prod(0), rtol=0.01, atol=0) else measured
