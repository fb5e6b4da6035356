"""Matching bands by name, whatever their case."""

import re
from collections.abc import Iterable, Sequence

from rszoo.errors import RszooError, unknown

COLOURS = ("red", "green", "blue")


# In the order of the metadata's `band_id`, with the names that Landsat's bands have too.
SENTINEL2 = {
    "B01": "coastal", "B02": "blue", "B03": "green", "B04": "red", "B05": "rededge1", "B06": "rededge2",
    "B07": "rededge3", "B08": "nir", "B8A": "nir08", "B09": "nir09", "B10": "cirrus", "B11": "swir1",
    "B12": "swir2",
}  # fmt: skip
_SYNONYMS = {"swir16": "swir1", "swir22": "swir2"}


def common_names(names: Iterable[str]) -> list[str]:
    """Keys in which Sentinel-2's B04 is red. Its names are known by a leading zero, or by B8A or B12."""
    keys = [_SYNONYMS.get(key, key) for key in map(band_key, names)]
    if not any(re.fullmatch(r"b(0\d|8a|12)", key) for key in keys) or {"b13", "b14"} & set(keys):
        return keys
    return [SENTINEL2.get(re.sub(r"^b(?=\d$)", "b0", key).upper(), key) for key in keys]


def band_key(name: str) -> str:
    return name.casefold()


def colour_bands(names: Sequence[str]) -> list[int] | None:
    """Where red, green and blue stand among `names`, as far as those tell; None if they tell nothing.

    Raises:
        LookupError: They name other bands, or number them as a sensor does in another order.
    """
    names = common_names(names)
    words = [set(re.findall(r"[a-z]+", band_key(name))) for name in names]
    found = [
        [index for index, each in enumerate(words) if each & {colour, colour[0]} and not _is_infrared(each)]
        for colour in COLOURS
    ]
    numbered = [re.fullmatch(r"(?:\w+_)?b(?:and)?[ _]?0?(\d+)a?", band_key(name)) for name in names]
    if all(numbered):
        # Counted bands, and true colour as Landsat 5 and as Landsat 8 and Sentinel-2 number it.
        numbers = [int(each[1]) for each in numbered if each]
        if len(names) != 3 or numbers in ([1, 2, 3], [3, 2, 1], [4, 3, 2]):
            return None
    elif all(len(each) == 1 for each in found):
        return [each[0] for each in found]
    elif not any(_is_infrared(each) or each & {"red", "green", "blue"} for each in words):
        return None
    raise LookupError


def _is_infrared(words: set[str]) -> bool:
    return bool(words & {"nir", "swir", "ir", "infrared", "infra", "edge", "rededge", "thermal", "ndvi"})


def has_bands(wanted: Iterable[str], offered: Iterable[str]) -> bool:
    wanted, offered = list(wanted), list(offered)
    return set(map(band_key, wanted)) <= set(map(band_key, offered)) or set(common_names(wanted)) <= set(
        common_names(offered)
    )


def find_bands(wanted: Iterable[str], offered: Sequence[str]) -> list[int]:
    """Where each of `wanted` stands among `offered`."""
    names, found = list(wanted), []
    keys, sought = list(map(band_key, offered)), list(map(band_key, names))
    if not set(sought) <= set(keys) and has_bands(names, offered):
        keys, sought = common_names(offered), common_names(names)
    for name, key in zip(names, sought, strict=True):
        if key not in keys:
            raise unknown("band", name, offered)
        if keys.count(key) > 1:
            raise RszooError(f"More than one band is named {name!r}. Give each its own name.")
        found.append(keys.index(key))
    return found


def is_reflectance(unit: str) -> bool:
    return "reflectance" in unit.casefold()


def require_units(
    bands: Sequence[str], trained: Sequence[str], found: Sequence[str], name: str, remedy: str
) -> None:
    for band, unit, own in zip(bands, trained, found, strict=False):
        if own != unit:
            raise RszooError(
                f"The model was trained on {band} as {unit or 'stored values'}, but {name} holds "
                f"{own or 'stored values'}. If the two do compare, {remedy}."
            )


def is_reflective(name: str) -> bool:
    """Whether a band measures sunlight, and so shares its scale with the others that do."""
    return not re.match(r"dem\b|elevation|slope|nd[a-z]{1,2}i|thermal", band_key(name).replace("_", " "))
