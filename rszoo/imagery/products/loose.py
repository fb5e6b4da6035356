"""Band files without a product's metadata: what their names and tags say."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.addresses import Address, as_path
from rszoo.imagery.opening import open_raster
from rszoo.imagery.products import radiometry
from rszoo.imagery.products.product import Band, Product
from rszoo.imagery.products.radiometry import BAND_NUMBERS, Radiometry
from rszoo.progress import note

# Landsat 7 has a gap mask for each band, *_GM_B4.TIF, and its low-gain thermal band is *_B6_VCID_1.TIF.
_BAND_NUMBER = re.compile(r"(?:^|(?<!_GM)[\W_])b(?:and)?_?0?(\d{1,2})(a)?(?:_VCID_1|_\d\dm)?$", re.IGNORECASE)
_SATELLITE = re.compile(r"(?:^L[COTE]0?|landsat[\W_]?)([45789])(?!\d\D|\d$)", re.IGNORECASE)


_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(0\d|1[0-2])-?([0-3]\d)(?!\d)")


def band_token(address: Address) -> tuple[str, int, bool] | None:
    """What stands before the band's number in a file's name, that number, and whether an A follows it."""
    stem = as_path(address).stem
    match = _BAND_NUMBER.search(stem)
    return match and (stem[: match.start()], int(match[1]), bool(match[2]))


def date_in(address: Address) -> str:
    path = as_path(address)
    return (
        "-".join(match.groups())
        if (match := _DATE.search(path.name) or _DATE.search(path.parent.name))
        else ""
    )


def loose_product(files: Sequence[Address], names: Sequence[str] | None, satellite: int | None) -> Product:
    if satellite is not None and satellite not in BAND_NUMBERS:
        raise unknown("Landsat satellite", str(satellite), map(str, BAND_NUMBERS))
    bands = [band for file in files for band in _bands_in(file, satellite)]
    if names:
        if len(names) != len(bands):
            raise RszooError(f"--names has {len(names)} names, but the files hold {len(bands)} bands.")
        bands = [dataclasses.replace(band, name=name) for band, name in zip(bands, names, strict=True)]
    else:
        sources = (f"{band.name} from {as_path(band.path).name}" for band in bands)
        note(
            f"No product's metadata, so clouds are not masked. Bands (see --names): {first_few(sources, 12)}."
        )
    names = [band.name for band in bands]
    if len(set(names)) < len(names):
        raise RszooError(f"Two bands have the same name: {first_few(names, 12)}. Give --names.")
    return Product(bands, names, date=date_in(files[0]))


def _bands_in(address: Address, satellite: int | None) -> list[Band]:
    path = address.absolute() if isinstance(address, Path) else as_path(address)
    if not satellite and (match := _SATELLITE.search(path.name) or _SATELLITE.search(path.parent.name)):
        satellite = int(match[1])
    _, number, narrow = band_token(address) or ("", 0, False)
    known = {number: name for name, number in BAND_NUMBERS.get(satellite or 0, {}).items()}
    if mss := re.match(r"LM0?([1-5])", path.name, re.IGNORECASE):  # Landsat 1 to 3 count its bands from 4
        satellite = int(mss[1])
        known = dict(enumerate(("green", "red", "nir1", "nir"), 4 if satellite < 4 else 1))
    if narrow:
        known = {number: f"b{number}a"}
    with open_raster(address) as raster:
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
            bands.append(Band(name or f"band_{index}", address, scale, index))
    return bands
