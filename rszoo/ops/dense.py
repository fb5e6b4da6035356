"""DenseNet's block (Huang et al. 2017) for inference, with each batch norm as a scale and a shift."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rszoo.errors import RszooError, unknown
from rszoo.ops.backends import check_maps, compute_dtype, needs_gradient, no_autocast, resolve, widened
from rszoo.ops.dispatch import dispatch, register

TILINGS = ("large", "deep", "small", "cudnn")  # of the kernels. Which is fastest depends on GPU and shape.


class DenseWeights(NamedTuple):
    """One layer, which reads K channels, reduces them to N, and adds G."""

    scale: Tensor  # (K,)
    shift: Tensor  # (K,)
    reduce: Tensor  # (N, K), with the scale of the second batch norm in it
    bias: Tensor  # (N,)
    expand: Tensor  # (G, N, 3, 3)


def dense_block(
    x: Tensor, layers: Sequence[Sequence[Tensor]], tiling: str = TILINGS[0], backend: str = "auto"
) -> Tensor:
    """`x`, (B, C, H, W), followed by the channels that each of the `DenseWeights` computes from all before.

    The result is channels-last, and under autocast has the dtype of a convolution. Gradients come from the
    reference.
    """
    backend, dtype = resolve(backend), compute_dtype(x)
    if backend != "portable":
        _check(x, layers, tiling)
    x = x.to(dtype)
    layers = [
        DenseWeights(
            widened(scale, x), widened(shift, x), reduce.to(dtype), widened(bias, x), expand.to(dtype)
        )
        for scale, shift, reduce, bias, expand in layers
    ]
    weights = [tensor for layer in layers for tensor in layer]
    if backend in ("reference", "portable") or x.numel() == 0 or needs_gradient(x, *weights):
        with no_autocast(x):
            return reference(x, layers).contiguous(memory_format=torch.channels_last)
    return torch.ops.rszoo.dense_block(x, weights, tiling, backend)


def reference(x: Tensor, layers: Sequence[Sequence[Tensor]]) -> Tensor:
    for scale, shift, reduce, bias, expand in layers:
        y = (x * scale[:, None, None] + shift[:, None, None]).relu().to(x.dtype)
        y = F.conv2d(y, reduce[:, :, None, None], bias.to(x.dtype)).relu()
        x = torch.cat([x, F.conv2d(y, expand, padding=1)], 1)
    return x


def _check(x: Tensor, layers: Sequence[Sequence[Tensor]], tiling: str) -> None:
    check_maps("dense_block", x, *(tensor for layer in layers for tensor in layer))
    if tiling not in TILINGS:
        raise unknown("tiling", tiling, TILINGS)
    channels = x.shape[1]
    for number, layer in enumerate(layers):
        shapes = [tuple(tensor.shape) for tensor in layer]
        growth, inner = (*shapes[-1], 0, 0)[:2] if shapes else (0, 0)
        wanted = [(channels,), (channels,), (inner, channels), (inner,), (growth, inner, 3, 3)]
        if shapes != wanted or not growth * inner:
            raise RszooError(
                f"dense_block needs weights shaped ({channels},), ({channels},), (N, {channels}), (N,) and "
                f"(G, N, 3, 3) in layer {number}, not {shapes}."
            )
        channels += growth


def _layers(weights: list[Tensor]) -> list[DenseWeights]:
    each = len(DenseWeights._fields)
    return [DenseWeights(*weights[start : start + each]) for start in range(0, len(weights), each)]


def _plain(x: Tensor, layers: list[DenseWeights], tiling: str, out: Tensor) -> None:
    out.copy_(reference(x, layers))


def _new_result(x: Tensor, weights: list[Tensor], tiling: str, backend: str) -> Tensor:
    channels = x.shape[1] + sum(layer.expand.shape[0] for layer in _layers(weights))
    return x.new_empty(x.shape[0], *x.shape[2:], channels).permute(0, 3, 1, 2)


def _result(x: Tensor, weights: list[Tensor], tiling: str, backend: str) -> Tensor:
    out = _new_result(x, weights, tiling, backend)
    dispatch("dense.block", _plain, backend, (x, _layers(weights), tiling), (out,))
    return out


register("dense_block", _result, _new_result)
