"""Where results are cached, and the names that they are cached under. No work depends on the cache."""

import contextlib
import contextvars
import functools
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from rszoo.outputs.files import write_bytes


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like content."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


@functools.cache
def _stand_in() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="rszoo-", ignore_cleanup_errors=True)


def cache_dir(*parts: str) -> Path:
    """A folder under ``$RSZOO_CACHE``, or else under ``rszoo`` in the user's cache folder.

    If that cannot be written, it is one that lasts as long as this process.
    """
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("RSZOO_CACHE") or user_cache / "rszoo", *parts)
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        (path := Path(_stand_in().name, *parts)).mkdir(parents=True, exist_ok=True)
    return path


def remember(path: Path, content: bytes) -> None:
    """Write to the cache at once, whatever else is being written, unless the disk is full."""
    with contextlib.suppress(OSError):
        contextvars.Context().run(write_bytes, path, content)
