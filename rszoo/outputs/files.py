"""Writing files so that neither a kill nor a full disk leaves half of one, or half of a set."""

import contextlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rszoo.errors import RszooError

PARTIAL = ".partial-"
# Inside `together`: each final path, with the file that will take its place, or None to remove it.
_staged: ContextVar[dict[Path, Path | None] | None] = ContextVar("staged", default=None)


@contextlib.contextmanager
def together() -> Iterator[dict[Path, Path | None]]:
    """Files that are written in the block take their places, in order, only once all of them are whole."""
    if (staged := _staged.get()) is not None:
        yield staged
        return
    staged = {}
    outside = _staged.set(staged)
    try:
        yield staged
        for path, partial in staged.items():
            if partial:
                partial.replace(path)
            else:
                path.unlink(missing_ok=True)
    finally:
        _staged.reset(outside)
        for partial in filter(None, staged.values()):
            partial.unlink(missing_ok=True)


def partial_path(path: Path) -> Path:
    """A hidden name beside `path`, with its suffix. What killed processes left in the folder is removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in path.parent.glob(f"{PARTIAL}*"):
        if not _has_writer(leftover):
            with contextlib.suppress(OSError):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    return path.with_name(f"{PARTIAL}{os.getpid()}p{uuid.uuid4().hex[:8]}-{path.name}")


def _has_writer(partial: Path) -> bool:
    if not (found := re.match(rf"{re.escape(PARTIAL)}(\d{{1,9}})p", partial.name)):
        return False
    if int(found[1]) == os.getpid():
        return True
    import psutil

    return psutil.pid_exists(int(found[1]))


@contextlib.contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` once the block ends, or `together` does."""
    partial = partial_path(path := Path(path))
    with together() as staged:
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        except BaseException as error:
            partial.unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
            raise
        if earlier := staged.pop(path, None):
            earlier.unlink()
        staged[path] = partial


def current(path: Path) -> Path:
    """Where the latest content of `path` lies, which inside `together` may not be there yet."""
    return (_staged.get() or {}).get(path) or path


def discard(path: Path) -> None:
    with together() as staged:
        staged.setdefault(path, None)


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
