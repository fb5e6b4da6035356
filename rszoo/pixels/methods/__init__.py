"""The pixel methods by name. A new one is a `PixelClassifier` and a row here."""

import numbers
import typing
from typing import Any

from rszoo.errors import RszooError, unknown
from rszoo.pixels.methods.base import PixelClassifier
from rszoo.pixels.methods.classical import MaxLikelihood, MinDistance, Parallelepiped
from rszoo.pixels.methods.forest import RandomForest
from rszoo.pixels.methods.paper import PaperPerceptron
from rszoo.pixels.methods.perceptron import Perceptron

_Preset = tuple[type[PixelClassifier], dict[str, Any]]

METHODS: dict[str, dict[str, _Preset]] = {
    "bpn-edbd": {
        "default": (Perceptron, {}),
        "paper": (PaperPerceptron, {}),
        "paper-converged": (PaperPerceptron, {"target_mse": 0.0}),
    },
    "bpn": {
        "default": (Perceptron, {"edbd": False, "lr": 1.0}),
        "paper": (PaperPerceptron, {"edbd": False}),
        "paper-converged": (PaperPerceptron, {"edbd": False, "target_mse": 0.0}),
    },
    "max-likelihood": {"default": (MaxLikelihood, {})},
    "min-distance": {"default": (MinDistance, {})},
    "parallelepiped": {"default": (Parallelepiped, {})},
    "random-forest": {"default": (RandomForest, {})},
}


def create_classifier(
    method: str = "bpn-edbd", preset: str = "default", seed: int = 0, **settings: Any
) -> PixelClassifier:
    """An untrained classifier with `fit`, `predict` and `score`. `settings` override the preset's fields."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if preset not in METHODS[method]:
        raise unknown(f"{method} preset", preset, METHODS[method])
    if not isinstance(seed, numbers.Integral):
        raise RszooError(f"The seed must be a whole number, not {seed!r}.")
    kind, fixed = METHODS[method][preset]
    types = typing.get_type_hints(kind)
    classifier = kind(**fixed).set_params(**settings, **({"seed": seed} if "seed" in types else {}))
    for name, value in settings.items():
        if not isinstance(value, int | float if types[name] is float else types[name]):
            raise RszooError(f"The setting {name} cannot be {value!r}; its default is {getattr(kind, name)}.")
    return classifier
