"""Data sets in the Hugging Face format: on the Hub, or in a folder of parquet files."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rszoo import hub
from rszoo.cache import cache_dir, digest
from rszoo.data.scenes import PARTS, SceneSet, collect, collect_labels
from rszoo.data.sources.folders import folder_name
from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.pictures import read_file
from rszoo.progress import note

_LABEL_NAMES = ("label", "labels", "class", "category")


def holds_parquet_images(folder: Path) -> bool:
    """Whether a parquet file near the top has a column of files. One of mere metadata does not count."""
    for file in (file for depth in range(3) for file in folder.glob("*/" * depth + "[!.]*.parquet")):
        import pyarrow.parquet

        try:
            schema = pyarrow.parquet.read_schema(file)
        except pyarrow.ArrowInvalid as error:
            raise RszooError(f"{file} is not a parquet file, or is cut short.") from error
        if any("binary" in str(column) for column in schema.types):
            return True
    return False


def open_parquet_folder(folder: Path, label_column: str | None = None) -> SceneSet:
    """`datasets` knows a folder with a card by its name and card alone, and would miss a changed file."""
    root = folder.resolve()
    stamps = {str(file): file.stat() for file in root.rglob("*.parquet") if file.is_file()}
    version = digest({file: (stat.st_size, stat.st_mtime_ns) for file, stat in stamps.items()})
    splits = _load(str(root), cache_dir=str(cache_dir("parquet", version)))
    return _scenes(str(root), folder_name(folder), splits, label_column, lambda path: read_file(root / path))


def open_repository(repository: str, name: str, revision: str | None, label_column: str | None) -> SceneSet:
    """Where the Hub does not answer, `datasets` retries each request before it looks in its cache."""
    card = (repository, "README.md", revision, "dataset")  # which `datasets` always fetches
    hub.require(*card)
    from datasets import config
    from datasets.utils.file_utils import xopen

    def fetch(path: str) -> bytes:
        with xopen(path, "rb") as file:  # images that were uploaded in a zip file stay in it
            return file.read()

    # `datasets` may have been imported before `import rszoo` set this variable.
    config.HF_UPDATE_DOWNLOAD_COUNTS &= os.environ.get("HF_UPDATE_DOWNLOAD_COUNTS") != "0"
    offline = config.HF_HUB_OFFLINE
    obstacle = None if offline else hub.obstacle(*card)
    config.HF_HUB_OFFLINE = offline or obstacle is not None
    try:
        splits = _load(repository, revision=revision)
    except RszooError as error:
        raise obstacle or error from error.__cause__
    finally:
        config.HF_HUB_OFFLINE = offline
    return _scenes(repository, name, splits, label_column, fetch)


def _load(source: str, **options: Any) -> Any:
    import datasets

    try:
        return datasets.load_dataset(source, **options)
    except Exception as error:  # those of the network, of Arrow and of a card's YAML have no common base
        reason = hub.reason(error.__cause__ or error)
        raise RszooError(f"The data set {source} cannot be opened: {reason}.") from error


def _scenes(
    source: str, name: str, splits: Any, label_column: str | None, fetch: Callable[[str], bytes]
) -> SceneSet:
    """Images stay on disk until they are read. `fetch` reads one that a row names and does not hold."""
    import datasets

    names, classes, parts, cells = [], [], [], []
    for split_name, split in splits.items():
        image = _column(source, split.features, "image", ("image", "img"), datasets.Image)
        if label_column and label_column not in split.features:
            raise unknown("column", label_column, split.features)
        label = label_column or _column(source, split.features, "label", _LABEL_NAMES, datasets.ClassLabel)
        images, values = split.data.column(image), split.data.column(label).to_pylist()
        feature, several = split.features[label], any(isinstance(value, list) for value in values)
        class_names = getattr(getattr(feature, "feature", feature), "names", None)
        rows = [row for row, value in enumerate(values) if value not in (None, -1)]
        if len(rows) < len(values):
            note(
                f"{source}: {len(values) - len(rows)} images in {split_name} have no label, and are not used."
            )
        names += [f"{split_name}/{row}" for row in rows]
        classes += [
            [
                class_names[each] if class_names else str(each)
                for each in (values[row] if several else [values[row]])
            ]
            for row in rows
        ]
        parts += [PARTS.get(split_name, "")] * len(rows)
        cells += [(images, row) for row in rows]

    def read(index: int) -> bytes:
        column, row = cells[index]
        cell = column[row].as_py() or b""
        if isinstance(cell, bytes):
            return cell
        return cell["bytes"] or (fetch(cell["path"]) if cell["bytes"] is None and cell["path"] else b"")

    if any(len(own) != 1 for own in classes):
        return replace(collect_labels(name, names, classes, parts, read), label_column=label)
    return replace(collect(name, names, [own[0] for own in classes], parts, read), label_column=label)


def _column(source: str, features: Any, what: str, usual: tuple[str, ...], kind: type) -> str:
    named = [column for column in features if column.casefold() in usual]
    candidates = named or [column for column, feature in features.items() if isinstance(feature, kind)]
    candidates = candidates or [column for column in features if column.casefold().startswith(usual)]
    if len(candidates) != 1:
        advice = ", or --field to name one" if what == "label" else ""
        raise RszooError(
            f"{source} needs one column named {what}{advice}. Its columns are {first_few(features, 20)}."
        )
    return candidates[0]
