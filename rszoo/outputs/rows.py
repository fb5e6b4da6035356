"""Writing rows as they arrive: CSV, JSON Lines or Parquet."""

import contextlib
import csv
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from rszoo.cache import cache_dir, digest, remember
from rszoo.outputs.files import atomic
from rszoo.outputs.targets import FileType

Row = dict[str, Any]  # every row has the same keys; a value is text, a number or a vector
_OUR_COLUMNS = re.compile(
    r"path,(labels(,.?probability_.+)+|label,probability(,label_\d+,probability_\d+)*(,unfamiliar)?"
    r"|embedding|embedding_0(,embedding_\d+)*)"
)
_ROW_GROUP = 1024
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def _receipt(path: Path) -> Path:
    return cache_dir("tables") / digest(path.resolve())


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def receipted(path: Path) -> bool | None:
    """Whether the file is as `write_rows` left it. None if that has no memory of it."""
    return receipt.read_bytes() == _checksum(path) if (receipt := _receipt(path)).exists() else None


def _is_our_table(path: Path) -> bool:
    """People correct labels in the table that they were given, and it is then no longer ours."""
    if (unchanged := receipted(path)) is not None:
        return unchanged
    with contextlib.suppress(ValueError, TypeError), path.open(encoding="utf-8") as file:
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet

            return bool(_OUR_COLUMNS.fullmatch(",".join(pyarrow.parquet.read_schema(path).names)))
        first = file.readline(1 << 24).rstrip("\n")
        return bool(
            _OUR_COLUMNS.fullmatch(first if path.suffix.lower() == ".csv" else ",".join(json.loads(first)))
        )
    return False


PREDICTIONS = FileType((".csv", ".jsonl", ".parquet"), _is_our_table)


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """The file appears only once it is whole."""
    with atomic(path) as partial:
        if path.suffix.lower() == ".parquet":
            _write_parquet(partial, iter(rows))
        else:
            with partial.open("w", encoding="utf-8", newline="") as file:
                print_rows(file, rows, path.suffix.lower()[1:])
        checksum = _checksum(partial)
    remember(_receipt(path), checksum)


def print_rows(file: TextIO, rows: Iterable[Row], kind: str) -> None:
    """As ``csv``, where a vector takes a column for each number, or as ``jsonl``."""
    if kind == "jsonl":
        file.writelines(json.dumps(row, ensure_ascii=False, default=numbers) + "\n" for row in rows)
        return
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        return
    header = [
        name
        for key, value in first.items()
        for name in ([f"{key}_{i}" for i in range(len(value))] if isinstance(value, np.ndarray) else [key])
    ]
    cells = (
        [
            cell
            for value in row.values()
            for cell in (numbers(value) if isinstance(value, np.ndarray) else [value])
        ]
        for row in itertools.chain([first], rows)
    )
    print_csv(file, header, cells, end="\n")


def numbers(vector: np.ndarray) -> list[float]:
    """Rounded, since a float32 written as a float64 has ten digits of noise."""
    return vector.astype(np.float64).round(7).tolist()


def _write_parquet(path: Path, rows: Iterator[Row]) -> None:
    import pyarrow.parquet

    groups = map(pyarrow.Table.from_pylist, map(list, itertools.batched(rows, _ROW_GROUP)))
    first = next(groups)
    with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        for group in itertools.chain([first], groups):
            writer.write_table(group)


def csv_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe; all else is unchanged."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows as they arrive, atomically. None becomes an empty cell."""
    with (
        atomic(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        print_csv(file, header, rows)


def print_csv(
    file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]], end: str = "\r\n"
) -> None:
    writer = csv.writer(file, lineterminator=end)
    writer.writerow(map(csv_cell, header))
    writer.writerows(map(csv_cell, row) for row in rows)
