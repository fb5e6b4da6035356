"""A table of paths and labels."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rszoo.data.scenes import PARTS, SceneSet, collect
from rszoo.errors import RszooError, unknown
from rszoo.imagery.files import SUFFIXES, is_clutter
from rszoo.labels.names import distinct, find_classes, refuse_several_labels
from rszoo.labels.tables import read_table

_PATH = ("path", "file path", "image path", "file name", "file", "image", "image name")
_LABEL = ("class name", "label name", "label", "class", "category")


_METADATA = "metadata.csv"


class _Rows(NamedTuple):
    files: list[Path]
    names: list[str]
    labels: list[str]
    parts: list[str]
    groups: list[str]


def metadata_tables(folder: Path, field: str | None) -> dict[Path, str]:
    """The tables that label a folder's images, as `datasets` lays them out, each with its part.

    One without labels, beside class folders, only describes them.
    """
    own = [folder / _METADATA] if (folder / _METADATA).is_file() else []
    in_parts = [
        file for file in sorted(folder.glob(f"*/{_METADATA}")) if file.parent.name.casefold() in PARTS
    ]
    tables = dict.fromkeys(own, "") or {file: PARTS[file.parent.name.casefold()] for file in in_parts}
    for path in tables:
        if (
            sum(each.is_dir() and not is_clutter(each.name) for each in path.parent.iterdir()) > 1
            and not field
        ):
            table = read_table(path)
            if table.column(*_LABEL) is None or table.column(*_PATH) is None:
                return {}
    return tables


def open_label_tables(name: str, tables: dict[Path, str], field: str | None, groups: str | None) -> SceneSet:
    """Paths are relative to their table. A column named `split` gives the data set's own split."""
    each = (_read_rows(path, part, field, groups) for path, part in tables.items())
    rows = _Rows(*([cell for cells in column for cell in cells] for column in zip(*each, strict=True)))
    scenes = collect(name, rows.names, rows.labels, rows.parts, rows.files.__getitem__)
    if len(rows.groups) == len(scenes):
        scenes = replace(scenes, groups=np.array(rows.groups), group_column=groups or "group")
    return replace(scenes, label_column=field or "label")


def _read_rows(path: Path, part: str, field: str | None, groups: str | None) -> _Rows:
    table = read_table(path)
    first = table.rows[0]
    columns: tuple[int | None, ...]
    for column in filter(None, (field, groups)):
        if table.column(column) is None:
            raise unknown("column", column, first)
    if images := [index for index, cell in enumerate(first) if Path(cell).suffix.lower() in SUFFIXES]:
        if len(first) > 2:
            raise table.error(0, "a table of more than two columns needs a header that names path and label")
        columns = (images[0], 1 - images[0], None, None)
    else:
        wanted = (_PATH, [field] if field else _LABEL, ("split", "part", "subset"), [groups or "group"])
        columns, table = tuple(table.column(*names) for names in wanted), table.body()
    path_column, label_column, part_column, group_column = columns
    if path_column is None or label_column is None:
        missing = "path" if path_column is None else "label; --field names another"
        raise RszooError(f"{path} has no column named {missing}. Its header is: {', '.join(first)}.")
    names = [name.replace("\\", "/") for name in table.texts(path_column)]
    parts = [part] * len(names) if part_column is None else table.texts(part_column)
    refuse_several_labels(labels := table.texts(label_column), path)
    classes = find_classes(labels, distinct(labels))
    given: dict[str, str] = {}
    for row, (name, label, own) in enumerate(zip(names, labels, parts, strict=True)):
        if not (path.parent / name).is_file():
            raise table.error(row, f"there is no file {path.parent / name}")
        if own and own.casefold() not in PARTS:
            raise table.error(row, f"the split is {own!r}, and must be train, val or test")
        if classes[given.setdefault(name, label)] != classes[label]:
            raise table.error(row, f"{name} has a second label. Only one class an image is supported")
    return _Rows(
        [path.parent / name for name in names],
        [f"{path.parent.name}/{name}" for name in names] if part else names,
        labels,
        [PARTS.get(own.casefold(), "") for own in parts],
        [] if group_column is None else [row[group_column] for row in table.rows],
    )
