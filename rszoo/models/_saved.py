"""Loading a model folder, from a disk, the Hub or the package."""

from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models import load_state_dict_from_hf
from timm.models._hub import load_state_dict_from_path
from torch import nn

from rszoo import hub
from rszoo.errors import RszooError, misfit
from rszoo.weights.bundled import is_scene_weights
from rszoo.weights.compact import State, expand, state_digest
from rszoo.weights.description import describe
from rszoo.weights.folder import CONFIG, WEIGHTS, read_description, read_section

HUB, FOLDER = "hf-hub:", "local-dir:"


def require_on_hub(hub_id: str, file: str | None = None) -> None:
    repository, _, revision = hub_id.partition("@")
    hub.require(repository, file or WEIGHTS, revision or None)


def config_file(source: str) -> Path:
    where = source.partition(":")[2]
    if not source.startswith(HUB):
        return Path(where, CONFIG)
    repository, _, revision = where.partition("@")
    if "@" in revision:
        raise RszooError(f"{source} must have the form hf-hub:owner/name or hf-hub:owner/name@revision.")
    config = hub.download(repository, CONFIG, revision or None)
    require_on_hub(where)
    return config


def saved_source(config: dict[str, Any]) -> str | None:
    """The model folder that a `pretrained_cfg` stands for; None for weights that are not one."""
    if config.get("source") == "local-dir":
        return FOLDER + config["file"]
    if is_scene_weights(config) and config.get("file"):
        return FOLDER + str(Path(config["file"]).parent)
    return HUB + config["hf_hub_id"] if config.get("source") or is_scene_weights(config) else None


def whole_state(stored: State, source: str) -> State:
    """The tensors of a folder in full precision, with those of its frozen backbone."""
    if not (backbone := read_section(config_file(source)).get("backbone")):
        return expand(stored)
    name = backbone["model"]
    if "/" in name or not timm.is_model(name):
        raise RszooError(f"The weights need the backbone {name}, which is not a registered model.")
    for hub_id in backbone["hub"]:
        require_on_hub(hub_id)
    frozen = timm.create_model(name, pretrained=True, num_classes=0).state_dict()
    if state_digest(frozen) != backbone["digest"]:
        raise RszooError(
            f"The weights of {', '.join(backbone['hub'])} are not those that the head was fitted to."
        )
    return frozen | expand(stored)


def load_saved(source: str, **changes: Any) -> nn.Module:
    """Load strictly as saved. Only then make the `changes`, for which timm stops checking the keys."""
    where, description = source.partition(":")[2], read_description(config_file(source))
    try:
        model: Any = timm.create_model(source)
        stored = (
            load_state_dict_from_hf(where) if source.startswith(HUB) else load_state_dict_from_path(where)
        )
        if listed := misfit(*model.load_state_dict(whole_state(stored, source), strict=False)):
            raise RszooError(f"The weights in {where} do not fit their architecture: {listed}.")
        if description is not None:
            model.description = description
        if changes := {key: value for key, value in changes.items() if value is not None}:
            before, model = describe(model), timm.create_model(source, pretrained=True, **changes)
            model.description = before.after_changes(model)
        return model
    except (RuntimeError, SafetensorError) as error:
        raise RszooError(
            f"The model in {where} cannot be loaded: {' '.join(str(error).split())[:300]}"
        ) from error
