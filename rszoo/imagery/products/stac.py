"""The bands of a STAC item, by its eo and raster extensions, in STAC 1.0 or 1.1."""

import dataclasses
import functools
import itertools
import operator
from typing import Any

from rszoo.errors import RszooError
from rszoo.imagery.addresses import Address, as_address, as_path, exists, public
from rszoo.imagery.bands import SENTINEL2
from rszoo.imagery.products import quality, sentinel2
from rszoo.imagery.products.product import Band, Product
from rszoo.imagery.products.radiometry import COMMON_BANDS, SURFACE, TOA, Radiometry
from rszoo.progress import note

_RENAMED = {
    "swir16": "swir1",
    "swir22": "swir2",
    "lwir": "thermal",
    "lwir11": "thermal",
    "lwir12": "thermal2",
}
_INHERITED = {"nodata", "unit", "raster:scale", "raster:offset"}  # from an item, by its assets
_PICTURES = {"visual", "overview", "thumbnail"}


def read_item(address: Address) -> Product:
    import pystac

    name = public(address)
    if isinstance(address, str) and not address.startswith("http"):
        raise RszooError(f"A STAC item is read from a file or by HTTP, so download {name} first.")
    try:
        item = pystac.Item.from_file(address)
        product = _product(item)
    except RszooError:
        raise
    except Exception as error:  # pystac raises a bare Exception for the network, and many types for content
        reason = public(str(error.__cause__ or error))[:200]
        raise RszooError(f"{name} cannot be read as a STAC item: {reason}") from error
    if not product.bands:
        raise RszooError(f"{name} has no asset whose bands are named.")
    if not product.quality:
        note(f"{name} has no asset scl or qa_pixel, so clouds are not masked.")
    if _is_sentinel2(item):
        return sentinel2.with_usual_bands(product, name)
    return dataclasses.replace(
        product, usual=[n for n in COMMON_BANDS if n in product.names] or product.names
    )


def _is_sentinel2(item: Any) -> bool:
    return "sentinel-2" in f"{item.properties.get('constellation')} {item.properties.get('platform')}".lower()


def _address(asset: Any) -> Address:
    return as_address(asset.get_absolute_href() or asset.href)


def _listed_bands(fields: dict[str, Any]) -> list[dict[str, Any]]:
    lists = (fields.get(key) or [] for key in ("bands", "eo:bands", "raster:bands"))
    return [functools.reduce(operator.or_, parts) for parts in itertools.zip_longest(*lists, fillvalue={})]


def _bands_of(item: Any, asset: Any) -> list[dict[str, Any]]:
    """Each band's fields, without their extensions' prefixes, over those that its asset and the item give."""
    shared = {key: value for key, value in item.properties.items() if key in _INHERITED}
    of_item, bands = _listed_bands(item.properties), _listed_bands(asset.extra_fields)
    if not bands and [asset] == [each for each in item.assets.values() if "data" in (each.roles or ())]:
        bands = of_item  # which are those of all assets together
    named = {band["name"]: band for band in of_item if "name" in band}
    merged = (shared | named.get(band.get("name"), {}) | asset.extra_fields | band for band in bands or [{}])
    return [{key.rpartition(":")[2]: value for key, value in band.items()} for band in merged]


def _product(item: Any) -> Product:
    def rank(asset: Any) -> tuple:
        """Those that are there, have one band, and are finest, come first."""
        first, *others = _bands_of(item, asset)
        size = abs((first.get("transform") or [first.get("spatial_resolution") or first.get("gsd") or 0])[0])
        return not exists(_address(asset)), bool(others), size, as_path(_address(asset)).suffix == ".jp2"

    found: dict[str, Band] = {}
    marks: quality.Quality | None = None
    for key, asset in sorted(item.assets.items(), key=lambda pair: rank(pair[1])):
        if key.lower().startswith("scl"):
            marks = marks or quality.SceneClasses(_address(asset))
        elif key.lower() == "qa_pixel":
            marks = quality.Quality(_address(asset), quality.COLLECTION2)
        elif not _PICTURES & set(asset.roles or ()) and key != "preview" and not key.startswith("visual"):
            for index, fields in enumerate(_bands_of(item, asset), 1):
                if name := _band_name(item, fields):
                    found.setdefault(
                        name, Band(name, _address(asset), _radiometry(item, name, fields), index)
                    )
    order = [*SENTINEL2.values(), *found]
    bands = _without_false_offset(item, sorted(found.values(), key=lambda band: order.index(band.name)))
    return Product(
        bands, [], marks, (item.datetime or item.common_metadata.start_datetime).date().isoformat()
    )


def _band_name(item: Any, fields: dict[str, Any]) -> str | None:
    common = fields.get("common_name")
    if _is_sentinel2(item):
        return SENTINEL2.get(fields.get("name", "")) or _RENAMED.get(common or "", common)
    if "landsat" in str(item.properties.get("platform")).lower() and common == "nir08":
        return "nir"
    return _RENAMED.get(common or "", common)


def _radiometry(item: Any, name: str, fields: dict[str, Any]) -> Radiometry:
    facts, nodata = item.properties, fields.get("nodata")
    level = f"{facts.get('s2:product_type')} {facts.get('landsat:correction')} {item.id}"
    unit = TOA if "1C" in level else SURFACE if "2A" in level or "L2S" in level else ""
    if "scale" not in fields and _is_sentinel2(item):
        offset = sentinel2.OFFSET * (str(facts.get("s2:processing_baseline", "")) >= "04")
        return sentinel2.radiometry(unit or "reflectance", offset)
    if name.startswith("thermal"):
        unit = "surface temperature, K" if unit == SURFACE else ""
    unit = (unit or fields.get("unit") or "scaled") if "scale" in fields else ""
    fill = float(nodata) if nodata is not None else None
    return Radiometry(unit, float(fields.get("scale", 1)), float(fields.get("offset", 0)), fill)


def _without_false_offset(item: Any, bands: list[Band]) -> list[Band]:
    """Earth Search lists the offset even where it has taken it out, and its flag for that can be wrong."""
    applied = item.properties.get("earthsearch:boa_offset_applied")
    if applied is None or not any(band.radiometry.offset for band in bands):
        return bands
    darker = [band.path for band in bands if band.name in ("red", "swir2") and exists(band.path)]
    if not applied and sentinel2.darkest(darker) >= 750:
        return bands
    return [
        dataclasses.replace(band, radiometry=dataclasses.replace(band.radiometry, offset=0)) for band in bands
    ]
