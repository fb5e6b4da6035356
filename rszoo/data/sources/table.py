"""A table of paths and labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rszoo.data.scenes import PARTS, SceneSet, collect
from rszoo.errors import RszooError, unknown
from rszoo.imagery.files import SUFFIXES
from rszoo.labels.names import refuse_several_labels
from rszoo.labels.tables import read_table

_PATH = ("path", "file path", "image path", "file name", "file", "image", "image name")
_LABEL = ("class name", "label name", "label", "class", "category")


def open_label_table(path: Path, groups: str | None = None) -> SceneSet:
    """Paths are relative to the table. A column named `split` gives the data set's own split."""
    table = read_table(path)
    first = table.rows[0]
    columns: tuple[int | None, ...]
    group_column = table.column(groups or "group")
    if groups and group_column is None:
        raise unknown("column", groups, first)
    if images := [index for index, cell in enumerate(first) if Path(cell).suffix.lower() in SUFFIXES]:
        if len(first) > 2:
            raise table.error(0, "a table of more than two columns needs a header that names path and label")
        columns, group_column = (images[0], 1 - images[0], None), None
    else:
        columns = (table.column(*_PATH), table.column(*_LABEL), table.column("split", "part", "subset"))
        table = table.body()
    path_column, label_column, part_column = columns
    if path_column is None or label_column is None:
        missing = "path" if path_column is None else "label"
        raise RszooError(f"{path} has no column named {missing}. Its header is: {', '.join(first)}.")

    names = [name.replace("\\", "/") for name in table.texts(path_column)]
    parts = [""] * len(names) if part_column is None else table.texts(part_column)
    for row, (name, part) in enumerate(zip(names, parts, strict=True)):
        if not (path.parent / name).is_file():
            raise table.error(row, f"there is no file {path.parent / name}")
        if part and part.casefold() not in PARTS:
            raise table.error(row, f"the split is {part!r}, and must be train, val or test")
    parts = [PARTS.get(part.casefold(), "") for part in parts]
    refuse_several_labels(labels := table.texts(label_column), path)
    scenes = collect(path.stem, names, labels, parts, lambda index: path.parent / names[index])
    given: dict[str, int] = {}
    for row, (name, label) in enumerate(zip(names, scenes.labels.tolist(), strict=True)):
        if given.setdefault(name, label) != label:
            raise table.error(row, f"{name} has a second label. Only one class an image is supported")
    if group_column is None:
        return scenes
    named = np.array([row[group_column] for row in table.rows])
    return replace(scenes, groups=named, group_column=first[group_column])
