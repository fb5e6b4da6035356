"""Where a file is: a path on this machine, or text that GDAL resolves, such as a URL or ``/vsizip/…``."""

import re
from pathlib import Path, PurePosixPath

from rszoo.errors import RszooError

Address = Path | str  # text is never a local path


def as_address(given: str | Path) -> Address:
    """`Path` drops one slash of a URL's two, which is put back."""
    text = str(given)
    if re.match(r"(https?|ftp|s3|gs|az):/|/vsi[a-z0-9_]+[/?]", text):
        return re.sub(r"(^|/)(https?|ftp|s3|gs|az):/(?!/)", r"\1\2://", text)
    return Path(text).expanduser()


def exists(address: Address) -> bool:
    """A remote file is taken to exist until it is opened."""
    return isinstance(address, str) or address.exists()


def require_existing(address: Address) -> None:
    if not exists(address):
        raise RszooError(f"{address} does not exist.")


def public(address: Address) -> str:
    """For messages and reports: without the password or signature that a URL may hold."""
    return re.sub(r"(?<=://)[^/@\s]*@|\?\S*", "", address) if isinstance(address, str) else str(address)


def as_path(address: Address) -> PurePosixPath | Path:
    """For its name, stem and suffix."""
    return PurePosixPath(public(address)) if isinstance(address, str) else address


def is_imagery(address: Address) -> bool:
    """Whether its name says that it is a raster or a product, and so no table or set of scenes."""
    name = as_path(address).name.lower()
    endings = (".tif", ".tiff", ".vrt", ".img", ".jp2", ".safe", ".safe.zip", "_mtl.txt")
    return isinstance(address, str) or name.endswith(endings)
