"""A mistyped path is told at once, before the seconds that PyTorch takes to load."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rszoo.errors import RszooError
from rszoo.imagery.addresses import as_address, exists, require_existing


def checking_paths(command: Callable[..., None]) -> Callable[..., None]:
    """Paths are known by their parameters' names. What only may be a path is left to the command."""

    @functools.wraps(command)
    def checked(**options: Any) -> None:
        for name in options.keys() & {"raster", "image", "labels", "class_map", "suite"}:
            if options[name]:
                require_existing(as_address(options[name]))
        for name in options.keys() & {"model", "folder"}:
            if ":" not in (text := options[name]) and "/" in text and not exists(as_address(text)):
                from rszoo.hub import no_model_folder

                raise no_model_folder(text)
        for name in options.keys() & {"data", "unlabelled"}:
            given = options[name] if isinstance(options[name], list) else [options[name]]
            if len(given) == 1 and given[0] and not exists(as_address(given[0])):
                from rszoo.data.sources import require_findable

                require_findable(given[0])
        paths = options.get("paths") or []
        if len(paths) == 1 and not set("*?[") & set(paths[0]) and not Path(paths[0]).expanduser().exists():
            raise RszooError(f"{paths[0]} cannot be read: No such file or directory.")
        command(**options)

    return checked
