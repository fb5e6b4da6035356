"""`map_raster`: from a raster of any size to a class map and a confidence map."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.imagery.places import OUTLINES_TAG
from rszoo.imagery.rasters import BLOCK
from rszoo.imagery.sources import ImagerySource
from rszoo.inference.classifier import Classifier
from rszoo.inference.maps.cells import Cells, classify_cells
from rszoo.inference.maps.tiles import Tiles, choose_bands, open_tiles
from rszoo.inference.maps.tiling import Tiling, natural_tile
from rszoo.outputs.files import together
from rszoo.outputs.unfamiliar import UnfamiliarFile


def map_raster(
    model: str | Path,
    raster: str | Path,
    out: str | Path,
    *,
    network: Any = None,
    tile: int | None = None,
    overlap: float | None = None,
    smooth: float = 0.0,
    min_area: float = 0.0,
    polygons: str | Path | None = None,
    bands: Sequence[int] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    any_range: bool = False,
    keep_clouds: bool = False,
    device: str | None = None,
    precision: str = "float32",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Classify a raster tile by tile, as `rszoo map` does. Under `torchrun` the rows of tiles are shared.

    It writes `out` on the raster's grid, and beside it a preview and maps of confidence and unfamiliarity.
    `network` and the options from `bands` to `precision` are those of `Classifier`.

    Args:
        raster: A raster, its URL, a Landsat or Sentinel-2 product, or a STAC item.
        tile: The side in pixels. By default that which covers the ground of a training scene.
        overlap: The share of a tile that the next one repeats. Their probabilities are averaged. By default
            0, or up to 0.75 for a model that was trained on a raster's labels.
        smooth: The deviation, in pixels, of a Gaussian that blurs the probabilities.
        min_area: In hectares. A smaller patch takes the class of its largest neighbour.
        polygons: A GeoPackage to write, with a polygon for each patch of one class.
        nodata: A mark of missing data that the file does not declare. By default that of a black or white
            collar, if there is one; NaN for none.
        keep_clouds: Classify a product's clouds and shadows, which are otherwise nodata.
        overwrite: Replace files that rszoo did not write.

    Returns:
        The paths written, the tiling, the `unfamiliar_share`, and the area of each of the `classes`.

    Raises:
        RszooError: The raster does not fit the model or holds no data, or an output is also an input.
    """
    source = ImagerySource(raster, keep_clouds, offset if scale is None else None)
    offset, engine = None if source.product and scale is None else offset, Engine.start(device)
    classifier = Classifier(
        model,
        network=network,
        bands=bands,
        scale=scale,
        offset=offset,
        any_range=any_range,
        device=engine.device,
        precision=precision,
    )
    names, description = classifier.class_names, classifier.description
    with source.open() as opened:
        numbers = choose_bands(opened, classifier.converter)
    with source.open(numbers) as opened:
        opened = opened.with_nodata(nodata)
        grid, threads = opened.grid, 1 if opened.one_thread else None
        files = description.task.map_files(out, polygons, source.files, overwrite, grid, min_area)
        unfamiliar = UnfamiliarFile(files.path, bool(description.familiarity), source.files, overwrite)
        converter = Tiles(opened, classifier.converter).checked_converter()
    sides = natural_tile(grid, description, source.name) if tile is None else (tile, tile)
    overlap = 1 - (description.map_step or 1) if overlap is None else overlap
    tiling, rows = Tiling.of(grid, sides, overlap, bool(description.map_step)), max(sides[0], BLOCK)
    opener = functools.partial(
        open_tiles, source, numbers, opened.nodata, converter, description.scene_pixels, rows
    )
    cells = classify_cells(opener, tiling, classifier, engine, threads, smooth)
    if not cells.tiles:
        raise RszooError(f"{source.name} holds no data: every pixel is nodata, masked or cloud.")

    def write() -> dict[str, Any]:
        tags, pixel = (
            {OUTLINES_TAG: description.footprints} if description.footprints else {},
            grid.pixel_metres,
        )
        missing = unfamiliar.nodata(files.nodata(len(names)))
        painted = ((window, _paint(cells, tiling, missing, window)) for window in grid.windows(BLOCK))
        with together(), unfamiliar.taking(painted, grid) as blocks:
            report = files.write(names, blocks, tags, description.class_codes, "Writing the maps")
        return report | {
            **unfamiliar.report(),
            "tiles": cells.tiles,
            "tile_pixels": list(sides),
            "tile_metres": pixel and [round(side * size, 2) for side, size in zip(sides, pixel, strict=True)],
            "overlap": round(overlap, 4),
        }

    return engine.on_main(write)


def _paint(cells: Cells, tiling: Tiling, nodata: np.ndarray, window: Window) -> np.ndarray:
    """The window's layers. `nodata` has a value for each."""
    rows, columns = (
        np.unique(np.arange(*span) // axis.stride, return_counts=True)
        for span, axis in zip(window.toranges(), (tiling.down, tiling.across), strict=True)
    )
    under = np.ix_(rows[0], columns[0])
    layers = cells.layers[:, under[0], under[1]].astype(nodata.dtype).repeat(columns[1], 2).repeat(rows[1], 1)
    np.copyto(layers, nodata[:, None, None], where=cells.gaps.missing(window))
    return layers
