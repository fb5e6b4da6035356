"""Importing this package registers every model with timm. A new family is one more file here."""

import importlib
import pkgutil

from rszoo.models.base import Network, feature_info
from rszoo.models.builder import backbone_cfg, build, finetuned_with

__all__ = ["Network", "backbone_cfg", "build", "feature_info", "finetuned_with"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
