"""Where in an image a model finds its evidence, and where its attention gates look."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from captum.attr import LayerGradCam, LayerGradientXActivation
from torch import Tensor, nn
from torch.nn import functional

from rszoo.errors import RszooError


def grad_cam(model: Any, image: Tensor, target: int) -> Tensor:
    """The evidence for class `target` at each place of `image`, (1, C, H, W): (H, W), from 0 to 1.

    Grad-CAM weights each channel by its mean gradient. Behind a covariance that mean is zero, and behind a
    class token it says little, so there each place keeps its own gradient (HiResCAM). After average pooling
    the two are the same.
    """
    if not hasattr(model, "forward_head"):
        return _normalised([_of_last_convolution(model, image, target)], image)
    members = list(getattr(model, "members", {"": model}).values())
    with torch.no_grad():
        maps = [member.forward_features(image) for member in members]
    with torch.enable_grad():
        if (dimensions := getattr(maps[0], "ndim", None)) == 3:
            parts = [_of_tokens(model, image, target)]
        elif dimensions == 4:
            parts = _of_maps(model, maps, target)
        else:
            raise RszooError(f"{type(model).__name__} has no one map of features to explain.")
    return _normalised(parts, image)


def _normalised(parts: list[Tensor], image: Tensor) -> Tensor:
    heat = torch.stack([_enlarged(part.detach(), image) for part in parts]).sum(0).relu()
    return heat / heat.max().clamp(min=torch.finfo(heat.dtype).tiny)


def _of_last_convolution(model: nn.Module, image: Tensor, target: int) -> Tensor:
    """For a network without timm's methods: the last to run whose output is still a map."""
    ran: list[nn.Module] = []
    hooks = [
        layer.register_forward_hook(lambda layer, _, output: ran.extend([layer] * (output.shape[-1] > 1)))
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d)
    ]
    with torch.no_grad():
        model(image)
    for hook in hooks:
        hook.remove()
    if not ran:
        raise RszooError(f"{type(model).__name__} has no convolution to explain.")
    with torch.enable_grad():
        found: Any = LayerGradientXActivation(model, ran[-1]).attribute(
            image.clone().requires_grad_(), target
        )
    return found.sum(1, keepdim=True)


def _of_maps(model: Any, maps: list[Tensor], target: int) -> list[Tensor]:
    channels_last = getattr(model, "output_fmt", "NCHW") == "NHWC"
    inputs = tuple(x.movedim(-1, 1) if channels_last else x for x in maps)
    tap = _Tap()
    head: Callable[..., Tensor] = getattr(model, "class_scores", model.forward_head)

    def scores(*features: Tensor) -> Tensor:
        return head(*(x.movedim(1, -1) if channels_last else x.clone() for x in tap(*features)))

    method = LayerGradientXActivation if getattr(model, "second_order", False) else LayerGradCam
    found: Any = method(scores, tap).attribute(tuple(x.requires_grad_() for x in inputs), target=target)
    return [part.sum(1, keepdim=True) for part in (found if isinstance(found, tuple) else [found])]


class _Tap(nn.Module):
    """A layer for Captum to watch, since the maps come from no one layer of the model."""

    def forward(self, *features: Tensor) -> tuple[Tensor, ...]:
        return features


def _of_tokens(model: Any, image: Tensor, target: int) -> Tensor:
    """At the last norm whose patches still reach the head. Later, only a class token may."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.LayerNorm | nn.RMSNorm)]
    for norm in reversed(norms):
        tokens: Any = LayerGradientXActivation(model, norm).attribute(
            image.clone().requires_grad_(), target=target
        )
        if tokens.ndim == 3 and (side := math.isqrt(tokens.shape[1])) > 1:
            patches = tokens[:, -(side**2) :].sum(2)
            if patches.any():
                return patches.view(1, 1, side, side)
    raise RszooError(f"{type(model).__name__} has no layer of patches to explain.")


@torch.no_grad()
def spatial_attention(model: nn.Module, image: Tensor) -> Tensor | None:
    """The product of the model's spatial gates, (H, W), with 1 at its mean. None if it has no such gates."""
    gates: list[Tensor] = []

    def watch(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        gates.append(_enlarged(layer.spatial_gate(inputs[0]), image))

    hooks = [m.register_forward_pre_hook(watch) for m in model.modules() if hasattr(m, "spatial_gate")]
    if not hooks:
        return None
    try:
        model(image)
    finally:
        for hook in hooks:
            hook.remove()
    product = functools.reduce(torch.mul, gates)
    return product / product.mean()


def _enlarged(part: Tensor, image: Tensor) -> Tensor:
    return functional.interpolate(part.float(), image.shape[2:], mode="bilinear")[0, 0]
