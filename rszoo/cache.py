"""Where results are cached, and the names that they are cached under."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like content."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def cache_dir(*parts: str) -> Path:
    """A folder under ``$RSZOO_CACHE``, or else under ``rszoo`` in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("RSZOO_CACHE") or user_cache / "rszoo", *parts)
    path.mkdir(parents=True, exist_ok=True)
    return path
