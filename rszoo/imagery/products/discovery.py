"""Finding the bands of a Landsat product, or of loose files, with their names and radiometry."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.opening import open_raster
from rszoo.imagery.products import quality, radiometry
from rszoo.imagery.products.mtl import ENDINGS, Mtl, read_mtl
from rszoo.imagery.products.quality import Quality
from rszoo.imagery.products.radiometry import BAND_NUMBERS, COMMON_BANDS, Radiometry
from rszoo.progress import note

# Landsat 7 has a gap mask for each band, *_GM_B4.TIF, and its low-gain thermal band is *_B6_VCID_1.TIF.
_BAND_NUMBER = re.compile(r"(?:^|(?<!_GM)[\W_])b(?:and)?_?0?(\d{1,2})(a)?(?:_VCID_1|_\d\dm)?$", re.IGNORECASE)
_SATELLITE = re.compile(r"(?:^L[COTE]0?|landsat[\W_]?)([45789])(?!\d\D|\d$)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Band:
    name: str
    path: Path
    radiometry: Radiometry
    index: int = 1


@dataclasses.dataclass(frozen=True)
class Product:
    bands: list[Band]  # every band on offer; its file may be missing
    usual: list[str]  # the names of those that are stacked by default
    quality: Quality | None = None


def find_product(inputs: Sequence[Path], names: Sequence[str] | None, satellite: int | None) -> Product:
    """`inputs` are one folder, one MTL file, or rasters. An MTL beside rasters calibrates them."""
    if len(inputs) == 1 and _is_mtl(inputs[0]):
        return _landsat(inputs[0])
    if len(inputs) == 1 and inputs[0].is_dir():
        files = _visible(inputs[0], "*")
        mtls = [path for path in files if _is_mtl(path)] or list(filter(_is_mtl, _visible(inputs[0], "*/*")))
        mtls = _one_each(mtls)
        if len(mtls) > 1:
            raise RszooError(f"{inputs[0]} holds several products. Name one of: {first_few(mtls)}.")
        if mtls:
            return _landsat(mtls[0])
        rasters = [path for path in files if path.suffix.lower() in (".tif", ".tiff", ".jp2")]
        numbered = sorted((number, path) for path in rasters if (number := _band_number(path)))
        if not numbered:
            raise RszooError(f"{inputs[0]} has no *_MTL.txt and no files like *_B4.tif. Name the band files.")
        inputs = [path for _, path in numbered]
    if others := [path for path in inputs if path.is_dir() or _is_mtl(path)]:
        raise RszooError(f"{others[0]} is a whole product, so it must be the only input.")
    if not names and (product := _part_of_landsat(inputs)):
        return product
    return _loose(inputs, names, satellite)


def _is_mtl(path: Path) -> bool:
    return path.name.lower().endswith(ENDINGS)


def _prefix(mtl: Path) -> str:
    return mtl.stem[: -len("_MTL")]


def _one_each(mtls: list[Path]) -> list[Path]:
    """One for each product: the text file, if it has one."""
    ranked = sorted(mtls, key=lambda path: path.suffix.lower() == ".txt")
    return sorted({(path.parent, _prefix(path)): path for path in ranked}.values())


def _visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def _band_number(path: Path) -> int | None:
    match = _BAND_NUMBER.search(path.stem)
    return int(match[1]) if match else None


def _landsat(path: Path) -> Product:
    mtl = read_mtl(path)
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
    if any(band.path.exists() for band in surface):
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


def _part_of_landsat(files: Sequence[Path]) -> Product | None:
    for path in _one_each(list(filter(_is_mtl, _visible(files[0].parent, "*")))):
        if files[0].name.startswith(_prefix(path)):
            product = _landsat(path)
            names = {band.path.resolve(): band.name for band in product.bands}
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


def _loose(files: Sequence[Path], names: Sequence[str] | None, satellite: int | None) -> Product:
    if satellite is not None and satellite not in BAND_NUMBERS:
        raise unknown("Landsat satellite", str(satellite), map(str, BAND_NUMBERS))
    bands = [band for file in files for band in _bands_in(file, satellite)]
    if names:
        if len(names) != len(bands):
            raise RszooError(f"--names has {len(names)} names, but the files hold {len(bands)} bands.")
        bands = [dataclasses.replace(band, name=name) for band, name in zip(bands, names, strict=True)]
    else:
        sources = (f"{band.name} from {band.path.name}" for band in bands)
        note(f"No MTL file, so clouds are not masked. Bands (see --names): {first_few(sources, 12)}.")
    names = [band.name for band in bands]
    if len(set(names)) < len(names):
        raise RszooError(f"Two bands have the same name: {first_few(names, 12)}. Give --names.")
    return Product(bands, names)


def _bands_in(path: Path, satellite: int | None) -> list[Band]:
    if not satellite and (
        match := _SATELLITE.search(path.name) or _SATELLITE.search(path.absolute().parent.name)
    ):
        satellite = int(match[1])
    number = _band_number(path)
    known = {number: name for name, number in BAND_NUMBERS.get(satellite or 0, {}).items()}
    if mss := re.match(r"LM0?([1-5])", path.name, re.IGNORECASE):  # Landsat 1 to 3 count its bands from 4
        satellite = int(mss[1])
        known = dict(enumerate(("green", "red", "nir1", "nir"), 4 if satellite < 4 else 1))
    if (match := _BAND_NUMBER.search(path.stem)) and match[2] and number:
        known = {number: f"b{number}a"}
    with open_raster(path) as raster:
        dataset, indexes, bands = raster.dataset, raster.bands, []
        for index in indexes:
            name = dataset.descriptions[index - 1]
            if len(indexes) == 1:
                name = known.get(number, f"b{number}") if number else name or path.stem
            scale = Radiometry(
                dataset.units[index - 1] or "", dataset.scales[index - 1], dataset.offsets[index - 1]
            )
            if re.search(r"_L2S[PR]_.*_02_.*_SR_B\d$", path.stem) and dataset.dtypes[0] == "uint16":
                scale = radiometry.COLLECTION2_SURFACE  # the same in every such product
            elif re.search(r"_L2SP_.*_02_.*_ST_B(6|10)$", path.stem) and dataset.dtypes[0] == "uint16":
                scale = radiometry.COLLECTION2_TEMPERATURE
            elif (
                satellite
                and number in known
                and scale == Radiometry()
                and dataset.dtypes[0].startswith("uint")
            ):
                scale = Radiometry(fill=0)
            bands.append(Band(name or f"band_{index}", path, scale, index))
    return bands
