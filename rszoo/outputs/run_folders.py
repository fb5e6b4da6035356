"""The folder of a run. It never mixes two runs, and one process writes it at a time."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rszoo.errors import RszooError, first_few
from rszoo.outputs.files import PARTIAL, output_folder, read_json, write_json

SETTINGS, REPORT, PAGE = "run.json", "report.json", "report.html"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`, and clear away the half-written files of one that was killed."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise RszooError(f"Another process is writing this run to {folder}.") from error
    try:
        for leftover in folder.rglob(f"{PARTIAL}*"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def run_folder(out: str | Path, data: str | Path | None = None) -> Path:
    """`out`, once it is known to be new, empty or a run's. Nothing in it is touched."""
    folder = output_folder(out, data)
    visible = sorted(path.name for path in folder.glob("[!.]*"))
    if visible and SETTINGS not in visible:
        raise RszooError(f"{folder} already holds {first_few(visible, 3)}. Choose a new or empty folder.")
    return folder


@contextlib.contextmanager
def claimed(out: str | Path, identity: dict[str, Any]) -> Iterator[Path]:
    """The locked folder of the run that `identity` describes. The same run may come back to it."""
    folder, identity = run_folder(out), json.loads(json.dumps(identity))
    with locked(folder):
        if (folder / SETTINGS).exists():
            _require_same(folder, SETTINGS, identity, "another run")
        else:
            write_json(folder / SETTINGS, identity)
        yield folder


def refuse_another_report(folder: Path, facts: dict[str, Any]) -> None:
    """For a report alone, which may lie among other files. It replaces only an earlier one with its facts."""
    if (folder / REPORT).exists():
        _require_same(folder, REPORT, facts, "the report of another run")
    elif (folder / PAGE).exists() or (folder / SETTINGS).exists():
        raise RszooError(f"{folder} holds another run. Choose another folder.")


def _require_same(folder: Path, name: str, facts: dict[str, Any], what: str) -> None:
    stored = read_json(folder / name)
    if changed := [key for key in facts if not isinstance(stored, dict) or stored.get(key) != facts[key]]:
        cause = "" if changed[0] == "run" else f", with a different {changed[0].replace('_', ' ')}"
        raise RszooError(f"{folder} holds {what}{cause}. Choose another folder.")
