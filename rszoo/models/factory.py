"""Creating a model from a name, a model folder or a Hub repository."""

import dataclasses
from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models import load_state_dict_from_hf, split_model_name_tag
from timm.models._hub import hf_split, load_state_dict_from_path
from torch import Tensor, nn

from rszoo import hub
from rszoo.errors import RszooError, first_few, misfit, unknown
from rszoo.files import read_json
from rszoo.weights.description import describe
from rszoo.weights.folder import CONFIG, WEIGHTS, read_description

_HUB, _FOLDER = "hf-hub:", "local-dir:"


def list_models(pattern: str = "", pretrained: bool = False) -> list[str]:
    """The names of this project's models that match a shell-style `pattern`.

    With `pretrained`, the names of their weights, such as ``rdn_cbam.tv_in1k``.
    """
    return [name for name in timm.list_models(pattern, pretrained=pretrained) if _is_ours(name)]


def _is_ours(name: str) -> bool:
    return timm.model_entrypoint(split_model_name_tag(name)[0]).__module__.startswith("rszoo.")


def create_model(name: str | Path, pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Create a model of this project or of timm, or load a saved one.

    Args:
        name: A registered name, a model folder, or ``hf-hub:owner/name``. The last two always load their
            weights. A registered name wins over a folder; write ``./name`` for the folder.
        pretrained: Load a registered model's weights.
        **kwargs: For timm, such as `num_classes`, `in_chans` and `features_only`.

    Raises:
        RszooError: The name is unknown, or the weights cannot be had or do not fit.
    """
    source = resolve(name)
    if not timm.is_model(source):
        return _load_saved(source, **kwargs)
    config = timm.get_pretrained_cfg(source)
    if pretrained and not (kwargs.keys() & {"pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"}):
        if config is not None and config.hf_hub_id:
            repository, revision = hf_split(config.hf_hub_id)
            hub.require(repository, config.hf_hub_filename or WEIGHTS, revision)
        elif not _is_ours(source) and not has_weights(source):
            raise RszooError(f"{source} has no pretrained weights.")
    return timm.create_model(source, pretrained=pretrained, **kwargs)


def resolve(name: str | Path) -> str:
    """`name` as timm takes it: registered, or prefixed with its source. Downloads nothing."""
    text = str(name)
    if text.startswith((_HUB, "hf_hub:")):
        return _HUB + text[len(_HUB) :]
    folder = Path(text.removeprefix(_FOLDER)).expanduser()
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
        return _FOLDER + str(folder.resolve())
    if folder.is_dir():
        raise RszooError(f"{folder} is not a model folder: it has no {CONFIG}.")
    if isinstance(name, Path) or "/" in text:
        hint = f" For a model on the Hub, write {_HUB}{text}." if hub.is_repository_name(text) else ""
        raise RszooError(f"There is no model folder {folder}.{hint}")
    raise unknown("model", text, timm.list_models(include_tags=bool(tag)))


def short_name(source: str) -> str:
    """For tables and reports: a folder goes by its own name, without the path to it."""
    return Path(source.removeprefix(_FOLDER)).name if source.startswith(_FOLDER) else source


def stored_arguments(source: str) -> dict[str, Any]:
    """The constructor's arguments that a saved model was built with; none for a registered name."""
    if timm.is_model(source):
        return {}
    return read_json(_config_file(source)).get("model_args") or {}


def _config_file(source: str) -> Path:
    where = source.partition(":")[2]
    if not source.startswith(_HUB):
        return Path(where, CONFIG)
    repository, revision = hf_split(where)
    config = hub.download(repository, CONFIG, revision)
    hub.require(repository, WEIGHTS, revision)
    return config


def has_weights(source: str) -> bool:
    """Whether ``pretrained=True`` can load something for a name that `resolve` gave."""
    if not timm.is_model(source):
        return True
    config = timm.get_pretrained_cfg(source)
    return config is not None and bool(config.has_weights)


def _load_saved(source: str, **changes: Any) -> nn.Module:
    """Load strictly as saved. Only then make the `changes`, for which timm stops checking the keys."""
    where, description = source.partition(":")[2], read_description(_config_file(source))
    try:
        model: Any = timm.create_model(source)
        state = (
            load_state_dict_from_hf(where) if source.startswith(_HUB) else load_state_dict_from_path(where)
        )
        _load_strictly(model, state, where)
        if description is not None:
            model.description = description
        changes = {key: value for key, value in changes.items() if value is not None}
        return _changed(source, model, changes) if changes else model.eval()
    except (RuntimeError, SafetensorError) as error:
        raise RszooError(
            f"The model in {where} cannot be loaded: {' '.join(str(error).split())[:300]}"
        ) from error


def _load_strictly(model: nn.Module, state: dict[str, Tensor], where: str) -> None:
    if listed := misfit(*model.load_state_dict(state, strict=False)):
        raise RszooError(f"The weights in {where} do not fit their architecture: {listed}.")


def _changed(source: str, saved: Any, changes: dict[str, Any]) -> nn.Module:
    model: Any = timm.create_model(source, pretrained=True, **changes)
    before, bands = describe(saved), describe(model).preprocessing
    model.description = dataclasses.replace(
        before,
        preprocessing=before.preprocessing if bands.bands == before.preprocessing.bands else bands,
        class_names=before.class_names if getattr(model, "num_classes", None) == saved.num_classes else None,
    )
    return model.eval()
