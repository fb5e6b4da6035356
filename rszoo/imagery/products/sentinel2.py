"""The bands of a Sentinel-2 product: a .SAFE folder, its zip, or band files without their metadata."""

import contextlib
import dataclasses
import math
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import numpy as np

from rszoo.errors import RszooError, first_few
from rszoo.imagery.addresses import Address, as_path, exists
from rszoo.imagery.bands import SENTINEL2
from rszoo.imagery.files import is_clutter
from rszoo.imagery.opening import open_raster
from rszoo.imagery.products.loose import date_in
from rszoo.imagery.products.product import Band, Product
from rszoo.imagery.products.quality import CloudLayers, Quality, SceneClasses
from rszoo.imagery.products.radiometry import COMMON_BANDS, SURFACE, TOA, Radiometry
from rszoo.progress import note

METADATA = ("MTD_MSIL1C.xml", "MTD_MSIL2A.xml")
OFFSET = -1000  # of processing baseline 04.00 and later
_OFFSET_SINCE = "2022-01-25"
_MAX_BYTES = 4 << 20  # real metadata has about 55 KB
_FILE = re.compile(r"(?:^|_)(B0[1-9]|B8A|B1[0-2]|SCL)(?:_(\d\d)m)?$", re.IGNORECASE)
_SIGN = re.compile(r"T\d\d[A-Z]{3}_|S2[A-D]_|(?i:sentinel|(?:^|[_/])(?:B0\d|B8A|B12|SCL)(?:_\d\dm)?\.\w+$)")
_IMAGES = (".jp2", ".tif", ".tiff")


def radiometry(unit: str, offset: float, quantification: float = 10_000) -> Radiometry:
    return Radiometry(unit, 1 / quantification, offset / quantification, fill=0, saturated=65_535)


def band_id(address: Address) -> str | None:
    """Such as B02 or SCL."""
    match = _FILE.search(as_path(address).stem)
    return match[1].upper() if match and as_path(address).suffix.lower() in _IMAGES else None


def _finest(files: Sequence[Address]) -> dict[str, Address]:
    ranked = sorted(files, key=lambda file: re.findall(r"_(\d\d)m$", as_path(file).stem), reverse=True)
    return {key: file for file in ranked if (key := band_id(file))}


def metadata_in(folder: Path) -> list[Path]:
    """Those of the products in `folder`, which may be a .SAFE or hold them."""
    return [
        file for pattern in ("", "*/") for name in METADATA for file in sorted(folder.glob(pattern + name))
    ]


def read_safe(metadata: Path) -> Product:
    files = sorted(file for file in metadata.parent.rglob("*") if not is_clutter(file.name))
    with metadata.open("rb") as file:
        return _product(file.read(_MAX_BYTES), str(metadata), files)


