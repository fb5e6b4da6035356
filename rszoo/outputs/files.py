"""Choosing output files, and writing them so that a kill never leaves half of one."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rszoo.errors import RszooError

PARTIAL = ".partial-"


@contextlib.contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same suffix, that takes its place once the block ends."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: str | Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: str | Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: str | Path, document: Any) -> None:
    write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: str | Path) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise RszooError(f"{path} is not valid JSON: {error}") from error


def output_file(path: str | Path, suffixes: Sequence[str], *inputs: str | Path | None) -> Path:
    """`path`, once it is known to have one of `suffixes` and to be neither a folder nor one of `inputs`."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in suffixes:
        raise RszooError(f"The output {path} must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise RszooError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and any(each and Path(each).exists() and path.samefile(each) for each in inputs):
        raise RszooError(f"{path} is also an input. Choose another output path.")
    return path


def output_folder(path: str | Path, data: str | Path | None = None) -> Path:
    """`path`, once it is known to be no file. Inside the folder `data`, its figures would become a class."""
    path = Path(path).expanduser()
    if path.is_file():
        raise RszooError(f"{path} is a file, and the output is a folder. Choose another output path.")
    if data is not None and Path(data).is_dir() and path.resolve().is_relative_to(Path(data).resolve()):
        raise RszooError(f"The output folder {path} lies in the data folder {data}. Choose another.")
    return path
