"""Finding image files in folders and by patterns."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from rszoo.errors import RszooError

SUFFIXES = frozenset({".bmp", ".gif", ".j2k", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
KNOWN = f"Known suffixes: {', '.join(sorted(SUFFIXES))}."


def is_clutter(name: str) -> bool:
    """What operating systems, notebooks and file servers leave in folders."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def is_image(name: str) -> bool:
    return not is_clutter(name) and PurePosixPath(name).suffix.lower() in SUFFIXES


def walk(root: Path) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder below `root` with its images. Links are followed, except back to where they are."""

    def fail(error: OSError) -> None:
        raise error

    for folder, inner, files in os.walk(root, followlinks=True, onerror=fail):
        here = Path(folder).resolve()
        inner[:] = sorted(
            name
            for name in inner
            if not is_clutter(name) and not here.is_relative_to((here / name).resolve())
        )
        yield Path(folder).relative_to(root).parts, sorted(filter(is_image, files))


def images_below(root: Path) -> Iterator[str]:
    """The path of each image in `root` and its folders, in order."""
    for folder, names in walk(root):
        parent = root.joinpath(*folder)
        yield from (os.path.join(parent, name) for name in names)  # noqa: PTH118 (ten times as fast)


def image_files(text: str) -> list[str]:
    """A path that exists wins over a pattern. A file that is missing fails when it is read."""
    path = os.path.expanduser(text)  # noqa: PTH111 (the path stays as it was typed)
    if not text or Path(path).is_file() or not (Path(path).is_dir() or set("*?[") & set(text)):
        return [path]
    matches = [path] if Path(path).is_dir() else sorted(glob.glob(path, recursive=True))  # noqa: PTH207
    found: dict[str, None] = {}  # `**` matches a folder and also the files in it
    for match in map(Path, matches):
        if any(is_clutter(part) for part in match.parts if part not in Path(path).parts):
            continue
        images = images_below(match) if match.is_dir() else [str(match)] * is_image(match.name)
        found.update(dict.fromkeys(images))
    if not found:
        raise RszooError(f"{text} holds or matches no images. {KNOWN}")
    return list(found)


def printable(text: str) -> str:
    """A file name in another encoding than the system's cannot be written or drawn as it is."""
    return os.fsencode(text).decode(errors="backslashreplace")
