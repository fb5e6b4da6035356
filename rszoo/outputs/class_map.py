"""Class maps: Cloud Optimized GeoTIFFs of codes, with colours and names that a GIS shows.

Code 0 is unclassified, classes count from 1, and the type's largest value is nodata. Classes that are numbers
keep them; if one is 0, unclassified is the value below nodata.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from rasterio.windows import Window

from rszoo.imagery.grid import Grid
from rszoo.labels.names import class_numbers
from rszoo.outputs.files import together, write_text
from rszoo.outputs.geotiff import TAGS, create_cog, sidecar
from rszoo.outputs.legend import PREVIEW_SIDE, class_colors, paint, write_preview
from rszoo.progress import progress

UNCLASSIFIED_NAME = "Unclassified"
_PREFIX = "RSZOO_"  # of tags in the default domain, which survive a copy by GDAL
_LEGEND_LINES = 30


def nodata_code(classes: int) -> int:
    return 255 if classes < 255 else 65535


def preview_path(path: str | Path) -> Path:
    """Named after the whole file name, so that it cannot replace a picture that was the map's source."""
    return Path(f"{path}.png")


def read_tag(dataset: Any, name: str) -> str | None:
    return dataset.tags().get(_PREFIX + name.upper()) or dataset.tags(ns=TAGS).get(name)


class AreaTally:
    """The pixels and the ground area of each code from 0 to `codes` - 1, window by window."""

    def __init__(self, grid: Grid, codes: int) -> None:
        self._grid, self.pixels = grid, np.zeros(codes, np.int64)
        self.hectares = None if grid.metres is None else np.zeros(codes)

    def add(self, window: Window, codes: np.ndarray) -> None:
        size = len(self.pixels)
        counts = np.bincount(codes.ravel(), minlength=size)[:size]
        self.pixels += counts
        if self.hectares is not None:
            each = self._grid.square_metres(window) / 1e4
            self.hectares += (
                np.bincount(codes.ravel(), each.ravel(), size)[:size] if each.ndim else counts * each
            )


def _stored_codes(class_names: Sequence[str], codes: Sequence[int] | None) -> tuple[list[int], int]:
    """The codes of unclassified and of each class, and that of nodata."""
    own = list(codes or class_numbers(class_names) or range(1, len(class_names) + 1))
    nodata = nodata_code(max(own) + (0 in own))
    return [nodata - 1 if 0 in own else 0, *own], nodata


@together()
def write_class_map(
    path: str | Path,
    grid: Grid,
    class_names: Sequence[str],
    blocks: Iterable[tuple[Window, np.ndarray]],
    tags: Mapping[str, str] | None = None,
    activity: str = "Classifying",
    class_codes: Sequence[int] | None = None,
) -> dict[str, Any]:
    """Write `blocks` of codes, and a PNG preview. Return the area of each class.

    In a block, classes count from 1, and nodata is `nodata_code`. Blocks may have any size and order, but
    must not overlap; what they leave out is nodata.
    """
    names, colors = [UNCLASSIFIED_NAME, *class_names], class_colors(class_names)
    (stored, nodata), missing = _stored_codes(class_names, class_codes), nodata_code(len(class_names))
    recoding = np.full(missing + 1, nodata, np.min_scalar_type(nodata))
    recoding[: len(stored)] = stored
    dtype, as_given = recoding.dtype, stored == list(range(len(stored)))
    categories = [""] * (max(stored) + 1)
    for code, name in zip(stored, names, strict=True):
        categories[code] = name
    tally = AreaTally(grid, len(names))
    step = -(-max(grid.width, grid.height) // PREVIEW_SIDE)
    preview = np.full((-(-grid.height // step), -(-grid.width // step)), missing, np.min_scalar_type(missing))
    with (
        create_cog(path, "class map", grid, dtype=dtype.name, nodata=nodata) as dataset,
        progress(activity, grid.width * grid.height, "pixels") as advance,
    ):
        dataset.write_colormap(1, {code: (*color, 255) for code, color in zip(stored, colors, strict=True)})
        dataset.set_band_description(1, "class")
        own = {"class_names": json.dumps(categories), **(tags or {})}
        dataset.update_tags(**{_PREFIX + name.upper(): value for name, value in own.items()})
        for window, codes in blocks:
            dataset.write(
                (codes.astype(dtype, copy=False) if as_given else recoding[codes])[None], window=window
            )
            tally.add(window, codes)
            sample = codes[-window.row_off % step :: step, -window.col_off % step :: step]
            row, column = -(-window.row_off // step), -(-window.col_off // step)
            preview[row : row + sample.shape[0], column : column + sample.shape[1]] = sample
            advance(codes.size)
    _write_category_names(path, categories)
    total = int(tally.pixels.sum())
    classes: list[dict[str, Any]] = [
        {
            "code": stored[code],
            "name": name,
            "pixels": int(tally.pixels[code]),
            "share": int(tally.pixels[code]) / max(total, 1),
            "hectares": None if tally.hectares is None else float(tally.hectares[code]),
        }
        for code, name in enumerate(names)
        if code or tally.pixels[0]
    ]
    largest = sorted(classes, key=lambda row: -row["pixels"])[:_LEGEND_LINES]
    legend = [
        (colors[stored.index(row["code"])], f"{' '.join(row['name'].split())[:40]}  {row['share']:.1%}")
        for row in classes
        if row in largest and row["pixels"]
    ]
    pixel = grid.pixel_metres
    write_preview(preview_path(path), paint(preview, colors), legend, pixel and pixel[1] * step)
    return {
        "map": str(path),
        "preview": str(preview_path(path)),
        "classes": classes,
        "nodata_pixels": grid.width * grid.height - total,
    }


def _write_category_names(path: str | Path, names: Sequence[str]) -> None:
    root = ElementTree.Element("PAMDataset")
    categories = ElementTree.SubElement(
        ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames"
    )
    for name in names:
        ElementTree.SubElement(categories, "Category").text = name
    ElementTree.indent(root)
    write_text(sidecar(path), ElementTree.tostring(root, encoding="unicode") + "\n")
