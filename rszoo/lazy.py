"""Public names that are imported on first use, so that a package loads only the libraries that it needs."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


def lazy_exports(package: str, file: str) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__`, from the ``import x as x`` lines in `file`."""
    found = re.findall(r"from (\S+) import (\w+) as \2", Path(file).read_text(encoding="utf-8"))
    modules = {name: module for module, name in found}

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if modules[name] == package:
            return importlib.import_module(f"{package}.{name}")
        return getattr(importlib.import_module(modules[name]), name)

    return [name for name in modules if modules[name] != package], get, lambda: sorted(modules)
