"""A table of paths and labels."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rszoo.data.scenes import PARTS, SceneSet, collect, collect_labels
from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.files import SUFFIXES, images_below, is_clutter
from rszoo.labels.names import as_name, distinct, find_classes, refuse_several_labels, split_labels
from rszoo.labels.tables import Table, read_table

_PATH = ("path", "file path", "image path", "file name", "file", "image", "image name")
_LABEL = ("class name", "label name", "label", "labels", "class", "category", "tags")


_METADATA = "metadata.csv"
_SPLIT = ("split", "part", "subset")
_TABLES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class TableOptions:
    field: str | None = None
    groups: str | None = None
    multi_label: bool = False
    images: Path | None = None  # the folder that the paths start from; by default each table's


class _Row(NamedTuple):
    file: Path
    name: str
    labels: list[str]
    part: str
    group: str | None
    ticked: bool  # whether its table has a column for each class


def part_tables(folder: Path) -> dict[Path, str]:
    """The tables named train, val and test in a folder, each with its part."""
    files = (file for file in sorted(folder.iterdir()) if file.suffix.lower() in _TABLES)
    return {file: PARTS[file.stem.casefold()] for file in files if file.stem.casefold() in PARTS}


def has_class_columns(path: Path) -> bool:
    with contextlib.suppress(RszooError):
        table = read_table(path)
        return table.column(*_LABEL) is None and bool(_class_columns(table, [0]))
    return False


@functools.lru_cache(64)
def _tick(cell: str) -> bool | None:
    """A 0 or 1 as NumPy, pandas or a spreadsheet writes it; None for anything else."""
    with contextlib.suppress(ValueError):
        return {0.0: False, 1.0: True}.get(float(as_name(cell)))
    return {"false": False, "true": True}.get(cell.strip().casefold())


def _class_columns(table: Table, others: Collection[int | None]) -> list[int]:
    """Those that mostly hold 0 and 1, if there are several. A slip in one must not drop its class."""
    slips = {}
    for index in (each for each in range(len(table.rows[0])) if each not in others):
        cells = [row[index] for row in table.rows[1:]]
        wrong = [line for line, cell in enumerate(cells, 1) if _tick(cell) is None]
        if 2 * (len(cells) - len(wrong)) > sum(map(bool, cells)):
            slips[index] = wrong
    if len(slips) < 2:
        return []
    for index, wrong in slips.items():
        if wrong:
            raise table.error(wrong[0], f"{table.rows[0][index]!r} must be 0 or 1")
    return list(slips)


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


def open_label_tables(name: str, tables: dict[Path, str], options: TableOptions) -> SceneSet:
    """A column named `split` gives the data set's own split, if the tables themselves do not."""
    rows = [row for path, part in tables.items() for row in _read_rows(path, part, options)]
    if options.multi_label:  # an image may have a row for each label
        merged: dict[Path, _Row] = {}
        for row in rows:
            first = merged.setdefault(row.file, row._replace(labels=[]))
            first.labels.extend(row.labels)
        rows = list(merged.values())
    files, names, labels, parts, groups, ticked = map(list, zip(*rows, strict=True))
    if options.multi_label or (any(ticked) and any(len(own) != 1 for own in labels)):
        scenes = collect_labels(name, names, labels, parts, files.__getitem__)
    else:
        scenes = collect(name, names, [own[0] for own in labels], parts, files.__getitem__)
    if None not in groups:
        scenes = replace(scenes, groups=np.array(groups), group_column=options.groups or "group")
    return replace(scenes, label_column=options.field or "label")


def _read_rows(path: Path, part: str, options: TableOptions) -> Iterator[_Row]:
    table, field, groups = read_table(path), options.field, options.groups
    first, classes = table.rows[0], []
    columns: list[int | None]
    for column in filter(None, (field, groups)):
        if table.column(column) is None:
            raise unknown("column", column, first)
    if images := [index for index, cell in enumerate(first) if Path(cell).suffix.lower() in SUFFIXES]:
        if len(first) > 2:
            raise table.error(0, "a table of more than two columns needs a header that names path and label")
        columns = [images[0], 1 - images[0], None, None]
    else:
        wanted = (_PATH, [field] if field else _LABEL, _SPLIT, [groups or "group"])
        columns = [table.column(*names) for names in wanted]
        if columns[1] is None and (classes := _class_columns(table, [columns[0] or 0, *columns])):
            columns[0] = columns[0] or 0
        table = table.body()
    path_column, label_column, part_column, group_column = columns
    if path_column is None or (label_column is None and not classes):
        missing = "path" if path_column is None else "label; --field names another"
        raise RszooError(f"{path} has no column named {missing}. Its header is: {', '.join(first)}.")
    names = [name.replace("\\", "/") for name in table.texts(path_column)]
    if label_column is None:
        labels = [[first[index] for index in classes if _tick(row[index])] for row in table.rows]
    elif options.multi_label:
        labels = split_labels([row[label_column] for row in table.rows], len(set(names)) == len(names))
    else:
        labels = _one_label_each(table, names, table.texts(label_column))
    parts = [part] * len(names) if part_column is None else table.texts(part_column)
    find = _Finder(options.images or path.parent)
    for row, (name, own) in enumerate(zip(names, parts, strict=True)):
        if own and own.casefold() not in PARTS:
            raise table.error(row, f"the split is {own!r}, and must be train, val or test")
        try:
            file = find(name)
        except LookupError as error:
            raise table.error(row, str(error)) from None
        shown = f"{path.parent.name}/{name}" if part and path.name == _METADATA else name
        group = None if group_column is None else table.rows[row][group_column]
        yield _Row(file, shown, labels[row], PARTS.get(own.casefold(), ""), group, bool(classes))


def _one_label_each(table: Table, names: Sequence[str], labels: Sequence[str]) -> list[list[str]]:
    refuse_several_labels(labels, table.path)
    classes = find_classes(labels, distinct(labels))
    given: dict[str, str] = {}
    for row, (name, label) in enumerate(zip(names, labels, strict=True)):
        if classes[given.setdefault(name, label)] != classes[label]:
            raise table.error(row, f"{name} has a second label. Keep one, or give --multi-label")
    return [[label] for label in labels]


class _Finder:
    """From a table's name to a file. Published tables often leave out the folder, or the suffix too."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = defaultdict(list)
        for file in map(Path, images_below(self._root)):
            for key in (file.name, file.stem, file.relative_to(self._root).with_suffix("").as_posix()):
                found[key] += [file] if file not in found[key] else []
        return found

    def __call__(self, name: str) -> Path:
        if (file := self._root / name).is_file():
            return file
        if len(found := self._by_name.get(name, [])) > 1:
            raise LookupError(f"{name} could be any of {first_few(found, 3)}")
        if not found:
            advice = (
                "" if self._by_name else ". Give the folder of images as --data, and the labels as --labels"
            )
            raise LookupError(f"there is no file {file}{advice}")
        return found[0]
