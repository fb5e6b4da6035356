"""Class folders, on disk or in a zip file."""

import glob
import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from rszoo.data.scenes import PARTS, SceneSet, collect
from rszoo.errors import RszooError, first_few
from rszoo.imagery.files import KNOWN, images_below, is_clutter, is_image, note_unread, walk
from rszoo.imagery.pictures import MAX_FILE_BYTES
from rszoo.progress import note

Steps = tuple[str, ...]  # a path, as the names along it


def _text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def folder_name(path: Path) -> str:
    """Also for ``.``. A link goes by its own name."""
    return path.resolve().name if path.name in ("", "..") else path.name


def open_folder(root: Path) -> SceneSet:
    tree = walk(root)
    note_unread((name for _, names in tree for name in names), root)
    files = [(*folder, name) for folder, names in tree for name in names if is_image(name)]
    folders = [folder for folder, _ in tree]
    return _arrange(str(root), folder_name(root), files, folders, lambda f: root.joinpath(*f))


def open_pattern(pattern: str) -> SceneSet:
    """Each folder that matches is a class, with every image below it."""
    matches = sorted(glob.glob(os.path.expanduser(pattern)))  # noqa: PTH111, PTH207
    roots = [path for path in map(Path, matches) if path.is_dir() and not is_clutter(path.name)]
    if not roots:
        raise RszooError(f"No folder matches {pattern}.")
    real = {root.resolve() for root in roots}
    found = [(root, Path(path)) for root in roots for path in images_below(root, real)]
    return collect(
        folder_name(Path(pattern.partition("*")[0])),
        [_text(path.as_posix()) for _, path in found],
        [_text(root.name) for root, _ in found],
        [""] * len(found),
        lambda index: found[index][1],
        [_text(root.name) for root in roots],
    )


def open_zip(path: Path) -> SceneSet:
    """Images are read straight from the archive, which is never unpacked."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise RszooError(f"{path} is not a zip file, or is cut short.") from error
    members = {}
    for member in archive.infolist():
        steps = PurePosixPath(member.filename.replace("\\", "/")).parts
        if ".." in steps or steps[:1] == ("/",):
            raise RszooError(f"{path} holds {member.filename}, a path that leads out of the archive.")
        if member.file_size > MAX_FILE_BYTES:
            raise RszooError(f"{path} holds {member.filename}, which is over the limit of 2 GiB.")
        if steps and not any(map(is_clutter, steps)):
            members[steps] = member

    def read(steps: Steps) -> bytes:
        try:
            return archive.read(members[steps])
        except Exception as error:  # each compression method has its own type
            raise RszooError(f"{'/'.join(steps)} cannot be unpacked from {path}: {error}.") from error

    files = sorted(steps for steps, member in members.items() if not member.is_dir() and is_image(steps[-1]))
    folders = [steps if member.is_dir() else steps[:-1] for steps, member in members.items()]
    return _arrange(str(path), path.stem, files, folders, read)


def _arrange(
    where: str, name: str, files: list[Steps], folders: list[Steps], read: Callable[[Steps], bytes | Path]
) -> SceneSet:
    """Tell wrappers, splits and classes apart in the paths of the images."""
    if not files:
        raise RszooError(f"{where} holds no images. {KNOWN}")
    # A loose picture beside the folders, such as a preview, must not hide them.
    holders = {file[:-1] for file in files}
    above = {holder[:depth] for holder in holders for depth in range(len(holder))}
    split_depth = _split_depth(where, holders - above)
    # Unpacking an archive for each part leaves train/train/.
    doubled = split_depth is not None and all(
        _part_at(leaf, split_depth + 1) == _part_at(leaf, split_depth) for leaf in holders - above
    )

    def without_split(folder: Steps) -> Steps:
        if split_depth is None:
            return folder
        return folder[:split_depth] + folder[split_depth + 1 + doubled :]

    leaves = {without_split(folder) for folder in holders - above} - {()}
    if not leaves:
        raise RszooError(f"{where} has images but no class folders. Put each class in a folder of its own.")
    wrapper = tuple(os.path.commonprefix([leaf[:-1] for leaf in leaves]))  # noqa: RUF071 (of tuples)
    depth = len(wrapper)
    _refuse_nested_classes(
        where, [leaf[depth:] for leaf in leaves], depth + (split_depth is not None) + doubled
    )

    def class_of(folder: Steps) -> str | None:
        in_part = split_depth is None or _part_at(folder, split_depth) is not None
        inner = without_split(folder)
        return _text(inner[depth]) if in_part and len(inner) > depth and inner[:depth] == wrapper else None

    classes = {folder: class_of(folder) for folder in {*folders, *holders}}
    if loose := ["/".join(file) for file in files if classes[file[:-1]] is None]:
        note(f"{where}: {len(loose)} images are in no class folder, and are not used: {first_few(loose, 3)}.")
    files = [file for file in files if classes[file[:-1]] is not None]
    return collect(
        _text(name),
        [_text("/".join(file)) for file in files],
        [str(classes[file[:-1]]) for file in files],
        ["" if split_depth is None else str(_part_at(file, split_depth)) for file in files],
        lambda index: read(files[index]),
        filter(None, classes.values()),
    )


def _part_at(folder: Steps, depth: int) -> str | None:
    return PARTS.get(folder[depth].casefold()) if len(folder) > depth else None


def _split_depth(where: str, leaves: set[Steps]) -> int | None:
    """How deep the folders named train, val and test lie, if there are such."""
    for depth in range(max(map(len, leaves))):
        parts = {_part_at(leaf, depth) for leaf in leaves}
        if None not in parts:
            return depth
        # One such name among others, holding images itself, is a class: trains are seen from the air too.
        holds_folders = any(_part_at(leaf, depth) and len(leaf) > depth + 1 for leaf in leaves)
        if len(parts) > 2 or holds_folders:
            others = sorted({"/".join(leaf[: depth + 1]) for leaf in leaves if not _part_at(leaf, depth)})
            raise RszooError(
                f"{where} has train, val or test folders, and beside them {first_few(others)}. "
                "Move those away, or into one of the parts."
            )
    return None


def _refuse_nested_classes(where: str, leaves: Sequence[Steps], depth: int) -> None:
    """Folders in a would-be class may be batches of it, subclasses, or the classes under a wrapper."""
    outer, inner = ({leaf[:level] for leaf in leaves if len(leaf) >= level} for level in (1, 2))
    if len({folder[0] for folder in inner}) < len(inner):
        pattern = where.rstrip("/") + "/*" * (depth + 1)
        raise RszooError(
            f"{where} has folders ({first_few(sorted(f[0] for f in outer), 3)}) with folders inside "
            f"({first_few(sorted({f[1] for f in inner}), 3)}), and either could be the classes. "
            f"Give the data, in quotes, as '{pattern}' for the outer or '{pattern}/*' for the inner. "
            "If the outer ones are splits, name them train, val and test."
        )
