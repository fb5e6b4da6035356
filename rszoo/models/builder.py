"""Building a registered model, and loading its weights strictly.

timm stops checking keys as soon as `num_classes` changes or `features_only` is set, so that a checkpoint with
no matching key would "load". Here the keys are checked before timm sees them.
"""

import dataclasses
import functools
import inspect
import re
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any

import timm
from timm.models import PretrainedCfg, build_model_with_cfg, get_pretrained_cfg, resolve_pretrained_cfg
from timm.models._builder import pretrained_cfg_for_features
from timm.models._features import FeatureGetterNet
from timm.models._hub import check_cached_file, download_cached_file
from torch import nn

from rszoo.errors import RszooError, misfit, unknown
from rszoo.models._saved import config_file, saved_source, whole_state
from rszoo.weights.compact import State
from rszoo.weights.folder import read_description

Prefixes = Mapping[str, str | None]


class WeightsUnreachable(RszooError):
    """Weights that live at a URL, not on the Hub, could not be downloaded."""


def backbone_cfg(backbone: str, paper: str, **changes: Any) -> PretrainedCfg:
    """The weights of a timm model, with the whole scene as input rather than a centre crop."""
    whole: dict[str, Any] = {"crop_pct": 1.0, "test_crop_pct": None, "test_input_size": None}
    config: Any = get_pretrained_cfg(backbone)
    return dataclasses.replace(config, **whole, paper_name=paper, **changes)


def finetuned_with(**settings: Any) -> Callable[[Any], Any]:
    """Mark an entry point with the fields of the finetune recipe that its model was designed for."""

    def mark(entry_point: Any) -> Any:
        entry_point.finetune = settings
        return entry_point

    return mark


def requested_cfg(name: str, kwargs: dict[str, Any]) -> PretrainedCfg:
    """The weights that the arguments of an entry point ask for."""
    return resolve_pretrained_cfg(name, kwargs.get("pretrained_cfg"), kwargs.get("pretrained_cfg_overlay"))


def _renamed(state: State, prefixes: Prefixes) -> State:
    """`state` with each of `prefixes` replaced, or its tensors dropped for None."""
    result = {}
    for key, value in state.items():
        old = next((prefix for prefix in prefixes if key.startswith(prefix)), "")
        if (new := prefixes.get(old, "")) is not None:
            result[new + key.removeprefix(old)] = value
    return result


def _checked(
    state: State, model: Any, new: str | None, rename: Prefixes, convert: Callable[[State], State]
) -> State:
    config, fresh = model.pretrained_cfg, model.state_dict()
    head = {f"{config.get('classifier')}.": None}
    # A saved model must be whole. Only a backbone may lack the new tensors, and then all of them.
    if source := saved_source(config):
        state = whole_state(state, source)
    elif not (new and any(re.search(new, key) for key in state)):
        state = convert(_renamed(state, rename))
        state = {key: value for key, value in fresh.items() if new and re.search(new, key)} | state

    def body(tensors: State) -> set[str]:  # timm checks the classifier, unless it is meant to be replaced
        kept = _renamed(tensors, head)
        return {key for key in kept if not key.endswith("num_batches_tracked")}

    wanted, given = body(fresh), body(state)
    if listed := misfit(sorted(wanted - given), sorted(given - wanted)):
        raise RszooError(f"The weights do not fit {config['architecture']}: {listed}.")
    return state if model.num_classes == config["num_classes"] else _renamed(state, head)


def _require_weights(name: str, config: PretrainedCfg, cache_dir: str | None) -> None:
    if config.state_dict or config.file or config.hf_hub_id:
        return
    if not config.url:
        tags = ", ".join(timm.list_pretrained(f"{name}.*")) or "none"
        raise RszooError(
            f"{name} has no ImageNet weights. Tags with weights: {tags}."
            " Train it from scratch (pretrained=False, or --recipe scratch)."
        )
    url = str(config.url)
    if check_cached_file(url, check_hash=False, cache_dir=cache_dir):
        return
    try:
        urllib.request.urlopen(url, timeout=5).close()  # the download itself would wait without a limit
        download_cached_file(url, check_hash=True, progress=True, cache_dir=cache_dir)
    except (OSError, RuntimeError) as error:
        raise WeightsUnreachable(f"The weights of {name} cannot be fetched from {url}: {error}.") from error


def _check_arguments(name: str, network: type[nn.Module], kwargs: dict[str, Any]) -> None:
    own = list(inspect.signature(network).parameters)
    if "kwargs" in own:  # passed on to a class of timm
        own += inspect.signature(network.__mro__[1]).parameters
    for argument in kwargs.keys() - {*own, *inspect.signature(build_model_with_cfg).parameters}:
        raise unknown(f"{name} argument", argument, own)


def build(
    network: type[nn.Module],
    name: str,
    pretrained: bool,
    *,
    new: str | None = None,
    rename: Prefixes | None = None,
    convert: Callable[[State], State] = dict,
    **kwargs: Any,
) -> nn.Module:
    """Build `network` for the entry point `name`.

    Args:
        new: A pattern for the keys that the backbone's checkpoint lacks by design.
        rename: New prefixes for keys of the backbone's checkpoint; None drops the tensors.
        convert: Changes that checkpoint further, after the renaming.

    Raises:
        RszooError: If weights are asked for, and there are none, or they do not fit.
    """
    if pretrained:
        _require_weights(name, requested_cfg(name, kwargs), kwargs.get("cache_dir"))
    features_only, out_indices = kwargs.pop("features_only", False), kwargs.pop("out_indices", None)
    _check_arguments(name, network, kwargs)
    check = functools.partial(_checked, new=new, rename=rename or {}, convert=convert)
    model: Any = build_model_with_cfg(network, name, pretrained, pretrained_filter_fn=check, **kwargs)
    source = saved_source(model.pretrained_cfg) if pretrained else None
    if source and (description := read_description(config_file(source))):
        model.description = description.after_changes(model)
    if not features_only:
        return model
    maps: Any = FeatureGetterNet(model, len(model.feature_info) if out_indices is None else out_indices)
    maps.pretrained_cfg = maps.default_cfg = pretrained_cfg_for_features(model.pretrained_cfg)
    return maps
