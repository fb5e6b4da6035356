"""Unpacking a product as the USGS ships it."""

import shutil
import tarfile
import weakref
import zlib
from pathlib import Path, PureWindowsPath

from rszoo.errors import RszooError
from rszoo.imagery.products.mtl import ENDINGS
from rszoo.outputs.files import partial_path

MAX_BYTES = 8 << 30  # a whole Landsat product is under 2 GB
MAX_MEMBERS = 1000


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))


class Unpacked:
    """An archive's files in a hidden `folder`, which lasts as long as this object."""

    def __init__(self, archive: Path, beside: Path) -> None:
        scratch = partial_path(beside / "unpacked")  # the system's temporary folder may be held in memory
        self.remove = weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.folder = scratch / archive.name
        try:
            self.folder.mkdir(parents=True)
            _unpack(archive, self.folder)
        except BaseException:
            self.remove()
            raise


def _unpack(archive: Path, folder: Path) -> None:
    """Copy the archive's TIFF and MTL files into `folder`, in one pass, without their own folders."""
    size = 0
    try:
        with tarfile.open(archive) as tar:
            for count, member in enumerate(tar, 1):
                name = PureWindowsPath(member.name)  # which takes either slash as a separator
                if name.anchor or ".." in name.parts or member.issym() or member.islnk():
                    raise RszooError(f"{archive} is refused: {member.name!r} points outside the archive.")
                size += member.size
                if size > MAX_BYTES or count > MAX_MEMBERS:
                    raise RszooError(
                        f"{archive} is past the limit of {MAX_BYTES >> 30} GB or {MAX_MEMBERS} files."
                    )
                if name.name.lower().endswith((".tif", *ENDINGS)) and (source := tar.extractfile(member)):
                    if (folder / name.name).exists():
                        raise RszooError(
                            f"{archive} holds {name.name} twice. Unpack it, and name one folder."
                        )
                    with (folder / name.name).open("wb") as target:
                        shutil.copyfileobj(source, target, 1 << 20)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise RszooError(f"{archive} is cut short, or is not a tar archive. Download it again.") from error
