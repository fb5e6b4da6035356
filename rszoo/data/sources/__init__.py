"""The layouts that a set of scenes is read from, one to a file, and the function that opens any."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rszoo.data.scenes import SceneSet
from rszoo.data.sources.catalogue import CATALOGUE, Entry, open_entry
from rszoo.data.sources.demo import demo_scenes
from rszoo.data.sources.folders import folder_name, open_folder, open_pattern, open_zip
from rszoo.data.sources.hub import holds_parquet_images, open_parquet_folder
from rszoo.data.sources.table import (
    TableOptions,
    has_class_columns,
    metadata_tables,
    open_label_tables,
    part_tables,
)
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
    multi_label: bool = False,
    band_names: Sequence[str] | None = None,
) -> SceneSet:
    """Open a folder, a zip, a table of paths and labels, a catalogue name, a Hub data set, or a raster.

    A path that exists wins over a name. The options are those of `rszoo.train`.

    Raises:
        RszooError: There is no such data set, or its layout is ambiguous.
    """
    if block is not None and not 0 < block < float("inf"):
        raise RszooError(f"--block must be a number of metres above 0, not {block:g}.")
    tables = _tables(labels) if labels is not None and Path(data).expanduser().is_dir() else {}
    if labels is not None and not tables:
        from rszoo.data.sources.raster import open_labelled_raster  # GDAL is slow to load

        if groups or multi_label:
            raise RszooError(
                "--groups and --multi-label are for a label table, and not for a raster's labels."
            )
        scenes = open_labelled_raster(data, labels, field, layer, tile, nodata)
        return replace(scenes, block=block, band_names=tuple(band_names) if band_names else None)
    if is_imagery(address := as_address(data)):
        raise RszooError(f"{public(address)} is a raster, so it needs --labels.")
    if layer or isinstance(tile, int):
        raise RszooError("--layer and --tile are for a raster with --labels.")
    options = TableOptions(field, groups, multi_label, Path(data).expanduser() if tables else None)
    scenes = (
        open_label_tables(Path(str(labels)).resolve().stem, tables, options)
        if tables
        else _open(data, options)
    )
    if multi_label and not scenes.multi_label:
        raise RszooError(f"--multi-label needs a table of labels, and {data} has one class an image.")
    if groups and scenes.groups is None:
        raise RszooError(f"--groups names a column of a label table with a header, and {data} is not one.")
    if field and not scenes.label_column:
        raise RszooError(f"--field names a column of labels, and {data} has no columns.")
    return replace(
        scenes, block=block, nodata=nodata, band_names=tuple(band_names) if band_names else scenes.band_names
    )


def _tables(labels: str | Path) -> dict[Path, str]:
    """Those that `labels` names, each with its part; none if it is a file of polygons or a raster."""
    if (path := Path(labels).expanduser()).is_dir():
        return part_tables(path)
    return {path: ""} if path.suffix.lower() in (".csv", ".tsv", ".txt") else {}


def _open(data: str | Path, options: TableOptions) -> SceneSet:
    text, path, field = str(data), Path(data).expanduser(), options.field
    if (
        path.is_dir()
        and (tables := part_tables(path))
        and (options.multi_label or all(map(has_class_columns, tables)))
    ):
        return open_label_tables(folder_name(path), tables, options)
    if path.is_dir() and (tables := metadata_tables(path, field)):
        return open_label_tables(folder_name(path), tables, options)
    if path.is_dir():
        return open_parquet_folder(path, field) if holds_parquet_images(path) else open_folder(path)
    if path.is_file():
        is_zip = path.suffix.lower() == ".zip"
        return open_zip(path) if is_zip else open_label_tables(path.stem, {path: ""}, options)
    if text == "demo":
        return demo_scenes()
    if text in CATALOGUE:
        entry = replace(CATALOGUE[text], label_column=field or CATALOGUE[text].label_column)
        return replace(
            open_entry(text, entry),
            pixel_size=entry.pixel_size,
            white=entry.white,
            band_names=entry.band_names,
        )
    if "*" in text:
        return open_pattern(text)
    require_findable(data)
    try:
        return open_entry(text, Entry(text, label_column=field))
    except RszooError as error:
        raise RszooError(f"There is no folder {text}. {error}") from error


def require_findable(data: str | Path) -> None:
    """Raise unless `data`, which is no path on this machine, is a name, a pattern or perhaps a repository."""
    text = str(data)
    # `data/ucm` could be a repository too, but where `data` is a folder it is surely a mistyped path.
    on_hub = isinstance(data, str) and is_repository_name(text) and not Path(text).parent.exists()
    if not (on_hub or text in ("demo", *CATALOGUE) or "*" in text):
        raise RszooError(
            f"There is no folder or file {text}. Data sets by name: demo, {', '.join(CATALOGUE)}."
        )
