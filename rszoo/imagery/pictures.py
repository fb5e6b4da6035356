"""Reading one scene whole. Pictures go through Pillow; rasters that it would damage go through GDAL."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from rszoo.errors import RszooError
from rszoo.imagery.files import image_files, sidecars
from rszoo.imagery.image import Imagery

MAX_SIDE = 8192  # of a square image of up to four bands; other shapes may hold as many values
MAX_FILE_BYTES = 2**31
Source = str | Image.Image | np.ndarray  # a path, or an image in memory

_TOO_LARGE = "Use `rszoo map`, or cut it into tiles."
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF")
_PNG = b"\x89PNG"
_PNG_BIT_DEPTH = slice(24, 25)
_PLACED = {33922, 34264}  # the tags of a GeoTIFF's tie points and of its matrix
_first_of_layout: dict[tuple, tuple] = {}


def read_file(path: Path) -> bytes:
    """An image file's bytes, unless they are too many to be one scene."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RszooError(f"{path} is over the limit of 2 GiB for one scene. {_TOO_LARGE}")
    return path.read_bytes()


def read_scene(source: Source | Path | bytes, name: str, nodata: float | None = None) -> Imagery:
    """The whole of a file, of a file's bytes, of a Pillow image or of an array, as a scene model sees it.

    Args:
        nodata: Marks missing data that the source does not declare.

    Raises:
        RszooError: The file is damaged, is no image, or is too large. The message begins with `name`.
    """
    try:
        if isinstance(source, np.ndarray):
            imagery = _from_array(source, name)
        elif isinstance(source, Image.Image):
            imagery = _from_pillow(source, name)
        elif isinstance(source, bytes):
            imagery = _decode(source, name)
        else:
            path = Path(source)
            imagery = _decode(read_file(path), name, path if sidecars(path) else None)
    except OSError as error:
        raise RszooError(f"{name} cannot be read: {error.strerror or error}.") from error
    return imagery.with_nodata(nodata).as_scene(name)


def _decode(content: bytes, name: str, with_sidecars: Path | None = None) -> Imagery:
    """Only GDAL reads the files beside an image, and only from a path."""
    if not content:
        raise RszooError(f"{name} is empty.")
    try:
        tags = _tiff_tags(content) if content.startswith(_TIFF) else None
        if driver := _gdal_driver(content, tags, with_sidecars):
            with _as_raster(with_sidecars or content, driver, name) as raster:
                _check_size(name, raster.dataset.width, raster.dataset.height, raster.dataset.count)
                grid = raster.grid  # control points cannot be read once the file is closed
                return replace(raster.read(), place=lambda: grid)
        with Image.open(io.BytesIO(content), formats=_PILLOW_FORMATS) as image:
            imagery = _from_pillow(image, name)
        return (
            replace(imagery, place=lambda: _tiff_grid(content, tags))
            if tags and _PLACED & tags.keys()
            else imagery
        )
    except RszooError:
        raise
    except Image.DecompressionBombError as error:
        raise RszooError(
            f"{name} is past the limit for one scene, {MAX_SIDE}×{MAX_SIDE}. {_TOO_LARGE}"
        ) from error
    except Image.UnidentifiedImageError as error:
        raise RszooError(f"{name} is not an image.") from error
    except Exception as error:  # decoders raise a dozen types on damaged files
        raise RszooError(f"{name} cannot be read: {str(error.__cause__ or error).rstrip('.')}.") from error


def _gdal_driver(content: bytes, tags: Any, with_sidecars: Path | None) -> str | None:
    """Pillow cuts deep images to 8 bits and drops extra bands, without a word."""
    if content.startswith(_JPEG_2000):
        return "JP2OpenJPEG"
    if content.startswith(_PNG):
        return "PNG" if with_sidecars or content[_PNG_BIT_DEPTH] == b"\x10" else None
    if tags is not None:
        return "GTiff" if with_sidecars or not _is_plain(tags) else None
    if content.startswith(b"EHFA_HEADER_TAG"):
        return "HFA"
    if with_sidecars and with_sidecars.suffix.lower() == ".img":
        return "ENVI"
    return "JPEG" if with_sidecars and content.startswith(b"\xff\xd8") else None


def _tiff_tags(content: bytes) -> Any:
    header = 16 if b"+" in content[2:4] else 8
    tags, file = TiffImagePlugin.ImageFileDirectory_v2(content[:header]), io.BytesIO(content)
    file.seek(tags.next)
    tags.load(file)
    return tags


