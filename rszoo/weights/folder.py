"""The model folder: timm's `config.json` and `model.safetensors`, and a model card."""

import dataclasses
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from rszoo.errors import RszooError
from rszoo.outputs.files import read_json, together, write_bytes, write_json, write_text
from rszoo.weights.card import model_card
from rszoo.weights.compact import compress, state_digest
from rszoo.weights.description import Description, Preprocessing

# Format 2 adds int8 tensors and a frozen backbone, and 3 units, other tasks and users' networks.
# A folder has the lowest that holds it.
FORMAT = 3
_PHYSICAL = ("band_units", "reflectance")
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
_KEPT = ("first_conv", "classifier", "fixed_input_size", "license")  # of the source weights' config


@together()
def save_model(
    folder: Path,
    model: nn.Module,
    model_args: dict[str, Any],
    description: Description,
    facts: dict[str, Any],
    storage: str = "float32",
    backbone: Any = None,
) -> None:
    """Write a folder that rszoo and timm load. The config goes last, so that it marks a whole model.

    Args:
        model_args: What timm's entry point needs, beside the number of classes, to build `model` again.
        facts: How it was trained and what it scored, for the config and the model card.
        storage: ``float32``, ``float16`` or ``int8``.
        backbone: A registered, pretrained model whose tensors `model` still has. It is named, not stored.
    """
    source: dict[str, Any] = getattr(model, "pretrained_cfg")  # noqa: B009
    preprocessing, classes = description.preprocessing, list(description.class_names or ())
    kept = {key: source[key] for key in _KEPT if key in source}
    if preprocessing.bands != 3:
        kept.pop("first_conv", None)  # older timm would take the layer for an RGB one, and drop it
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in model.state_dict().items()}
    described, network = dataclasses.asdict(description), source.get("network")
    inputs = described["preprocessing"] = {
        key: value for key, value in described["preprocessing"].items() if value or key not in _PHYSICAL
    }
    latest = inputs.keys() & set(_PHYSICAL) or description.map_step or description.multi_label or network
    own: dict[str, Any] = {
        "format": 3 if latest else 2 if backbone or storage == "int8" else 1,
        "facts": facts,
    }
    if network:
        own["network"] = network
    if backbone:
        own["backbone"] = _take_backbone(tensors, backbone)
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
        "rszoo": own | described,
    }
    write_bytes(folder / WEIGHTS, safetensors.torch.save(compress(tensors, storage), {"format": "pt"}))
    write_text(folder / CARD, model_card(source["architecture"], description, facts))
    write_json(folder / CONFIG, config)


def _take_backbone(tensors: dict[str, torch.Tensor], backbone: Any) -> dict[str, Any]:
    """Remove the backbone's tensors from `tensors`, and say where they are to be had."""
    config, frozen = backbone.pretrained_cfg, backbone.state_dict()
    name = f"{config['architecture']}.{config['tag']}"
    for key, tensor in frozen.items():
        if key not in tensors or not torch.equal(tensors.pop(key), tensor):
            raise RszooError(f"The model's {key} is not that of {name}, so its backbone was not frozen.")
    configs = (module.pretrained_cfg for module in backbone.modules() if hasattr(module, "pretrained_cfg"))
    hub_ids = sorted({each["hf_hub_id"] for each in configs if each.get("hf_hub_id")})
    return {"model": name, "hub": hub_ids, "digest": state_digest(frozen)}


def set_scene_size(folder: Path, pixels: int, metres: float) -> None:
    config = read_json(folder / CONFIG)
    config["rszoo"] |= {"scene_pixels": pixels, "scene_metres": metres}
    write_json(folder / CONFIG, config)


def read_section(config_file: Path) -> dict[str, Any]:
    """What rszoo stored in a `config.json`; empty for a model that was saved by timm alone."""
    config = read_json(config_file)
    if not isinstance(config, dict) or "architecture" not in config:
        raise RszooError(f"{config_file} names no architecture, so it is not a model in timm's format.")
    if (stored := config.get("rszoo")) is None:
        return {}
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise RszooError(f"The rszoo section of {config_file} is damaged, at 'format'.")
    if version > FORMAT:
        raise RszooError(f"{config_file} has format {version}; this rszoo reads up to {FORMAT}. Upgrade it.")
    return stored


def read_description(config_file: Path) -> Description | None:
    """None for a model that was saved by timm alone."""
    if not (stored := read_section(config_file)):
        return None
    try:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored["preprocessing"].items()
        }
        return Description(
            Preprocessing(**fields),
            tuple(stored["class_names"]),
            stored["recipe"],
            stored["trained_on"],
            stored["history_known"],
            stored.get("scene_pixels"),
            stored.get("scene_metres"),
            stored.get("footprints", ""),
            stored.get("coarsest"),
            stored.get("map_step"),
            stored.get("class_codes") and tuple(stored["class_codes"]),
            stored.get("multi_label", False),
            stored.get("familiarity"),
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise RszooError(f"The rszoo section of {config_file} is damaged, at {error}.") from error
