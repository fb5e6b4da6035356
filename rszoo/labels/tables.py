"""Reading delimited text tables as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rszoo.errors import RszooError
from rszoo.progress import note

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SAMPLE_ROWS = 200
_MAX_BYTES = 512 << 20  # some five million rows of ten numbers

_Row = tuple[int, list[str]]  # the line's number, and its cells


@dataclass(frozen=True)
class Table:
    """Rows of equal width. Cells are text as typed, less the spaces around them."""

    path: Path
    rows: list[list[str]]
    lines: list[int]  # each row's line in the file, for messages

    def column(self, *names: str) -> int | None:
        """Where the first row holds the earliest of `names`, ignoring case, spaces and punctuation."""
        header = [plain_name(cell) for cell in self.rows[0]]
        for name in map(plain_name, names):
            if header.count(name) > 1:
                raise self.error(0, f"more than one column is named {name!r}. Rename one")
            if name in header:
                return header.index(name)
        return None

    def body(self) -> "Table":
        """The table without its first row."""
        if len(self.rows) < 2:
            raise RszooError(f"{self.path} has a header and no rows.")
        return replace(self, rows=self.rows[1:], lines=self.lines[1:])

    def texts(self, column: int) -> list[str]:
        """One column, in which no cell may be empty."""
        cells = [row[column] for row in self.rows]
        if "" in cells:
            raise self.error(cells.index(""), f"column {column + 1} is empty")
        return cells

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Those columns as finite floats, (rows, columns). The decimal mark is a point or a comma."""
        cells = [row[column] for row in self.rows for column in columns]

        def refuse(cell: str, problem: str) -> RszooError:
            row, position = divmod(cells.index(cell), len(columns))
            return self.error(row, f"{cell!r} in column {columns[position] + 1} {problem}")

        distinct = list(dict.fromkeys(cells))
        for cell in distinct:
            if not is_number(cell):
                raise refuse(cell, "is not a number")
        if commas := [cell for cell in distinct if "," in cell]:
            if any("." in cell for cell in distinct):
                raise refuse(commas[0], "has a comma, but other numbers have a point. Use one decimal mark")
            if all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in commas):
                raise refuse(commas[0], "may be a decimal or thousands. Write it with a point, or no mark")
        values = np.array([float(cell.replace(",", ".")) for cell in cells])
        if np.isinf(values).any():
            raise refuse(cells[int(np.isinf(values).argmax())], "is too large")
        return values.reshape(len(self.rows), len(columns))

    def error(self, row: int, problem: str) -> RszooError:
        """The error for a problem in `rows[row]`, naming its file and line."""
        return RszooError(f"{self.path}, line {self.lines[row]}: {problem}.")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def plain_name(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def read_table(path: str | Path) -> Table:
    """Read a UTF-8 table of two or more columns, separated by tabs, semicolons, commas, bars or spaces.

    Empty rows, empty columns and title lines are dropped. A header stays as the first row, since only the
    caller can tell it from data.
    """
    path = Path(path)
    if path.stat().st_size > _MAX_BYTES:
        raise RszooError(f"{path} is over the limit of 512 MiB for a table.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise RszooError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    rows = _split(path, text, _delimiter(path, text))
    usual = Counter(len(cells) for _, cells in rows[::-1]).most_common(1)[0][0]  # in a tie, not a title's
    width = max(_filled_width(cells) for _, cells in rows if len(cells) == usual)
    while len(rows) > 1 and _is_title(rows[0][1], rows[1][1], width):
        note(f"{path}: line {rows.pop(0)[0]} is taken for a title, and skipped.")
    for line, cells in rows:
        if len(cells) < width or _filled_width(cells) > width:
            raise RszooError(
                f"{path}, line {line}: {len(cells)} cells, starting {cells[0][:40]!r}, "
                f"where other lines have {width}."
            )
    used = [column for column in range(width) if any(cells[column] for _, cells in rows)]
    if len(used) < 2:
        raise RszooError(f"{path} has one column, and needs at least two.")
    return Table(path, [[cells[column] for column in used] for _, cells in rows], [line for line, _ in rows])


def _split(path: Path, text: str, delimiter: str, limit: int | None = None) -> list[_Row]:
    """The rows that hold anything. With a `limit`, this is a trial, and forgives stray quotes."""
    if delimiter == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=limit is None)
    rows: list[_Row] = []
    line = 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw if cell or delimiter != " "]
            if any(cells):
                rows.append((line, cells))
            if len(rows) == limit:
                break
            line = reader.line_num + 1
    except csv.Error as error:
        if limit is None:
            raise RszooError(f"{path}, line {line}: {error}. Check its quotes.") from error
    return rows


def _delimiter(path: Path, text: str) -> str:
    """The one that splits the most rows evenly. Spaces come last, because cells often hold them."""

    def evenness(delimiter: str) -> float:
        rows = _split(path, text, delimiter, _SAMPLE_ROWS)
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        return max(widths.values()) / len(rows) if widths else 0

    best = max("\t;,|", key=evenness)
    if evenness(best) < 0.5 and evenness(" ") > evenness(best):
        best = " "
    if not evenness(best):
        raise RszooError(f"{path} has no columns separated by commas, semicolons, tabs or spaces.")
    return best


def _filled_width(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _is_title(cells: list[str], following: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    if 2 * sum(map(is_number, filled)) > len(filled):
        return False
    if len(filled) == 1:
        return True
    # Right above numbers, a line one cell short is a header that lacks a name: skipping it would hide that.
    if len(cells) == width - 1 and any(map(is_number, following)):
        return False
    return len(cells) < width or _filled_width(cells) > width or (2 * len(filled) <= width and not cells[-1])
