"""The names of a raster's codes, wherever a GIS keeps them."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import MemoryFile

from rszoo.outputs.class_map import read_tag


def read_class_names(dataset: Any) -> dict[int, str]:
    """The names of a raster's codes: GDAL's categories or attribute table, or else our tag in the file."""
    # rasterio has no call for either, but GDAL copies both into a VRT.
    with MemoryFile(ext=".vrt") as file:
        rasterio.shutil.copy(dataset, file.name, driver="VRT")
        band = ElementTree.fromstring(file.read().decode(errors="replace")).findall("VRTRasterBand")[0]
    names = [category.text or "" for category in band.iterfind("CategoryNames/Category")]
    names = names or json.loads(read_tag(dataset, "class_names") or "[]")
    pairs = (
        enumerate(names) if names else _attribute_table(band) or _esri_table(Path(f"{dataset.name}.vat.dbf"))
    )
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


def _esri_table(path: Path) -> list[tuple[int, str]]:
    """ArcGIS's attribute table. Of several text fields, the class's is the one that says so, or the first."""
    if not path.is_file():
        return []
    import pyogrio.raw

    meta, _, _, columns = pyogrio.raw.read(path.absolute(), read_geometry=False)
    fields = {name.casefold(): column for name, column in zip(meta["fields"], columns, strict=True)}
    texts = sorted(
        (n for n in fields if fields[n].dtype.kind == "O"),
        key=lambda n: not re.search("class|name|label|cover", n),
    )
    if "value" not in fields or not texts:
        return []
    return [(int(code), name or "") for code, name in zip(fields["value"], fields[texts[0]], strict=True)]
