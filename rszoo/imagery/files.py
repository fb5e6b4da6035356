"""Finding image files in folders and by patterns."""

import glob
import heapq
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from rszoo.errors import RszooError, first_few
from rszoo.progress import note

_NAMES = "avif|bmp|gif|img|j2k|jfif|jp2|jpe|jpeg|jpg|png|tif|tiff|webp"
SUFFIXES = frozenset(f".{name}" for name in _NAMES.split("|"))
# Files that lie beside images and are none.
_BESIDE = re.compile(
    r"\.(xml|ovr|msk|aux|rrd|hdr|prj|wld|\w\ww|\w{3,4}w|txt|md|csv|json|jsonl|db|ini|ya?ml|pdf|html)$", re.I
)
KNOWN = f"Known suffixes: {', '.join(sorted(SUFFIXES))}."


def is_clutter(name: str) -> bool:
    """What operating systems, notebooks and file servers leave in folders."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def sidecars(path: Path) -> list[str]:
    """The files beside an image from which GDAL takes its place, nodata, mask or band names."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122 (a data set has many files, and strings are faster)
    names = [f"{path}.aux.xml", f"{path}.msk", f"{path}w", f"{stem}.wld", f"{stem}{suffix[:2]}{suffix[-1:]}w"]
    names += [f"{stem}.hdr", f"{path}.hdr"] if suffix.lower() == ".img" else []
    return [name for name in names if os.access(name, os.F_OK)]


def note_unread(names: Iterable[str], where: object) -> int:
    """Say which of the files in a folder of images may be images too, in a format that is not read."""
    unread = [name for name in names if not (is_clutter(name) or is_image(name) or _BESIDE.search(name))]
    if unread := [name for name in unread if "." in name]:
        note(f"{where}: {len(unread):,} files are skipped, such as {first_few(unread, 3)}. {KNOWN}")
    return len(unread)


def is_image(name: str) -> bool:
    return not is_clutter(name) and PurePosixPath(name).suffix.lower() in SUFFIXES


def walk(root: Path, elsewhere: Collection[Path] = ()) -> list[tuple[tuple[str, ...], list[str]]]:
    """Each folder below `root` with its files, in order.

    Links are followed last, so that a folder or file comes once, where it really is if that is below `root`.
    Nor are they followed to the folders `elsewhere`, or above `root`.
    """
    found: dict[tuple[str, ...], list[str]] = {}
    seen, file_links = {*root.resolve().parents, *elsewhere} - {root.resolve()}, []
    waiting: list[tuple[int, tuple[str, ...]]] = [
        (0, ())
    ]  # how many links lead there, and the names on the way
    while waiting:
        links, steps = heapq.heappop(waiting)
        if (real := root.joinpath(*steps).resolve()) in seen:
            continue
        seen.add(real)
        found[steps] = []
        with os.scandir(real) as entries:
            for entry in (each for each in entries if not is_clutter(each.name)):
                if entry.is_dir():
                    heapq.heappush(waiting, (links + entry.is_symlink(), (*steps, entry.name)))
                elif entry.is_symlink():
                    file_links.append((steps, entry.name, Path(entry.path).resolve()))
                else:
                    found[steps].append(entry.name)
    inside = {root.joinpath(*steps).resolve() for steps in found} | set(elsewhere)
    for steps, name, target in file_links:
        if target.parent not in inside or is_clutter(target.name):
            found[steps].append(name)
    return [(steps, sorted(names)) for steps, names in sorted(found.items())]


def images_below(root: Path, elsewhere: Collection[Path] = ()) -> Iterator[str]:
    """The path of each image in `root` and its folders, in order."""
    tree = walk(root, elsewhere)
    note_unread((name for _, names in tree for name in names), root)
    for folder, names in tree:
        parent = root.joinpath(*folder)
        yield from (os.path.join(parent, name) for name in names if is_image(name))  # noqa: PTH118 (far faster)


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