def read_zip(path: Path) -> Product:
    """GDAL reads the bands where they lie in the archive."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [PurePosixPath(name) for name in archive.namelist()]
            members = [each for each in members if not any(map(is_clutter, each.parts))]
            if len(found := [each for each in members if each.name in METADATA]) != 1:
                raise RszooError(
                    f"{path} must hold one Sentinel-2 product, with its {' or '.join(METADATA)}."
                )
            with archive.open(str(found[0])) as file:
                content = file.read(_MAX_BYTES)
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise RszooError(f"{path} is cut short, or is not a zip file. Download it again.") from error
    return _product(content, str(path), [f"/vsizip/{{{path.absolute()}}}/{each}" for each in members])


def _product(content: bytes, name: str, files: Sequence[Address]) -> Product:
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise RszooError(f"{name} is cut short, or is not Sentinel-2 metadata. Download it again.") from error

    def number(element: ElementTree.Element | None, what: str) -> float:
        with contextlib.suppress(ValueError):
            if math.isfinite(value := float("" if element is None else element.text or "")):
                return value
        raise RszooError(f"{name} gives no number for {what}.")

    def find(*tags: str) -> list[ElementTree.Element]:
        return [element for tag in tags for element in root.iterfind(f".//{{*}}{tag}")]

    level2 = find("BOA_QUANTIFICATION_VALUE", "L2A_BOA_QUANTIFICATION_VALUE")
    steps = number(next(iter(level2 or find("QUANTIFICATION_VALUE")), None), "QUANTIFICATION_VALUE")
    if steps < 1:
        raise RszooError(f"{name} gives a QUANTIFICATION_VALUE of {steps:g}.")
    offsets = {each.get("band_id"): each for each in find("BOA_ADD_OFFSET" if level2 else "RADIO_ADD_OFFSET")}
    baseline = "".join(each.text or "" for each in find("PROCESSING_BASELINE")).strip()
    found, bands = _finest([file for file in files if "QI_DATA" not in as_path(file).parts]), []
    for index, (key, common) in enumerate(SENTINEL2.items()):
        offset = (
            number(offsets.get(str(index)), f"the offset of {key}")
            if offsets
            else OFFSET * (baseline >= "04")
        )
        missing = Path(name, f"{key}.jp2")
        bands.append(
            Band(common, found.get(key, missing), radiometry(SURFACE if level2 else TOA, offset, steps))
        )
    quality: Quality | None = SceneClasses(found.get("SCL", Path(name, "SCL.jp2")))
    if not level2:
        masks = [file for file in files if as_path(file).name == "MSK_CLASSI_B00.jp2"]
        if not (quality := CloudLayers(masks[0]) if masks else None):
            note(f"{name} has no raster of clouds, so they are not masked.")
    date = "".join(each.text or "" for each in find("PRODUCT_START_TIME")).strip()[:10]
    return with_usual_bands(Product(bands, [], quality, date), name)


def with_usual_bands(product: Product, name: str) -> Product:
    """Those that Landsat has too, as far as they are there. Level 2A has B08 only at 10 m."""
    bands, present = product.bands, {band.name: band for band in product.bands if exists(band.path)}
    if not present:
        raise RszooError(f"{name} comes without its bands. Download the whole product.")
    if "nir" not in present and "nir08" in present:
        note(f"{name} has no B08, so nir is its narrower B8A.")
        present["nir"] = dataclasses.replace(present["nir08"], name="nir")
        bands = [present["nir"] if band.name == "nir" else band for band in bands]
        bands += [present["nir"]] * ("nir" not in product.names)
    usual = [band for band in COMMON_BANDS if band in present]
    if len(usual) < len(COMMON_BANDS):
        note(f"{name} lacks {first_few(band for band in COMMON_BANDS if band not in present)}.")
    return dataclasses.replace(product, bands=bands, usual=usual or list(present))


def loose_sentinel2(files: Sequence[Address], offset: float | None) -> Product | None:
    """None unless these hold Sentinel-2's stored numbers. A .SAFE around them calibrates them."""
    found = _finest(files)
    keys = [key for key in dict.fromkeys(map(band_id, files)) if key in SENTINEL2]
    paths = ["/".join(as_path(file).parts[-2:]) for file in files]
    if not (keys and all(map(band_id, files)) and any(map(_SIGN.search, paths))):
        return None
    if any(re.search(r"(?i)landsat|(^|/)L[COTEM]0?\d", path) for path in paths):
        return None
    first, names = found[keys[0]], [SENTINEL2[key] for key in keys]
    above = first.absolute().parents[:5] if isinstance(first, Path) else ()
    for metadata in (folder / name for folder in above for name in METADATA):
        if metadata.is_file() and offset is None:
            with metadata.open("rb") as file:
                whole = _product(file.read(_MAX_BYTES), str(metadata), _beside(metadata, found))
            return dataclasses.replace(whole, usual=names)
    with open_raster(first) as raster:
        if raster.dataset.count != 1 or raster.dataset.dtypes[0] not in ("uint16", "int16"):
            return None
        tags = raster.template.scaling
    whole_path = str(first if isinstance(first, str) else first.absolute())
    level2 = "SCL" in found or re.search(r"L2A|_\d\dm\.\w+$", whole_path)
    unit = SURFACE if level2 else TOA if re.search(r"L1C|T\d\d[A-Z]{3}_\d{8}T", whole_path) else "reflectance"
    if offset is None and tags:
        calibration = Radiometry(unit, *tags[0], fill=0, saturated=65_535)
    else:
        offset = _loose_offset(whole_path, [found[key] for key in keys]) if offset is None else offset
        calibration = radiometry(unit, offset if abs(offset) > 1 else offset * 10_000)
    clouds = "" if "SCL" in found else " There is no SCL file, so clouds are not masked."
    note(f"Taken for Sentinel-2 {unit}, with an offset of {calibration.offset:g} (see --offset).{clouds}")
    bands = [Band(SENTINEL2[key], found[key], calibration) for key in keys]
    return Product(bands, names, SceneClasses(found["SCL"]) if "SCL" in found else None, date_in(first))


def _beside(metadata: Path, given: dict[str, Address]) -> list[Address]:
    """The `given` files, and the product's others."""
    return [
        *given.values(),
        *(file for file in sorted(metadata.parent.rglob("*")) if band_id(file) not in given),
    ]


def darkest(files: Sequence[Address]) -> float:
    """About the least stored value of the last bands, which are the darkest over water and plants."""
    least = math.inf
    for file in files[-4:]:
        with open_raster(file) as raster:
            values = raster.read(shape=raster.grid.preview_shape(512)).pixels
        least = min(least, np.percentile(values[values > 0], 0.5)) if values.any() else least
    return least


def _loose_offset(path: str, files: Sequence[Address]) -> float:
    """ESA has processed older scenes again with the offset, and others serve newer ones without it."""
    if baseline := re.search(r"_N(\d{4})_", path):
        return OFFSET * (baseline[1] >= "0400")
    date, least = date_in(files[0]), darkest(files)
    if least < 750:
        return 0
    if date >= _OFFSET_SINCE:
        return OFFSET
    if date and least > 1300:
        return 0
    raise RszooError(
        f"{as_path(files[0]).name} comes without its product's metadata, and its values may or may not have "
        "the offset of processing baseline 04.00. Give --offset -1000 if they do, and else --offset 0."
    )
