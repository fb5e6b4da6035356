"""Telling what the inputs are: whole products, band files or rasters, of one scene or of several."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from rszoo.errors import RszooError, first_few
from rszoo.imagery.addresses import Address, as_path
from rszoo.imagery.opening import open_raster
from rszoo.imagery.products import landsat, sentinel2
from rszoo.imagery.products.archives import is_archive
from rszoo.imagery.products.loose import band_token, loose_product
from rszoo.imagery.products.product import Product
from rszoo.imagery.products.radiometry import Radiometry
from rszoo.imagery.products.stac import read_item


@dataclasses.dataclass(frozen=True)
class Hints:
    """What the user says of files that do not describe themselves."""

    names: Sequence[str] | None = None
    satellite: int | None = None
    scale: float | None = None
    offset: float | None = None


def is_product(address: Address) -> bool:
    """Whether it stands for a whole scene, and is no raster itself."""
    path = as_path(address)
    if isinstance(address, Path) and (address.is_dir() or is_archive(address) or landsat.is_mtl(address)):
        return not (address / "hdr.adf").exists()  # an Esri grid is a folder too
    is_item = path.suffix.lower() in (".json", ".geojson") or (
        isinstance(address, str) and path.parent.name == "items"
    )
    return is_item or path.suffix.lower() in (".zip", ".safe") or path.name in sentinel2.METADATA


def find_products(inputs: Sequence[Address], hints: Hints) -> list[Product]:
    """One for each scene. Archives of Landsat must be unpacked first."""
    whole = list(filter(is_product, inputs))
    if whole and len(whole) < len(inputs):
        raise RszooError(f"{whole[0]} is a whole product, so it cannot be stacked with single files.")
    if whole:
        return [product for each in whole for product in _whole(each, hints)]
    return [_files(files, hints) for files in _scenes(inputs, hints)]


def _whole(address: Address, hints: Hints) -> list[Product]:
    if isinstance(address, str) and as_path(address).suffix.lower() in (".zip", ".safe", ".xml"):
        raise RszooError("A whole product is read from this machine. Give its STAC item or its band files.")
    if isinstance(address, str):
        product = read_item(address)
    elif address.is_dir():
        mtls = [
            each
            for pattern in ("*", "*/*")
            if (each := list(filter(landsat.is_mtl, landsat.visible(address, pattern))))
        ]
        found = landsat.one_each(mtls[0]) if mtls else sentinel2.metadata_in(address)
        if len(found) > 1:
            raise RszooError(f"{address} holds several products. Name those to use: {first_few(found)}.")
        return _whole(found[0], hints) if found else find_products(_band_files(address), hints)
    elif landsat.is_mtl(address):
        product = landsat.read_landsat(address)
    elif address.name in sentinel2.METADATA:
        product = sentinel2.read_safe(address)
    else:
        product = sentinel2.read_zip(address) if address.suffix.lower() == ".zip" else read_item(address)
    return [_rescaled(product, hints)]


def _band_files(folder: Path) -> list[Path]:
    files = landsat.visible(folder, "*") + landsat.visible(folder, "R[126]0m/*")
    rasters = [path for path in files if path.suffix.lower() in (".tif", ".tiff", ".jp2")]
    numbered = sorted((token[1:], path) for path in rasters if (token := band_token(path)))
    if not numbered:
        raise RszooError(
            f"{folder} has no *_MTL.txt, no MTD_MSIL*.xml and no files like *_B4.tif. Name the band files."
        )
    return [path for _, path in numbered] + [path for path in rasters if sentinel2.band_id(path) == "SCL"]


def _scenes(files: Sequence[Address], hints: Hints) -> list[list[Address]]:
    """Band files are of several scenes if their numbers repeat. So are rasters that have the same bands."""
    numbers = [token[1:] for token in map(band_token, files) if token]
    if len(set(numbers)) < len(numbers) and not hints.names:

        def scene(file: Address) -> tuple[str, str]:
            path = as_path(file)
            folder = path.parent.parent if re.fullmatch(r"R\d0m", path.parent.name) else path.parent
            return str(folder), (band_token(file) or re.split("_?SCL", path.stem))[0]

        return [list(own) for _, own in itertools.groupby(sorted(files, key=scene), scene)]
    if len(files) > 1 and not numbers:
        names = []
        for file in files:
            with open_raster(file) as raster:
                names.append(raster.band_names)
        if (
            len(names[0]) > 1
            and names.count(names[0]) == len(names)
            and len(hints.names or names[0]) == len(names[0])
        ):
            return [[file] for file in files]
    return [list(files)]


def _files(files: Sequence[Address], hints: Hints) -> Product:
    local = [file for file in files if isinstance(file, Path)]
    if not hints.names and len(local) == len(files) and (product := landsat.part_of_landsat(local)):
        return _rescaled(product, hints)
    told = hints.names or hints.satellite or hints.scale is not None
    if not told and (product := sentinel2.loose_sentinel2(files, hints.offset)):
        return product
    files = [file for file in files if sentinel2.band_id(file) != "SCL" or hints.names] or files
    return _rescaled(loose_product(files, hints.names, hints.satellite), hints)


def _rescaled(product: Product, hints: Hints) -> Product:
    if hints.scale is None and hints.offset is None:
        return product
    if any(band.radiometry.unit for band in product.bands):
        raise RszooError("These bands have their own calibration. Leave out --scale and --offset.")
    scale, offset = 1.0 if hints.scale is None else hints.scale, hints.offset or 0.0
    bands = [
        dataclasses.replace(band, radiometry=Radiometry("scaled", scale, offset, band.radiometry.fill))
        for band in product.bands
    ]
    return dataclasses.replace(product, bands=bands)
