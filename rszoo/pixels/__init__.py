"""Land-cover classification of single pixels, from a Landsat product to an assessed map.

Each function is imported on first use, so that a step loads only the libraries that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rszoo.pixels.analysis import analyze as analyze
    from rszoo.pixels.assessment import assess as assess
    from rszoo.pixels.classifying import classify as classify
    from rszoo.pixels.comparison import compare as compare
    from rszoo.pixels.methods import create_classifier as create_classifier
    from rszoo.pixels.model import load_model as load_model
    from rszoo.pixels.stacking import stack as stack
    from rszoo.pixels.training import train as train

_MODULES = {
    "analyze": "analysis",
    "assess": "assessment",
    "classify": "classifying",
    "compare": "comparison",
    "create_classifier": "methods",
    "load_model": "model",
    "stack": "stacking",
    "train": "training",
}

__all__ = [*_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
