"""Importing this package registers every model with timm. Each public module but `factory` is a family."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_") and _module.name != "factory":
        importlib.import_module(f"{__name__}.{_module.name}")
