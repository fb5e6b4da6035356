"""The folder of a run. It never mixes two runs, and one process writes it at a time."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rszoo.errors import RszooError, first_few
from rszoo.outputs.files import discard, read_json, together, write_json
from rszoo.outputs.targets import foreign, output_folder, starts_with

SETTINGS, REPORT, PAGE, CURVES = "run.json", "report.json", "report.html", "curves.png"
PREDICTIONS = "predictions.csv"
_ADVICE = "Choose another folder, or give --overwrite."


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise RszooError(f"Another process is writing this run to {folder}.") from error
    try:
        yield
    finally:
        lock.release()


def run_folder(out: str | Path, data: str | Path | None = None, overwrite: bool = False) -> Path:
    """`out`, once it is known to be new, empty or a run's. Nothing in it is touched."""
    folder = output_folder(out, data)
    visible = sorted(path.name for path in folder.glob("[!.]*"))
    if visible and SETTINGS not in visible and not overwrite:
        raise RszooError(f"{folder} already holds {first_few(visible, 3)}. {_ADVICE}")
    return folder


@dataclass(frozen=True)
class Claim:
    folder: Path
    identity: dict[str, Any]
    replaces: bool  # whether the folder holds something else, which stays whole until this run is

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """The run's files are written in this block, and appear together."""
        with together():
            yield self.folder
            if self.replaces:
                discard(self.folder / CURVES)
                write_json(self.folder / SETTINGS, self.identity)


@contextlib.contextmanager
def claimed(out: str | Path, identity: dict[str, Any], overwrite: bool = False) -> Iterator[Claim]:
    """The locked folder of the run that `identity` describes. The same run may come back to it."""
    folder, identity = run_folder(out, None, overwrite), json.loads(json.dumps(identity))
    with locked(folder):
        if not any(folder.glob("[!.]*")):
            write_json(folder / SETTINGS, identity)
        difference = _difference(folder / SETTINGS, identity) if (folder / SETTINGS).exists() else ""
        if difference is not None and not overwrite:
            raise RszooError(f"{folder} holds another run{difference}. {_ADVICE}")
        yield Claim(folder, identity, difference is not None)


def refuse_another_report(folder: Path, facts: dict[str, Any]) -> None:
    """For a report alone, which may lie among other files. It replaces only an earlier one with its facts."""
    if (folder / REPORT).exists():
        if (difference := _difference(folder / REPORT, facts)) is not None:
            raise RszooError(f"{folder} holds the report of another run{difference}. {_ADVICE}")
    elif (folder / PAGE).exists() or (folder / SETTINGS).exists():
        raise RszooError(f"{folder} holds another run. {_ADVICE}")
    if (table := folder / PREDICTIONS).exists() and not starts_with(b"path,reference,correct,", 32)(table):
        raise foreign(table)


def _difference(file: Path, facts: dict[str, Any]) -> str | None:
    """Words for how `file` differs from `facts`, or None. An earlier release's run may lack some."""
    stored = read_json(file)
    if not isinstance(stored, dict) or next(iter(facts)) not in stored:
        return ""
    changed = next((key for key in facts if stored.get(key, facts[key]) != facts[key]), None)
    if changed is None and 2 * len(stored.keys() & facts.keys()) > len(facts):
        return None
    return "" if changed in (None, "run") else f", with a different {str(changed).replace('_', ' ')}"
