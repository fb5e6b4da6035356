"""The layouts that a set of scenes is read from, one to a file, and the function that opens any."""

from dataclasses import replace
from pathlib import Path

from rszoo.data.scenes import SceneSet
from rszoo.data.sources.catalogue import CATALOGUE, Entry, open_entry
from rszoo.data.sources.demo import demo_scenes
from rszoo.data.sources.folders import open_folder, open_pattern, open_zip
from rszoo.data.sources.hub import holds_parquet_images, open_parquet_folder
from rszoo.data.sources.table import open_label_table
from rszoo.errors import RszooError
from rszoo.hub import is_repository_name


def open_scenes(data: str | Path) -> SceneSet:
    """Open a folder, a zip, a table of paths and labels, a catalogue name, or a Hub data set.

    A path that exists wins over a name.

    Raises:
        RszooError: There is no such data set, or its layout is ambiguous.
    """
    text, path = str(data), Path(data).expanduser()
    if path.is_dir():
        return open_parquet_folder(path) if holds_parquet_images(path) else open_folder(path)
    if path.is_file():
        return open_zip(path) if path.suffix.lower() == ".zip" else open_label_table(path)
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
