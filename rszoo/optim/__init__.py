"""Optimizers. `EDBD` is imported on first use, so that `rszoo.optim.rule` serves NumPy without PyTorch."""

from typing import TYPE_CHECKING

from rszoo.lazy import lazy_exports

if TYPE_CHECKING:
    from rszoo.optim.edbd import EDBD as EDBD

__all__, __getattr__, __dir__ = lazy_exports(__name__, __file__)
