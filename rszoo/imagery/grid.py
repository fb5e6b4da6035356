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
    # rasterio's `gcps` or `rpcs`, if no affine transform fits the raster. `transform` is then rough.
    control: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if self.width * self.height > MAX_PIXELS:
            raise RszooError(
                f"A raster of {self.width:,} × {self.height:,} pixels is past the limit of {MAX_PIXELS:,}."
            )

    @property
    def profile(self) -> dict[str, Any]:
        return {
            "crs": self.crs,
            "width": self.width,
            "height": self.height,
            **(self.control or {"transform": self.transform}),
        }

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

    def moved(self, x: float, y: float) -> "Grid":
        a, b, c, d, e, f = self.transform[:6]
        return Grid(self.crs, Affine(a, b, c + x, d, e, f + y), self.width, self.height)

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
        if not np.isfinite([left, bottom, right, top]).all() or left >= right or self._is_torn_in(crs):
            raise RszooError(f"The raster cannot be drawn in {crs}. Choose a CRS that covers its area.")
        if resolution is None:
            columns, rows = np.array([0, 1, 0]) + self.width / 2, np.array([0, 0, 1]) + self.height / 2
            corner = np.array(reproject_points(self.crs, crs, *apply(self.transform, columns, rows)))
            resolution = float(f"{math.sqrt(abs(np.linalg.det(corner[:, 1:] - corner[:, :1]))):.3g}")
        width, height = (math.ceil(round(side / resolution, 6)) for side in (right - left, top - bottom))
        return Grid(crs, Affine(resolution, 0, left, 0, -resolution, top), width, height)

    def _is_torn_in(self, crs: CRS | None) -> bool:
        """Whether its edge jumps across the map, as at 180° in Mercator. Bounds would then span the world."""
        side = np.linspace(0, 1, 33)
        columns = np.concatenate([side, np.ones(33), side[::-1], np.zeros(33)]) * self.width
        rows = np.concatenate([np.zeros(33), side, np.ones(33), side[::-1]]) * self.height
        edge = np.array(reproject_points(self.crs, crs, *apply(self.transform, columns, rows)))
        steps = np.abs(np.diff(edge[0]))
        return bool(steps.max() > 0.75 * np.ptp(edge[0]) > 20 * np.median(np.hypot(*np.diff(edge))))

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
        if (steps := self._steps(np.arange(self.height) + 0.5, np.full(self.height, self.width / 2))) is None:
            return None
        if self._nominal is None:
            return np.linalg.norm(steps, axis=1)
        a, b, _, d, e, _ = self.transform[:6]
        return np.hypot([[a], [b]], [[d], [e]]) * self.crs.linear_units_factor[1] * np.ones(self.height)

    def square_metres(self, window: Window) -> np.ndarray:
        """The ground area of each pixel of a grid that has `metres`; one number if all have the same."""
        if self._nominal is not None:
            return np.array(self._nominal)
        rows, columns, areas = self._areas
        down, across = (np.arange(*span) + 0.5 for span in window.toranges())
        in_rows = np.array([np.interp(down, rows, column) for column in areas.T])
        return in_rows.T @ np.array([np.interp(across, columns, weight) for weight in np.eye(len(columns))])

    @functools.cached_property
    def _nominal(self) -> float | None:
        """A pixel's area by the CRS's units, if that is true on the ground to 1%, however it is sheared."""
        if not self.crs or not self.crs.is_projected:
            return None
        area = abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2
        return area if np.allclose(self._areas[2], area, rtol=0.01, atol=0) else None

    @functools.cached_property
    def _areas(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, columns, and a pixel's area at each. A world map's corners may lie off the globe."""
        rows = np.linspace(0.5, self.height - 0.5, min(self.height, 513))
        for columns in (np.linspace(0.5, self.width - 0.5, min(self.width, 17)), np.array([self.width / 2])):
            if (steps := self._steps(rows.repeat(len(columns)), np.tile(columns, len(rows)))) is not None:
                return (
                    rows,
                    columns,
                    np.linalg.norm(np.cross(steps[0], steps[1], axis=0), axis=0).reshape(len(rows), -1),
                )
        return rows, columns, np.full((len(rows), 1), np.nan)

    def _steps(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
        """One pixel across and one down at each place, as vectors from the Earth's centre: (2, 3, places)."""

        def geocentric(across: float, down: float) -> np.ndarray:
            x, y = apply(self.transform, columns + across, rows + down)
            return np.array(warp.transform(self.crs, CRS.from_epsg(4978), x, y, np.zeros(len(rows))))

        try:
            steps = np.array(
                [geocentric(0.5, 0) - geocentric(-0.5, 0), geocentric(0, 0.5) - geocentric(0, -0.5)]
            )
        except CPLE_BaseError:  # the coordinates lie outside their CRS, or that is another planet's
            return None
        return steps if np.isfinite(steps).all() else None
