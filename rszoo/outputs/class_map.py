"""Class maps: GeoTIFFs of codes, with colours and names that a GIS shows.

Code 0 is unclassified, classes count from 1, and the type's largest value is nodata.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile
from rasterio.windows import Window

from rszoo.imagery.grid import Grid
from rszoo.outputs.files import output_file, write_text
from rszoo.outputs.geotiff import GEOTIFF, create_geotiff, sidecar
from rszoo.outputs.legend import PREVIEW_SIDE, class_colors, paint, write_preview
from rszoo.progress import progress

UNCLASSIFIED_NAME = "Unclassified"
TAGS = "RSZOO"  # our own metadata domain
_LEGEND_LINES = 30


def nodata_code(classes: int) -> int:
    return 255 if classes < 255 else 65535


def preview_path(path: str | Path) -> Path:
    """Named after the whole file name, so that it cannot replace a picture that was the map's source."""
    return Path(f"{path}.png")


def map_file(path: str | Path, *inputs: str | Path) -> Path:
    """`output_file` for a map and its preview."""
    path = output_file(path, GEOTIFF, *inputs)
    output_file(preview_path(path), [".png"], *inputs)
    return path


class AreaTally:
    """The pixels and the ground area of each code from 0 to `codes` - 1, window by window."""

    def __init__(self, grid: Grid, codes: int) -> None:
        self._row_hectares = None if grid.metres is None else grid.metres.prod(0) / 1e4
        self.pixels = np.zeros(codes, np.int64)
        self.hectares = None if grid.metres is None else np.zeros(codes)

    def add(self, window: Window, codes: np.ndarray) -> None:
        size = len(self.pixels)
        counts = np.bincount(codes.ravel(), minlength=size)[:size]
        self.pixels += counts
        if self._row_hectares is not None and self.hectares is not None:
            rows = self._row_hectares[window.toslices()[0]]
            if np.ptp(rows):
                self.hectares += np.bincount(codes.ravel(), rows.repeat(codes.shape[1]), size)[:size]
            else:
                self.hectares += counts * rows[0]


def write_class_map(
    path: str | Path,
    grid: Grid,
    class_names: Sequence[str],
    blocks: Iterable[tuple[Window, np.ndarray]],
    tags: Mapping[str, str] | None = None,
    activity: str = "Classifying",
) -> dict[str, Any]:
    """Write `blocks` of codes, and a PNG preview. Return the area of each class.

    Blocks may have any size and order, but must not overlap; what they leave out is nodata.
    """
    names, colors = [UNCLASSIFIED_NAME, *class_names], class_colors(class_names)
    nodata = nodata_code(len(class_names))
    dtype = np.min_scalar_type(nodata)
    tally = AreaTally(grid, len(names))
    step = -(-max(grid.width, grid.height) // PREVIEW_SIDE)
    preview = np.full((-(-grid.height // step), -(-grid.width // step)), nodata, dtype)
    with (
        create_geotiff(path, grid, count=1, dtype=dtype.name, nodata=nodata) as dataset,
        progress(activity, grid.width * grid.height, "pixels") as advance,
    ):
        dataset.write_colormap(1, {code: (*color, 255) for code, color in enumerate(colors)})
        dataset.set_band_description(1, "class")
        dataset.update_tags(ns=TAGS, class_names=json.dumps(names), **(tags or {}))
        for window, codes in blocks:
            dataset.write(codes.astype(dtype, copy=False)[None], window=window)
            tally.add(window, codes)
            sample = codes[-window.row_off % step :: step, -window.col_off % step :: step]
            row, column = -(-window.row_off // step), -(-window.col_off // step)
            preview[row : row + sample.shape[0], column : column + sample.shape[1]] = sample
            advance(codes.size)
    _write_category_names(path, names)
    total = int(tally.pixels.sum())
    classes: list[dict[str, Any]] = [
        {
            "code": code,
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
        (colors[row["code"]], f"{' '.join(row['name'].split())[:40]}  {row['share']:.1%}")
        for row in classes
        if row in largest and row["pixels"]
    ]
    write_preview(preview_path(path), paint(preview, colors), legend)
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


def read_class_names(dataset: Any) -> dict[int, str]:
    """The names of a raster's codes: GDAL's categories or attribute table, or else our tag in the file."""
    # rasterio has no call for either, but GDAL copies both into a VRT.
    with MemoryFile(ext=".vrt") as file:
        rasterio.shutil.copy(dataset, file.name, driver="VRT")
        band = ElementTree.fromstring(file.read().decode(errors="replace")).findall("VRTRasterBand")[0]
    names = [category.text or "" for category in band.iterfind("CategoryNames/Category")]
    names = names or json.loads(dataset.tags(ns=TAGS).get("class_names", "[]"))
    pairs = enumerate(names) if names else _attribute_table(band)
    return {code: name.strip() for code, name in pairs if name.strip()}


def _attribute_table(band: ElementTree.Element) -> list[tuple[int, str]]:
    fields = band.findall("GDALRasterAttributeTable/FieldDefn")
    usages = [field.findtext("Usage") for field in fields]  # 2 is a class's name, and 5 its value
    if "2" not in usages:
        return []
    rows = [[cell.text or "" for cell in row] for row in band.iterfind("GDALRasterAttributeTable/Row")]
    return [
        (int(float(row[usages.index("5")])) if "5" in usages else index, row[usages.index("2")])
        for index, row in enumerate(rows)
    ]
