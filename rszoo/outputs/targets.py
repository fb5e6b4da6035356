"""Where output may go: never over an input, and only on request over a file that rszoo did not write."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from rszoo.errors import RszooError

WRITER = "rszoo"  # what a file says of its origin, where its format has room for that


class FileType(NamedTuple):
    suffixes: tuple[str, ...]
    is_ours: Callable[[Path], bool]  # whether rszoo wrote the file there, as this type of output


def starts_with(mark: bytes, within: int) -> Callable[[Path], bool]:
    def is_marked(path: Path) -> bool:
        with path.open("rb") as file:
            return mark in file.read(within)

    return is_marked


PNG = FileType((".png",), starts_with(b"Software\0" + WRITER.encode(), 256))


def output_file(
    path: str | Path, kind: FileType, inputs: Iterable[str | Path | None] = (), overwrite: bool = False
) -> Path:
    """`path`, once it is known that it may be written. Even `overwrite` never replaces one of `inputs`."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in kind.suffixes:
        raise RszooError(f"The output {path} must end in {' or '.join(kind.suffixes)}.")
    if path.is_dir():
        raise RszooError(f"{path} is a folder. Give the name of a file.")
    if not path.exists():
        return path
    if any(each and Path(each).exists() and path.samefile(each) for each in inputs):
        raise RszooError(f"{path} is also an input. Choose another output path.")
    if not overwrite and path.stat().st_size and not kind.is_ours(path):
        raise foreign(path)
    return path


def foreign(path: Path) -> RszooError:
    return RszooError(
        f"{path} exists, and is not an earlier output of this kind as rszoo wrote it. "
        "Choose another path, or give --overwrite."
    )


def output_folder(path: str | Path, data: str | Path | None = None) -> Path:
    """`path`, once it is known to be no file. Inside the folder `data`, its figures would become a class."""
    path = Path(path).expanduser()
    if path.is_file():
        raise RszooError(f"{path} is a file, and the output is a folder. Choose another output path.")
    if data is not None and Path(data).is_dir() and path.resolve().is_relative_to(Path(data).resolve()):
        raise RszooError(f"The output folder {path} lies in the data folder {data}. Choose another.")
    return path
