"""Creating a model from a name, a model folder or a Hub repository."""

from pathlib import Path
from typing import Any

import timm
from timm.models import split_model_name_tag
from torch import nn

from rszoo import hub
from rszoo.errors import RszooError, first_few, unknown
from rszoo.models._saved import FOLDER, HUB, config_file, load_saved, require_on_hub, saved_source
from rszoo.models.satellite import SATELLITE_INPUTS
from rszoo.outputs.files import read_json
from rszoo.own_networks import OwnNetwork, own_network
from rszoo.weights.bundled import is_scene_weights
from rszoo.weights.description import Preprocessing, describe
from rszoo.weights.folder import CONFIG, read_description, read_section

Source = str | OwnNetwork  # what `resolve` gives


def list_models(pattern: str = "", pretrained: bool = False) -> list[str]:
    """The names of this project's models that match a shell-style `pattern`.

    With `pretrained`, the names of their weights, such as ``rdn_cbam.tv_in1k``.
    """
    return [name for name in timm.list_models(pattern, pretrained=pretrained) if _is_ours(name)]


def scene_models() -> list[str]:
    """The names of the weights that were trained on scenes, such as ``rszoo_fast.ucm``."""
    return [name for name in list_models(pretrained=True) if is_scene_weights(registered_config(name))]


def scene_classes(model: nn.Module, name: object) -> tuple[str, ...]:
    """The names of `model`'s classes, for work that needs them."""
    if not (names := describe(model).class_names):
        raise RszooError(
            f"{name} has no scene classes. Train it with `rszoo train`, or take one of "
            f"{', '.join(scene_models())}."
        )
    return names


def registered_config(name: str) -> dict[str, Any]:
    config = timm.get_pretrained_cfg(name)
    return config.to_dict() if config else {}


def _is_ours(name: str) -> bool:
    return timm.model_entrypoint(split_model_name_tag(name)[0]).__module__.startswith("rszoo.")


def create_model(name: Any, pretrained: bool = False, *, network: Any = None, **kwargs: Any) -> nn.Module:
    """Create a model of this project or of timm, or load a saved one. As in timm, it is in training mode.

    Args:
        name: A registered name, a model folder, or ``hf-hub:owner/name``. The last two always load their
            weights. A registered name wins over a folder; write ``./name`` for the folder.
        pretrained: Load a registered model's weights.
        network: For a folder of your own network, that network: ``mynet.py:MyNet``, a class or a function.
        **kwargs: For timm, such as `num_classes`, `in_chans` and `features_only`.

    Raises:
        RszooError: The name is unknown, or the weights cannot be had or do not fit.
    """
    if isinstance(source := resolve(name), OwnNetwork):
        return source.create(**kwargs)
    if stored := needs_network(source):
        if not (own := own_network(network)):
            raise RszooError(
                f"{name} holds weights for the network {stored}, and a model folder never runs code. "
                "Name that network with --network FILE.py:NAME."
            )
        if kwargs:
            raise RszooError(
                f"A folder of your own network loads as it was saved, and takes no {min(kwargs)}."
            )
        return own.load(config_file(source).parent)
    if network is not None:
        raise RszooError(f"--network is for a folder of your own network, and {name} is not one.")
    if not timm.is_model(source):
        return load_saved(source, **kwargs)
    config = timm.get_pretrained_cfg(source)
    if pretrained and not (kwargs.keys() & {"pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"}):
        if config is not None and config.hf_hub_id:
            require_on_hub(config.hf_hub_id, config.hf_hub_filename)
        elif not _is_ours(source) and not has_weights(source):
            raise RszooError(f"{source} has no pretrained weights.")
    return timm.create_model(source, pretrained=pretrained, **kwargs)


def needs_network(name: Any) -> str | None:
    """The name of the user's network that a model folder was trained with, if any."""
    source = resolve(name) if isinstance(name, str | Path) else None
    is_folder = isinstance(source, str) and source.startswith(FOLDER)
    return read_section(config_file(str(source))).get("network") if is_folder else None


def resolve(name: Any) -> Source:
    """`name` as timm takes it, registered or prefixed with its source, or else a user's network."""
    if own := own_network(name):
        return own
    text = str(name)
    if text.startswith((HUB, "hf_hub:")):
        return HUB + text[len(HUB) :]
    folder = Path(text.removeprefix(FOLDER)).expanduser()
    architecture, tag = split_model_name_tag(text)
    if isinstance(name, str) and timm.is_model(architecture) and "/" not in text:
        tagged = timm.list_models(f"{architecture}.*", include_tags=True)
        if not tag or text in tagged:
            return text
        if not folder.is_dir():
            raise RszooError(
                f"{architecture} has no weights {tag!r}. It has: {first_few(tagged, 12) or 'none'}."
            )
    if (folder / CONFIG).is_file():
        return FOLDER + str(folder.resolve())
    if folder.is_dir():
        raise RszooError(f"{folder} is not a model folder: it has no {CONFIG}.")
    if isinstance(name, Path) or "/" in text:
        raise hub.no_model_folder(text)
    raise unknown("model", text, timm.list_models(include_tags=bool(tag)))


def short_name(source: Source) -> str:
    """For tables and reports: a folder goes by its own name, without the path to it."""
    source = str(source)
    return Path(source.removeprefix(FOLDER)).name if source.startswith(FOLDER) else source


def stored_arguments(source: Source) -> dict[str, Any]:
    """The constructor's arguments that a saved model was built with; none for a registered name."""
    if isinstance(source, OwnNetwork) or timm.is_model(source):
        return {}
    return read_json(config_file(source)).get("model_args") or {}


def finetune_settings(source: Source) -> dict[str, Any]:
    """The fields of the finetune recipe that a model sets for itself; see `finetuned_with`."""
    if isinstance(source, OwnNetwork):
        # Only layers that are known to be pretrained may be frozen or slowed.
        known = source.has_weights and not isinstance(source.maker, nn.Module)
        return {} if known else {"pretrained": None, "scale_rate": False, "frozen_stride": 0}
    name = source if timm.is_model(source) else str(read_json(config_file(source)).get("architecture"))
    return getattr(timm.model_entrypoint(name), "finetune", {}) if timm.is_model(name) else {}


def has_weights(source: Source) -> bool:
    """Whether ``pretrained=True`` can load something for a name that `resolve` gave."""
    if isinstance(source, OwnNetwork):
        return source.has_weights
    if not timm.is_model(source):
        return True
    config = timm.get_pretrained_cfg(source)
    return config is not None and bool(config.has_weights)


def saved_folder(source: Source) -> Path | None:
    """The folder on this disk that holds the model, for a name that `resolve` gave."""
    if isinstance(source, OwnNetwork):
        return None
    saved = saved_source(registered_config(source)) if timm.is_model(source) else source
    return Path(saved.removeprefix(FOLDER)) if saved and saved.startswith(FOLDER) else None


def declared_inputs(source: Source) -> Preprocessing | None:
    """What a model's weights say that they take, without building it; None if they do not say."""
    if isinstance(source, OwnNetwork):
        return None
    if timm.is_model(source):
        return SATELLITE_INPUTS.get(str(registered_config(source).get("hf_hub_id")))
    description = read_description(config_file(source))
    return description.preprocessing if description else None
