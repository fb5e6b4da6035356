"""Building a registered model, and loading its weights strictly.

timm stops checking keys as soon as `num_classes` changes or `features_only` is set, so that a checkpoint with
no matching key would "load". Here the keys are checked before timm sees them.
"""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

from timm.models import PretrainedCfg, build_model_with_cfg, get_pretrained_cfg
from timm.models._builder import pretrained_cfg_for_features
from timm.models._features import FeatureGetterNet
from torch import Tensor, nn

from rszoo.errors import RszooError, first_few

State = dict[str, Tensor]


def backbone_cfg(backbone: str, paper: str, **changes: Any) -> PretrainedCfg:
    """The weights of a timm model, with the whole scene as input rather than a centre crop."""
    whole = {"crop_pct": 1.0, "test_crop_pct": None, "test_input_size": None}
    return dataclasses.replace(get_pretrained_cfg(backbone), **whole, paper_name=paper, **changes)


def without(state: State, *prefixes: str) -> State:
    return {key: value for key, value in state.items() if not key.startswith(prefixes)}


def _checked(state: State, model: Any, new: str | None, convert: Callable[[State], State] | None) -> State:
    config, fresh = model.pretrained_cfg, model.state_dict()
    # A saved model must be whole. Only a backbone may lack the new tensors, and then all of them.
    if not config.get("source") and not (new and any(re.search(new, key) for key in state)):
        state = convert(state) if convert else state
        state = {key: value for key, value in fresh.items() if new and re.search(new, key)} | state

    def body(tensors: State) -> set[str]:  # timm checks the classifier, unless it is meant to be replaced
        kept = without(tensors, f"{config.get('classifier')}.")
        return {key for key in kept if not key.endswith("num_batches_tracked")}

    faults = {"missing": body(fresh) - body(state), "unexpected": body(state) - body(fresh)}
    if any(faults.values()):
        listed = "; ".join(f"{kind} {first_few(sorted(keys))}" for kind, keys in faults.items() if keys)
        raise RszooError(f"The weights do not fit {config['architecture']}: {listed}.")
    return state


def build(
    network: Callable[..., nn.Module],
    name: str,
    pretrained: bool,
    *,
    new: str | None = None,
    convert: Callable[[State], State] | None = None,
    **kwargs: Any,
) -> nn.Module:
    """Build `network` for the entry point `name`.

    Args:
        new: A pattern for the keys that the backbone's checkpoint lacks by design.
        convert: Renames or drops tensors of the backbone's checkpoint.
    """
    features_only, out_indices = kwargs.pop("features_only", False), kwargs.pop("out_indices", None)
    check = functools.partial(_checked, new=new, convert=convert)
    model: Any = build_model_with_cfg(network, name, pretrained, pretrained_filter_fn=check, **kwargs)
    if not features_only:
        return model
    maps: Any = FeatureGetterNet(model, len(model.feature_info) if out_indices is None else out_indices)
    maps.pretrained_cfg = maps.default_cfg = pretrained_cfg_for_features(model.pretrained_cfg)
    return maps
