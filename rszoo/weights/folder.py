"""The model folder: timm's `config.json` and `model.safetensors`, and a model card."""

import dataclasses
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from rszoo.errors import RszooError
from rszoo.files import atomic, read_json, write_json, write_text
from rszoo.weights.card import model_card
from rszoo.weights.description import Description, Preprocessing

FORMAT = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_KEPT = ("first_conv", "classifier", "fixed_input_size", "license")  # of the source weights' config


def save_model(
    folder: Path,
    model: nn.Module,
    model_args: dict[str, Any],
    description: Description,
    facts: dict[str, Any],
) -> None:
    """Write a folder that rszoo and timm load. The config goes last, so that it marks a whole model.

    Args:
        model_args: What timm's entry point needs, beside the number of classes, to build `model` again.
        facts: Shown on the model card.
    """
    source: dict[str, Any] = getattr(model, "pretrained_cfg")  # noqa: B009
    preprocessing, classes = description.preprocessing, list(description.class_names or ())
    kept = {key: source[key] for key in _KEPT if key in source}
    if preprocessing.bands != 3:
        kept.pop("first_conv", None)  # older timm would take the layer for an RGB one, and drop it
    config = {
        "architecture": source["architecture"],
        "num_classes": len(classes),
        "label_names": classes,
        "model_args": {**model_args, **getattr(model, "model_args", {})},
        "pretrained_cfg": {
            **kept,
            "num_classes": len(classes),
            "input_size": [preprocessing.bands, preprocessing.size, preprocessing.size],
            "mean": preprocessing.mean,
            "std": preprocessing.std,
            "interpolation": "bilinear",
            "crop_pct": 1.0,
            "crop_mode": "squash",
        },
        "rszoo": {"format": FORMAT, **dataclasses.asdict(description)},
    }
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in model.state_dict().items()}
    with atomic(folder / WEIGHTS) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {"format": "pt"}))
    write_text(folder / "README.md", model_card(source["architecture"], description, facts))
    write_json(folder / CONFIG, config)


def read_description(config_file: Path) -> Description | None:
    """What rszoo stored in a `config.json`; None for a model that was saved by timm alone."""
    config = read_json(config_file)
    if not isinstance(config, dict) or "architecture" not in config:
        raise RszooError(f"{config_file} names no architecture, so it is not a model in timm's format.")
    if (stored := config.get("rszoo")) is None:
        return None
    try:
        if stored["format"] > FORMAT:
            raise RszooError(
                f"{config_file} has format {stored['format']}; this rszoo reads up to {FORMAT}. Upgrade it."
            )
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored["preprocessing"].items()
        }
        return Description(
            Preprocessing(**fields),
            tuple(stored["class_names"]),
            stored["recipe"],
            stored["trained_on"],
            stored["history_known"],
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise RszooError(f"The rszoo section of {config_file} is damaged, at {error}.") from error
