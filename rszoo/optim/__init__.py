"""Optimizers. `EDBD` is imported on first use, so that `rszoo.optim.rule` serves NumPy without PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rszoo.optim.edbd import EDBD

__all__ = ["EDBD"]


def __getattr__(name: str) -> Any:
    if name == "EDBD":
        return importlib.import_module("rszoo.optim.edbd").EDBD
    raise AttributeError(f"module 'rszoo.optim' has no attribute {name!r}")
