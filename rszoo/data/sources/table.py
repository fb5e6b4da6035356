"""A table of paths and labels."""

from pathlib import Path

from rszoo.data.scenes import PARTS, SceneSet, collect
from rszoo.errors import RszooError
from rszoo.imagery.files import SUFFIXES
from rszoo.imagery.pictures import read_file
from rszoo.labels.tables import read_table

_PATH = ("path", "file path", "image path", "file name", "file", "image", "image name")
_LABEL = ("class name", "label name", "label", "class", "category")


def open_label_table(path: Path) -> SceneSet:
    """Paths are relative to the table. A column named `split` gives the data set's own split."""
    table = read_table(path)
    first = table.rows[0]
    columns: tuple[int | None, ...]
    if images := [index for index, cell in enumerate(first) if Path(cell).suffix.lower() in SUFFIXES]:
        if len(first) > 2:
            raise table.error(0, "a table of more than two columns needs a header that names path and label")
        columns = (images[0], 1 - images[0], None)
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
    return collect(
        path.stem, names, table.texts(label_column), parts, lambda i: read_file(path.parent / names[i])
    )