def _is_plain(tags: Any) -> bool:
    """A further directory is a page, a mask or an overview."""
    bits, bands, colours, sample_format = (tags.get(tag) for tag in (258, 277, 262, 339))
    palette_or_cmyk, for_gdal = colours in (3, 5), 42112 in tags or 42113 in tags or tags.next
    plain = (bands or 1) == (3 if colours in (2, 6) else 1) and not for_gdal
    return max(bits or (1,)) <= 8 and max(sample_format or (1,)) == 1 and (palette_or_cmyk or plain)


@contextlib.contextmanager
def _as_raster(source: bytes | Path, driver: str, name: str = "") -> Iterator[Any]:
    import rasterio

    from rszoo.imagery.opening import all_pages
    from rszoo.imagery.rasters import Raster

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning, module="rasterio")
    with contextlib.ExitStack() as stack:
        if isinstance(source, bytes):
            opened = stack.enter_context(rasterio.MemoryFile(source)).open(driver=driver)
        else:  # GDAL would list the whole folder for each image
            stack.enter_context(rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"))
            opened = rasterio.open(source.absolute(), driver=driver)
        dataset = stack.enter_context(all_pages(stack.enter_context(opened)))
        yield Raster(dataset, dataset.indexes, name)


def _tiff_grid(content: bytes, tags: Any) -> Any:
    """GDAL takes longer to open a chip than Pillow to decode it, so it is asked once a layout and CRS."""
    tie = tags.get(33922, ())
    key = (tie[:2], *(tags.get(tag) for tag in (256, 257, 33550, 34735, 34736, 34737)))
    if len(tie) == 6 and key in _first_of_layout:
        grid, origin = _first_of_layout[key]
        return grid.moved(tie[3] - origin[3], tie[4] - origin[4])
    with contextlib.suppress(OSError), _as_raster(content, "GTiff") as raster:  # some only Pillow reads
        if len(tie) == 6 and len(_first_of_layout) < 1000:
            _first_of_layout[key] = raster.grid, tie
        return raster.grid
    return None


def _check_size(name: str, width: int, height: int, bands: int) -> None:
    if width * height * max(bands, 4) > 4 * MAX_SIDE**2:
        raise RszooError(
            f"{name} is {width}×{height} with {bands} bands, and the limit for one scene is "
            f"{MAX_SIDE}×{MAX_SIDE} with 4. {_TOO_LARGE}"
        )


def _from_array(array: np.ndarray, name: str) -> Imagery:
    """(height, width), or with bands on the first or last axis, whichever is shorter."""
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uifc":
        raise RszooError(
            f"{name} must be numbers shaped (height, width, bands), not {array.dtype} {array.shape}."
        )
    pixels = np.atleast_3d(np.ma.filled(array, np.nan if array.dtype.kind == "f" else 0))
    pixels = pixels.transpose(1, 2, 0) if pixels.shape[0] < pixels.shape[2] else pixels
    _check_size(name, pixels.shape[1], pixels.shape[0], pixels.shape[2])
    return Imagery(pixels, alpha=pixels.shape[2] == 4 and pixels.dtype == np.uint8, from_gdal=True)


def _from_pillow(image: Image.Image, name: str) -> Imagery:
    """What `image` shows. It is left as it was."""
    _check_size(name, *image.size, len(image.getbands()))
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # deeper than 8 bits
        return _from_array(np.asarray(image), name)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return Imagery(np.asarray(image if image.mode == mode else image.convert(mode)), alpha=mode == "RGBA")


def each_source(given: Any) -> Iterator[Source]:
    """One input, a batch, or any iterable of them, with folders and patterns opened."""
    if isinstance(given, str | os.PathLike):
        yield from image_files(os.fspath(given))
    elif hasattr(given, "detach"):  # a tensor, known without importing torch
        yield from each_source(given.detach().cpu().numpy())
    elif isinstance(given, Image.Image) or (_holds_numbers(given) and given.ndim < 4):
        yield given
    elif isinstance(given, Iterable) and not isinstance(given, bytes | dict) and not hasattr(given, "read"):
        for item in given:
            yield from each_source(item)
    else:
        raise RszooError(f"Expected a path, a Pillow image or an array, not {type(given).__name__}.")


def _holds_numbers(given: Any) -> bool:
    return isinstance(given, np.ndarray) and given.dtype.kind not in "OU"
