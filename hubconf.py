"""torch.hub entries, one for each registered model: ``torch.hub.load(REPO, "rdn_cbam", pretrained=True)``."""

import importlib
import sys
from collections import abc
from pathlib import Path as _Path

import timm
import torch

dependencies = ["torch", "torchvision", "timm", "huggingface_hub", "safetensors"]

# torch.hub keeps a checkout on the path only during the call, and the kernels are imported on first use.
# Once their package is loaded, its modules can be found without the path.
_kernels = str(_Path(__file__).resolve().parent / "kernels")
sys.path.insert(0, _kernels)
try:
    importlib.import_module("rszoo_kernels")
finally:
    sys.path.remove(_kernels)
_rszoo = importlib.import_module("rszoo")


def _entry(name: str) -> abc.Callable[..., torch.nn.Module]:
    def create(pretrained: bool = False, **kwargs: object) -> torch.nn.Module:
        return _rszoo.create_model(name, pretrained=pretrained, **kwargs)

    create.__name__, create.__doc__ = name, timm.model_entrypoint(name.partition(".")[0]).__doc__
    return create


globals().update({name: _entry(name) for name in _rszoo.list_models() + _rszoo.list_models(pretrained=True)})
