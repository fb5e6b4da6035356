"""What `map` and `pixels classify` hand in: a class map, its confidence, a preview, and perhaps polygons."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.features import sieve
from rasterio.windows import Window

from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid
from rszoo.imagery.rasters import BLOCK
from rszoo.outputs.class_map import nodata_code, preview_path, write_class_map
from rszoo.outputs.files import together
from rszoo.outputs.geotiff import create_cog, geotiff_type
from rszoo.outputs.polygons import POLYGONS, write_polygons
from rszoo.outputs.targets import PNG, output_file

NO_CONFIDENCE = 255
Block = tuple[Window, Any]  # codes as `write_class_map` takes them, and percent


class MapFiles:
    """The paths are checked at once, before any work."""

    def __init__(
        self,
        out: str | Path,
        polygons: str | Path | None,
        inputs: Collection[str | Path],
        overwrite: bool,
        grid: Grid,
        min_area: float = 0,
    ) -> None:
        self.grid, self.path = grid, output_file(out, geotiff_type("class map"), inputs, overwrite)
        beside_ours = overwrite or self.path.exists()
        output_file(preview_path(self.path), PNG, inputs, beside_ours)
        confidence = self.path.with_suffix(f".confidence{self.path.suffix}")
        self.confidence = output_file(confidence, geotiff_type("confidence"), inputs, beside_ours)
        self.polygons = output_file(polygons, POLYGONS, inputs, overwrite) if polygons else None
        self._min_pixels = _pixels_in(min_area, grid)

    def nodata(self, classes: int) -> np.ndarray:
        """The value for it in each layer of a block."""
        return np.array([code := nodata_code(classes), NO_CONFIDENCE], np.min_scalar_type(code))

    @together()
    def write(
        self,
        class_names: Sequence[str],
        blocks: Iterable[Block],
        tags: Mapping[str, str],
        class_codes: Sequence[int] | None,
        activity: str,
    ) -> dict[str, Any]:
        if self._min_pixels > 1:
            blocks = _sieved(blocks, self.grid, self._min_pixels, nodata_code(len(class_names)))
        with create_cog(
            self.confidence, "confidence", self.grid, dtype="uint8", nodata=NO_CONFIDENCE
        ) as file:
            file.descriptions, file.units = ("confidence",), ("percent",)

            def codes() -> Iterator[tuple[Window, np.ndarray]]:
                for window, (own, percent) in blocks:
                    file.write(percent[None].astype(np.uint8, copy=False), window=window)
                    yield window, own

            report = write_class_map(self.path, self.grid, class_names, codes(), tags, activity, class_codes)
        if self.polygons:
            write_polygons(self.path, self.polygons)
        return report | {"confidence": str(self.confidence), "polygons": self.polygons and str(self.polygons)}


def _pixels_in(hectares: float, grid: Grid) -> int:
    if not 0 <= hectares < math.inf:
        raise RszooError(f"--min-area must be 0 hectares or more, not {hectares:g}.")
    if not hectares:
        return 0
    if grid.metres is None:
        raise RszooError("--min-area is in hectares, and the raster has no CRS that gives its pixels a size.")
    each = grid.square_metres(Window(grid.width // 2, grid.height // 2, 1, 1)).item()
    if (count := math.ceil(round(hectares * 1e4 / each, 6))) >= grid.width * grid.height:
        raise RszooError(f"--min-area is {hectares:g} hectares, which is the whole raster or more.")
    return count


def _sieved(blocks: Iterable[Block], grid: Grid, least: int, nodata: int) -> Iterator[Block]:
    """Each patch of fewer pixels takes its largest neighbour's class, whose probability there is unknown.

    A patch can reach anywhere, so the whole map is held: about four bytes a pixel.
    """
    codes = np.full((grid.height, grid.width), nodata, np.min_scalar_type(nodata))
    percent = np.full(codes.shape, NO_CONFIDENCE, np.uint8)
    for window, (own, confidence) in blocks:
        codes[window.toslices()], percent[window.toslices()] = own, confidence
    merged = sieve(codes, least, mask=codes != nodata)
    for window in grid.windows(BLOCK):
        at = window.toslices()
        yield window, (merged[at], percent[at] * (merged[at] == codes[at]))
