"""Polygons, points or a label raster, laid on a raster's grid window by window."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.addresses import Address, as_address, as_path, public
from rszoo.imagery.grid import Grid
from rszoo.imagery.opening import open_on_grid, open_raster
from rszoo.imagery.rasters import BLOCK
from rszoo.labels.groups import group_points
from rszoo.labels.names import MAX_CLASSES, as_name, class_numbers, in_order, positions
from rszoo.labels.raster_names import read_class_names
from rszoo.labels.vectors import burn, read_vectors, vector_layers
from rszoo.progress import note

_NO_CLASS = {"na", "nodata", "no data", "unclassified", "unlabeled", "unlabelled", "background"}


_SIDE_BY_SIDE = 2.5  # pixels. Points this close are one group.


class Patch(NamedTuple):
    """The labelled pixels of one window."""

    window: Window
    where: np.ndarray  # flat positions in the window
    codes: np.ndarray  # keys of the labels' `names`
    groups: np.ndarray  # the polygon, point or block that each belongs to

    def cells(self, grid: Grid) -> np.ndarray:
        """Flat positions in the whole grid."""
        rows, columns = np.divmod(self.where, self.window.width)
        return (rows + self.window.row_off) * grid.width + columns + self.window.col_off


class Labels:
    """Iterate over it for patches; `names` is complete once that is done."""

    names: dict[int, str]
    unit: str  # what a group is

    def __init__(self, address: Address, grid: Grid) -> None:
        self.address, self.path, self.grid = address, public(address), grid
        self.name = as_path(address).name

    def _patches(self) -> Iterator[Patch]:
        raise NotImplementedError

    def usual_width(self) -> float:
        """Of a patch of one class, in pixels: four times its area over its perimeter. 0 for points."""
        raise NotImplementedError

    def codes_of(self, classes: Sequence[str]) -> list[int] | None:
        """The numbers that the labels give those classes, if a map should keep them."""
        return None

    def __iter__(self) -> Iterator[Patch]:
        empty = True
        for patch in self._patches():
            if len(patch.where):
                empty = False
                yield patch
        if empty:
            raise RszooError(
                f"{self.path} labels no pixel: it lies outside the raster, or is empty there. Check its CRS."
            )


def open_labels(path: str | Path, grid: Grid, field: str | None = None, layer: str | None = None) -> Labels:
    if grid.control:
        raise RszooError(
            "The raster is placed by control points that no affine transform fits. Warp it first."
        )
    if vector_layers(path := as_address(path)):
        return _VectorLabels(path, grid, field, layer)
    if field or layer:
        raise RszooError(f"{path} holds no polygons or points, so it takes no --field or --layer.")
    return _RasterLabels(path, grid)


class _VectorLabels(Labels):
    def __init__(self, path: Address, grid: Grid, field: str | None, layer: str | None) -> None:
        super().__init__(path, grid)
        self._shapes, fields = read_vectors(path, grid.crs, layer)
        path = self.path
        field = _class_field(path, fields, field)
        values = [as_name(value) for value in fields[field]]
        if "" in values:
            raise RszooError(
                f"{path}: feature {values.index('') + 1} has no {field!r}. Fill it in, or delete it."
            )
        names = in_order(values)
        if len(names) > MAX_CLASSES:
            raise RszooError(
                f"{path}: {field!r} has over {MAX_CLASSES} values. Choose the class with --field."
            )
        self._shapes, owners = shapely.get_parts(self._shapes, return_index=True)
        self.names, self._codes = dict(enumerate(names)), positions(values, names)[owners]
        self.unit = "polygons" if shapely.get_dimensions(self._shapes).max() else "points"
        self._groups = np.arange(len(self._shapes))
        if self.unit == "points":
            places = shapely.get_coordinates(self._shapes)
            self._groups = group_points(places, self._codes, _SIDE_BY_SIDE * grid.resolution)

    def usual_width(self) -> float:
        widths = 4 * shapely.area(self._shapes) / np.maximum(shapely.length(self._shapes), 1e-30)
        return float(np.median(widths)) / self.grid.resolution

    def _patches(self) -> Iterator[Patch]:
        tree, used, disputed = shapely.STRtree(self._shapes), np.zeros(len(self._shapes), bool), 0
        for window in self.grid.windows(BLOCK):
            part = self.grid.part(window)
            near = np.sort(tree.query(shapely.box(*part.bounds)))
            if not len(near):
                continue
            # Burnt in both orders of class, a pixel comes out differently only where two classes claim it.
            near = near[np.argsort(self._codes[near], kind="stable")]
            top, bottom = (burn(self._shapes[order], order, part).ravel() for order in (near, near[::-1]))
            where = np.flatnonzero(top >= 0)
            top, bottom = top[where], bottom[where]
            used[top] = used[bottom] = True
            agreed = self._codes[top] == self._codes[bottom]
            disputed += int((~agreed).sum())
            yield Patch(window, where[agreed], self._codes[top[agreed]], self._groups[top[agreed]])
        if disputed:
            note(f"{disputed:,} pixels have two different classes in {self.name}, and are left out.")
        if used.any() and not used.all():
            note(f"{(~used).sum():,} of {len(used):,} {self.unit} are outside the raster, or hold no pixel.")


def _class_field(path: str, fields: dict[str, Any], wanted: str | None) -> str:
    if wanted is not None:
        matches = [name for name in fields if name.casefold() == wanted.casefold()]
        if not matches:
            raise unknown("field", wanted, fields)
        return wanted if wanted in matches else matches[0]
    candidates = [
        name
        for name, values in fields.items()
        if name.casefold() not in ("id", "fid", "objectid")
        and any(map(as_name, values))
        and (values.dtype.kind in "Oiub" or (values.dtype.kind == "f" and not np.nansum(values % 1)))
    ]
    if len(candidates) != 1:
        choices = first_few(candidates or fields, 20) or "it has no fields"
        raise RszooError(f"Name the class field of {path} with --field: {choices}.")
    return candidates[0]


class _RasterLabels(Labels):
    unit = "blocks"

    def __init__(self, path: Address, grid: Grid) -> None:
        super().__init__(path, grid)
        with open_raster(path) as raster:
            dataset, own = raster.dataset, raster.grid
            if dataset.count != 1:
                raise RszooError(f"{self.path} has {dataset.count} bands, but a label raster has one.")
            self._given = read_class_names(dataset)
            self._blank = [code for code, name in self._given.items() if name.casefold() in _NO_CLASS]
            self._zero_is_blank = MaskFlags.all_valid in dataset.mask_flag_enums[0] and 0 not in self._given
        covered = grid.window_of(own.bounds_in(grid.crs)) if own.crs and grid.crs else None
        # Wide enough to part neighbours, and enough of them to split.
        shorter = min((covered or grid).width, (covered or grid).height)
        self._side = int(np.clip(shorter // 8, 2, 128))
        self.names = {}

    def codes_of(self, classes: Sequence[str]) -> list[int] | None:
        codes = {name: code for code, name in sorted(self.names.items(), reverse=True)}
        return class_numbers([str(codes[name]) for name in classes])

    def usual_width(self) -> float:
        pixels = edges = 0
        for patch in itertools.islice((each for each in self._patches() if len(each.where)), 16):
            codes = np.full((patch.window.height, patch.window.width), -1)
            codes.flat[patch.where] = patch.codes
            pixels += len(patch.where)
            edges += sum(int(np.count_nonzero(np.diff(codes, axis=axis))) for axis in (0, 1))
        return 2 * pixels / max(edges, 1)

    def _patches(self) -> Iterator[Patch]:
        zeros = 0
        with open_on_grid(self.address, self.grid) as raster:
            for window in self.grid.windows(BLOCK):
                values = raster.read(window).floats().ravel()
                if self._zero_is_blank:
                    zeros += int((values == 0).sum())
                    values[values == 0] = np.nan
                where = np.flatnonzero(np.isfinite(values) & ~np.isin(values, self._blank))
                found = np.unique(values[where])
                if (found % 1).any() or len({*self.names, *found.tolist()}) > MAX_CLASSES:
                    raise RszooError(
                        f"{self.path} is not a label raster of up to {MAX_CLASSES} whole numbers."
                    )
                self.names |= {code: self._given.get(code, str(code)) for code in found.astype(int).tolist()}
                patch = Patch(window, where, values[where].astype(np.int64), where)
                rows, columns = np.divmod(patch.cells(self.grid), self.grid.width)
                yield patch._replace(groups=rows // self._side * self.grid.width + columns // self._side)
        if zeros:
            note(f"{self.name} has no nodata value, so 0 is taken as unlabelled. Set one to keep class 0.")
