"""A recipe's optimiser and its learning rate at each step."""

import itertools
import math

import torch
from torch import nn

from rszoo.inference.heads import head_layers
from rszoo.training.recipes import Recipe

_WARM_UP = 0.15  # of the steps
_USUAL_WEIGHT = 0.1


def _pretrained_share(model: nn.Module) -> float:
    """The share of the rate that pretrained layers can take.

    Adam moves each weight by about the rate, whatever its size, and pretrained weights differ tenfold in size
    between networks. Batch norm absorbs much of a step; a network without it takes less.
    """
    sizes = [p.detach().square().mean().sqrt().item() for p in model.parameters() if p.ndim > 1 and p.any()]
    has_batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
    return min(1.0, sorted(sizes)[len(sizes) // 2] / _USUAL_WEIGHT) * (1.0 if has_batch_norm else 0.3)


def make_optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Each group's `share` is its part of the recipe's rate."""
    shares = dict.fromkeys(model.parameters(), _pretrained_share(model) if recipe.scale_rate else 1.0)
    shares |= {parameter: 1.0 for layer in head_layers(model) for parameter in layer.parameters()}
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter, share in shares.items():
        if parameter.requires_grad:
            groups.setdefault((share, recipe.weight_decay * (parameter.ndim > 1)), []).append(parameter)
    device = next(model.parameters()).device
    # A CUDA graph would hold a number for good, so each rate is a tensor, and the optimisers are fused: only
    # those read it on the device. They take it in float32 there.
    rate = torch.zeros((), dtype=torch.float64 if device.type == "cpu" else torch.float32, device=device)
    listed = [
        {"params": parameters, "lr": rate.clone(), "share": share, "weight_decay": decay}
        for (share, decay), parameters in groups.items()
    ]
    if recipe.optimizer != "sgd":
        kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
        return kind(listed, betas=(recipe.momentum, 0.999), fused=True, capturable=device.type == "cuda")
    optimizer = torch.optim.SGD(listed, momentum=recipe.momentum, fused=True)
    for parameter in itertools.chain(*groups.values()):  # a first step that overflows would leave them unset
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def set_rate(optimizer: torch.optim.Optimizer, recipe: Recipe, step: int, steps: int) -> None:
    """The rate depends on the step alone, so a resumed run has no scheduler to restore."""
    done, factor = (step + 0.5) / steps, 1.0
    if recipe.schedule == "cosine":
        falling = (done - _WARM_UP) / (1 - _WARM_UP)
        factor = done / _WARM_UP if done < _WARM_UP else (1 + math.cos(math.pi * falling)) / 2
    elif recipe.schedule == "step" and done > 2 / 3:
        factor = 0.1
    for group in optimizer.param_groups:
        group["lr"].fill_(recipe.learning_rate * factor * group["share"])
