"""The bands of a Landsat product, as its MTL file describes them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rszoo.errors import RszooError, first_few
from rszoo.imagery.addresses import exists
from rszoo.imagery.products import quality, radiometry
from rszoo.imagery.products.mtl import ENDINGS, Mtl, read_mtl
from rszoo.imagery.products.product import Band, Product
from rszoo.imagery.products.quality import Quality
from rszoo.imagery.products.radiometry import BAND_NUMBERS, COMMON_BANDS
from rszoo.progress import note


def is_mtl(path: Path) -> bool:
    return path.name.lower().endswith(ENDINGS)


def _prefix(mtl: Path) -> str:
    return mtl.stem[: -len("_MTL")]


def one_each(mtls: list[Path]) -> list[Path]:
    """One for each product: the text file, if it has one."""
    ranked = sorted(mtls, key=lambda path: path.suffix.lower() == ".txt")
    return sorted({(path.parent, _prefix(path)): path for path in ranked}.values())


def visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def read_landsat(path: Path) -> Product:
    mtl = read_mtl(path)
    return dataclasses.replace(_bands(path, mtl), date=mtl.find("DATE_ACQUIRED", "ACQUISITION_DATE") or "")


def _bands(path: Path, mtl: Mtl) -> Product:
    satellite = radiometry.satellite_of(mtl)
    present = {file.name.lower(): file for file in path.parent.iterdir()}

    def locate(name: str) -> Path:
        name = Path(name).name
        if len(name.encode(errors="replace")) > 255:  # no file system holds it
            raise RszooError(f"{path.name} is damaged: it names a file {name[:40]}…, which is too long.")
        return present.get(name.lower(), path.parent / name)

    # Collection 1's Level 2 came with the MTL of its Level 1 source, which does not list its files.
    prefix = _prefix(path)
    surface = [
        Band(name, locate(f"{prefix}_sr_band{number}.tif"), radiometry.COLLECTION1_SURFACE)
        for name, number in BAND_NUMBERS[satellite].items()
        if name in ("coastal", *COMMON_BANDS)
    ]
    if any(exists(band.path) for band in surface):
        marks = Quality(locate(f"{prefix}_pixel_qa.tif"), quality.COLLECTION1_SURFACE)
        return Product(surface, list(COMMON_BANDS), marks)

    level2 = (mtl.find("PROCESSING_LEVEL") or "").startswith("L2")
    calibrate = radiometry.level2_radiometry if level2 else radiometry.level1_radiometry
    bands = [
        Band(name, locate(file), calibrate(mtl, name))
        for name in BAND_NUMBERS[satellite]
        if (file := _file_name(mtl, satellite, name, level2))
    ]
    if file := mtl.find("FILE_NAME_QUALITY_L1_PIXEL"):
        return Product(bands, list(COMMON_BANDS), Quality(locate(file), quality.COLLECTION2))
    if file := mtl.find("FILE_NAME_BAND_QUALITY"):
        layout = quality.COLLECTION1 if mtl.find("COLLECTION_NUMBER") else quality.BEFORE_COLLECTIONS
        return Product(bands, list(COMMON_BANDS), Quality(locate(file), layout))
    note(f"{path.name} names no quality band, so clouds are not masked.")
    return Product(bands, list(COMMON_BANDS))


def _file_name(mtl: Mtl, satellite: int, name: str, level2: bool) -> str | None:
    key, old_key = radiometry.band_keys(satellite, name)
    if level2:
        thermal_key = f"FILE_NAME_BAND_ST_B{BAND_NUMBERS[satellite][name]}"
        return mtl.find(f"FILE_NAME_{key}", thermal_key, group="PRODUCT_CONTENTS")
    return mtl.find(f"FILE_NAME_{key}", f"{old_key}_FILE_NAME")


def part_of_landsat(files: Sequence[Path]) -> Product | None:
    for path in one_each(list(filter(is_mtl, visible(files[0].parent, "*")))):
        if files[0].name.startswith(_prefix(path)):
            product = read_landsat(path)
            names = {Path(band.path).resolve(): band.name for band in product.bands}
            known = [names[file.resolve()] for file in files if file.resolve() in names]
            if others := [file.name for file in files if file.resolve() not in names]:
                if not known:
                    continue
                raise RszooError(
                    f"{first_few(others)}: not among the bands that {path.name} calibrates. Leave these out, "
                    "or give --names to stack every file as it is stored."
                )
            return dataclasses.replace(product, usual=known)
    return None
