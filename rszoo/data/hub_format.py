"""Data sets in the Hugging Face format: on the Hub, or in a folder of parquet files."""

from pathlib import Path
from typing import Any

from rszoo.data.scenes import PARTS, SceneSet, collect
from rszoo.errors import RszooError, first_few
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


def open_hub_format(source: str, name: str, label_column: str | None = None) -> SceneSet:
    """Open `source`, a repository or a folder, with `datasets`. Images stay on disk until they are read."""
    import datasets

    try:
        splits = datasets.load_dataset(source)
    except (ValueError, OSError, datasets.exceptions.DatasetsError) as error:
        reason = str(error.__cause__ or error).splitlines()[0]
        raise RszooError(f"The data set {source} cannot be opened: {reason}") from error

    names, classes, parts, cells = [], [], [], []
    for split_name, split in splits.items():
        image = _column(source, split.features, "image", ("image", "img"), datasets.Image)
        label = label_column or _column(source, split.features, "label", _LABEL_NAMES, datasets.ClassLabel)
        images, values = split.data.column(image), split.data.column(label).to_pylist()
        if values and isinstance(values[0], list):
            raise RszooError(f"{source} has several labels an image. Only one class an image is supported.")
        class_names = getattr(split.features[label], "names", None)
        rows = [row for row, value in enumerate(values) if value not in (None, -1)]
        if len(rows) < len(values):
            note(
                f"{source}: {len(values) - len(rows)} images in {split_name} have no label, and are not used."
            )
        names += [f"{split_name}/{row}" for row in rows]
        classes += [class_names[values[row]] if class_names else str(values[row]) for row in rows]
        parts += [PARTS.get(split_name, "")] * len(rows)
        cells += [(images, row) for row in rows]

    def read(index: int) -> bytes:
        column, row = cells[index]
        cell = column[row].as_py() or b""
        if isinstance(cell, bytes):
            return cell
        return cell["bytes"] if cell["bytes"] is not None else Path(source, cell["path"]).read_bytes()

    return collect(name, names, classes, parts, read)


def _column(source: str, features: Any, what: str, usual: tuple[str, ...], kind: type) -> str:
    named = [column for column in features if column.casefold() in usual]
    candidates = named or [column for column, feature in features.items() if isinstance(feature, kind)]
    if len(candidates) != 1:
        raise RszooError(
            f"{source} needs one column named {what}. Its columns are {first_few(features, 20)}."
        )
    return candidates[0]
