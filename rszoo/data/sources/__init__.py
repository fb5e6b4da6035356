"""The layouts that a set of scenes is read from, one to a file, and the function that opens any."""

from dataclasses import replace
from pathlib import Path

from rszoo.data.scenes import SceneSet
from rszoo.data.sources.catalogue import CATALOGUE, Entry, open_entry
from rszoo.data.sources.demo import demo_scenes
from rszoo.data.sources.folders import folder_name, open_folder, open_pattern, open_zip
from rszoo.data.sources.hub import holds_parquet_images, open_parquet_folder
from rszoo.data.sources.table import open_label_table
from rszoo.errors import RszooError
from rszoo.hub import is_repository_name
from rszoo.imagery.files import is_clutter


def open_scenes(data: str | Path, groups: str | None = None, block: float | None = None) -> SceneSet:
    """Open a folder, a zip, a table of paths and labels, a catalogue name, or a Hub data set.

    A path that exists wins over a name.

    Args:
        groups: The column of a label table that names each image's group. By default ``group``.
        block: The side in metres of squares that a split keeps whole.

    Raises:
        RszooError: There is no such data set, or its layout is ambiguous.
    """
    if block is not None and not 0 < block < float("inf"):
        raise RszooError(f"--block must be a number of metres above 0, not {block:g}.")
    scenes = _open(data, groups)
    if groups and scenes.groups is None:
        raise RszooError(f"--groups names a column of a label table with a header, and {data} is not one.")
    return replace(scenes, block=block)


def _open(data: str | Path, groups: str | None) -> SceneSet:
    text, path = str(data), Path(data).expanduser()
    if path.is_dir() and (path / "metadata.csv").is_file() and not _has_folders(path):
        return replace(open_label_table(path / "metadata.csv", groups), name=folder_name(path))
    if path.is_dir():
        return open_parquet_folder(path) if holds_parquet_images(path) else open_folder(path)
    if path.is_file():
        return open_zip(path) if path.suffix.lower() == ".zip" else open_label_table(path, groups)
    if text == "demo":
        return demo_scenes()
    if text in CATALOGUE:
        return replace(open_entry(text, CATALOGUE[text]), pixel_size=CATALOGUE[text].pixel_size)
    if "*" in text:
        return open_pattern(text)
    # `data/ucm` could be a repository too, but where `data` is a folder it is surely a mistyped path.
    if isinstance(data, str) and is_repository_name(text) and not path.parent.exists():
        try:
            return open_entry(text, Entry(text))
        except RszooError as error:
            raise RszooError(f"There is no folder {text}. {error}") from error
    raise RszooError(f"There is no folder or file {text}. Data sets by name: demo, {', '.join(CATALOGUE)}.")


def _has_folders(path: Path) -> bool:
    """Whether there are several, which may be classes."""
    return sum(each.is_dir() and not is_clutter(each.name) for each in path.iterdir()) > 1
