"""The layouts that a set of scenes is read from, one to a file, and the function that opens any."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rszoo.data.scenes import SceneSet
from rszoo.data.sources.catalogue import CATALOGUE, Entry, open_entry
from rszoo.data.sources.demo import demo_scenes
from rszoo.data.sources.folders import folder_name, open_folder, open_pattern, open_zip
from rszoo.data.sources.hub import holds_parquet_images, open_parquet_folder
from rszoo.data.sources.table import metadata_tables, open_label_tables
from rszoo.errors import RszooError
from rszoo.hub import is_repository_name
from rszoo.imagery.addresses import as_address, is_imagery, public


def open_scenes(
    data: str | Path,
    *,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    tile: int | Callable[[Any], int] | None = None,
    groups: str | None = None,
    block: float | None = None,
    nodata: float | None = None,
) -> SceneSet:
    """Open a folder, a zip, a table of paths and labels, a catalogue name, a Hub data set, or a raster.

    A path that exists wins over a name. The options are those of `rszoo.train`.

    Raises:
        RszooError: There is no such data set, or its layout is ambiguous.
    """
    if block is not None and not 0 < block < float("inf"):
        raise RszooError(f"--block must be a number of metres above 0, not {block:g}.")
    if labels is not None:
        from rszoo.data.sources.raster import open_labelled_raster  # GDAL is slow to load

        if groups:
            raise RszooError("--groups is for a label table. A raster's chips are grouped by their polygons.")
        return replace(open_labelled_raster(data, labels, field, layer, tile, nodata), block=block)
    if is_imagery(address := as_address(data)):
        raise RszooError(f"{public(address)} is a raster, so it needs --labels.")
    if layer or isinstance(tile, int):
        raise RszooError("--layer and --tile are for a raster with --labels.")
    scenes = _open(data, field, groups)
    if groups and scenes.groups is None:
        raise RszooError(f"--groups names a column of a label table with a header, and {data} is not one.")
    if field and not scenes.label_column:
        raise RszooError(f"--field names a column of labels, and {data} has no columns.")
    return replace(scenes, block=block, nodata=nodata)


def _open(data: str | Path, field: str | None, groups: str | None) -> SceneSet:
    text, path = str(data), Path(data).expanduser()
    if path.is_dir() and (tables := metadata_tables(path, field)):
        return open_label_tables(folder_name(path), tables, field, groups)
    if path.is_dir():
        return open_parquet_folder(path, field) if holds_parquet_images(path) else open_folder(path)
    if path.is_file():
        is_zip = path.suffix.lower() == ".zip"
        return open_zip(path) if is_zip else open_label_tables(path.stem, {path: ""}, field, groups)
    if text == "demo":
        return demo_scenes()
    if text in CATALOGUE:
        entry = replace(CATALOGUE[text], label_column=field or CATALOGUE[text].label_column)
        return replace(open_entry(text, entry), pixel_size=entry.pixel_size, white=entry.white)
    if "*" in text:
        return open_pattern(text)
    # `data/ucm` could be a repository too, but where `data` is a folder it is surely a mistyped path.
    if isinstance(data, str) and is_repository_name(text) and not path.parent.exists():
        try:
            return open_entry(text, Entry(text, label_column=field))
        except RszooError as error:
            raise RszooError(f"There is no folder {text}. {error}") from error
    raise RszooError(f"There is no folder or file {text}. Data sets by name: demo, {', '.join(CATALOGUE)}.")
