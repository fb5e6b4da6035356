"""Freezing a pretrained network's first layers, which have the largest maps and the least to learn."""

from typing import Any

import torch
from torch import Tensor, nn

_MOST = 0.1  # of the parameters. A network that keeps a small stride for longer is trained whole.


def _is_new(module: nn.Module) -> bool:
    """rszoo's gates, and layers that start at zero, have no pretrained weights, and must learn."""
    package = type(module).__module__
    is_ours = package.startswith("rszoo.layers") and not package.endswith("dense")
    return is_ours or any(p.ndim > 1 and not p.any() for p in module.parameters(recurse=False))


@torch.no_grad()
def early_layers(model: nn.Module, example: Tensor, stride: int) -> list[nn.Module]:
    """The layers that run before any map is coarser than `stride`, and before any new layer."""
    events: list[nn.Module | None] = []  # None ends the early part

    def before(module: nn.Module, _: Any) -> None:
        if _is_new(module):
            events.append(None)

    def after(module: nn.Module, _: Any, output: Any) -> None:
        # Dimension 2 is spatial in NCHW and in NHWC. A length of 1 is a pooled vector, as in a gate.
        side = output.shape[2] if isinstance(output, Tensor) and output.ndim == 4 else 1
        if side > 1 and example.shape[2] / side > 1.5 * stride:
            events.append(None)
        elif list(module.parameters(recurse=False)):
            events.append(module)

    hooks = [module.register_forward_pre_hook(before) for module in model.modules()]
    hooks += [module.register_forward_hook(after) for module in model.modules()]
    model.eval()(example)
    for hook in hooks:
        hook.remove()
    layers = [module for module in dict.fromkeys(events[: [*events, None].index(None)]) if module is not None]
    frozen = sum(p.numel() for layer in layers for p in layer.parameters(recurse=False))
    return layers if frozen <= _MOST * sum(p.numel() for p in model.parameters()) else []


def freeze_early_layers(model: nn.Module, side: int, stride: int) -> list[nn.Module]:
    """The `early_layers` for RGB images of `side` px, whose parameters then take no gradients."""
    layers = early_layers(model, torch.zeros(1, 3, side, side), stride) if stride else []
    for parameter in (each for layer in layers for each in layer.parameters(recurse=False)):
        parameter.requires_grad_(False)
    return layers
