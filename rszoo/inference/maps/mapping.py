"""`map_raster`: from a raster of any size to a class map and a confidence map."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid
from rszoo.imagery.opening import open_raster, source_files
from rszoo.imagery.places import OUTLINES_TAG
from rszoo.imagery.rasters import BLOCK, Raster
from rszoo.imagery.windows import map_windows
from rszoo.inference.classifier import Classifier
from rszoo.inference.maps.cells import Cells, OpenTiles, classify_cells
from rszoo.inference.maps.tiles import Tiles, choose_bands, open_tiles
from rszoo.inference.maps.tiling import Tiling, natural_tile
from rszoo.outputs.class_map import map_file, nodata_code, write_class_map
from rszoo.outputs.files import together
from rszoo.outputs.geotiff import create_geotiff, geotiff_type
from rszoo.outputs.polygons import POLYGONS, write_polygons
from rszoo.outputs.targets import output_file

_NO_CONFIDENCE = 255


def confidence_path(path: Path) -> Path:
    return path.with_suffix(f".confidence{path.suffix}")


def map_raster(
    model: str | Path,
    raster: str | Path,
    out: str | Path,
    *,
    tile: int | None = None,
    overlap: float = 0.0,
    polygons: str | Path | None = None,
    bands: Sequence[int] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    any_range: bool = False,
    device: str | None = None,
    precision: str = "float32",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Classify a raster tile by tile, as `rszoo map` does. Under `torchrun` the rows of tiles are shared.

    It writes `out` on the raster's own grid, and beside it a confidence map and a PNG preview.
    The options from `bands` to `precision` are those of `Classifier`.

    Args:
        tile: The side in pixels. By default that which covers the ground of a training scene.
        overlap: The share of a tile that the next one repeats. Their probabilities are averaged.
        polygons: A GeoPackage to write, with a polygon for each patch of one class.
        nodata: A mark of missing data that the file does not declare. By default that of a black or white
            collar, if there is one; NaN for none.
        overwrite: Replace files that rszoo did not write.

    Returns:
        The paths written, the tiling, and the pixels, share and hectares of each of the `classes`.

    Raises:
        RszooError: The raster does not fit the model or holds no data, or an output is also an input.
    """
    source = Path(raster).expanduser()
    inputs = source_files(source)
    target, vectors = map_file(out, inputs, overwrite), None
    if polygons:
        vectors = output_file(polygons, POLYGONS, inputs, overwrite)
    output_file(confidence_path(target), geotiff_type("confidence"), inputs, overwrite or target.exists())
    engine = Engine.start(device)
    classifier = Classifier(
        model,
        bands=bands,
        scale=scale,
        offset=offset,
        any_range=any_range,
        device=engine.device,
        precision=precision,
    )
    with open_raster(source) as opened:
        names, grid = classifier.class_names, opened.grid
        numbers = choose_bands(opened, classifier.converter, str(raster))
        nodata = Raster(opened.dataset, numbers, str(raster)).undeclared_nodata(nodata)
        # Strips span the raster, so threads would each decode the same ones.
        threads = 1 if opened.in_strips and opened.dataset.compression else None
    opener = functools.partial(open_tiles, source, numbers, classifier.converter, nodata)
    with opener() as tiles:
        opener = functools.partial(open_tiles, source, numbers, tiles.checked_converter(), nodata)
    sides = natural_tile(grid, classifier.description, str(raster)) if tile is None else (tile, tile)
    tiling = Tiling.of(grid, sides, overlap)
    opener = functools.partial(opener, rows=max(sides[0], BLOCK))
    cells = classify_cells(opener, tiling, classifier.probabilities, len(names), engine, threads)
    if not cells.tiles:
        raise RszooError(f"{raster} holds no data: every pixel is nodata or masked.")

    @together()
    def write() -> dict[str, Any]:
        places = classifier.description.footprints
        report = _write_maps(target, grid, names, cells, tiling, opener, threads, places)
        if vectors:
            write_polygons(target, vectors)
        pixel = grid.pixel_metres
        return report | {
            "confidence": str(confidence_path(target)),
            "polygons": vectors and str(vectors),
            "tiles": cells.tiles,
            "tile_pixels": list(sides),
            "tile_metres": pixel and [round(side * size, 2) for side, size in zip(sides, pixel, strict=True)],
            "overlap": overlap,
        }

    return engine.on_main(write)


def _write_maps(
    path: Path,
    grid: Grid,
    names: Sequence[str],
    cells: Cells,
    tiling: Tiling,
    opener: OpenTiles,
    threads: int | None,
    places: str,
) -> dict[str, Any]:
    nodata = nodata_code(len(names))

    def paint(tiles: Tiles, window: Window) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = (
            np.unique(np.arange(*span) // axis.stride, return_counts=True)
            for span, axis in zip(window.toranges(), (tiling.down, tiling.across), strict=True)
        )
        under = np.ix_(rows[0], columns[0])
        codes, percent = (
            each.repeat(columns[1], 1).repeat(rows[1], 0)
            for each in (cells.codes[under].astype(np.min_scalar_type(nodata)), cells.percent[under])
        )
        if not cells.whole[under].all():  # only then is the raster read again, for its mask
            missing = ~tiles.valid(window) if cells.codes[under].any() else np.s_[:]
            codes[missing], percent[missing] = nodata, _NO_CONFIDENCE
        return codes, percent

    with (
        create_geotiff(
            confidence_path(path), "confidence", grid, count=1, dtype="uint8", nodata=_NO_CONFIDENCE
        ) as confidence,
        map_windows(paint, opener, grid.windows(BLOCK), threads) as painted,
    ):
        confidence.descriptions, confidence.units = ("confidence",), ("percent",)

        def blocks() -> Iterator[tuple[Window, np.ndarray]]:
            for window, (codes, percent) in painted:
                confidence.write(percent[None], window=window)
                yield window, codes

        return write_class_map(
            path, grid, names, blocks(), {OUTLINES_TAG: places} if places else {}, activity="Writing the maps"
        )
