"""CBAM and its gradients in PyTorch, a few samples at a time so that they stay in a CPU's cache.

The arguments are those of the Triton launchers. Everything but the maps is float32, or float64:
`pooled` (B, 2, C) and `maps` (B, 2, H, W) hold means and maxima, `hidden` (B, 2, R) follows the ReLU, and
`gate` (B, C) and `spatial` (B, 1, H, W) follow the sigmoids.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from rszoo.ops.backends import pieces, widened


def forward(
    x: Tensor, w_reduce: Tensor, w_expand: Tensor, w_spatial: Tensor, scale: float, *outputs: Tensor
) -> None:
    w_reduce, w_expand, w_spatial = (widened(weight, x) for weight in (w_reduce, w_expand, w_spatial))
    for part in _samples(x):
        source = widened(x[part])
        out, pooled, hidden, gate, maps, spatial = (output[part] for output in outputs)
        pooled[:, 0], pooled[:, 1] = source.mean((2, 3)), source.amax((2, 3))
        torch.matmul(pooled, w_reduce.T, out=hidden).relu_()
        torch.sigmoid(hidden.sum(1) @ w_expand.T, out=gate)
        gated = torch.mul(source, gate[:, :, None, None], out=out if out.dtype == source.dtype else None)
        maps[:, 0], maps[:, 1] = gated.mean(1), gated.amax(1)
        torch.sigmoid(F.conv2d(maps, w_spatial, padding=w_spatial.shape[-1] // 2), out=spatial)
        torch.mul(gated, spatial * scale, out=out)


def backward(
    grad: Tensor,
    x: Tensor,
    w_reduce: Tensor,
    w_expand: Tensor,
    w_spatial: Tensor,
    pooled: Tensor,
    hidden: Tensor,
    gate: Tensor,
    maps: Tensor,
    spatial: Tensor,
    scale: float,
    d_x: Tensor,
    d_reduce: Tensor,
    d_expand: Tensor,
    d_spatial: Tensor,
) -> None:
    w_reduce, w_expand, w_spatial = (widened(weight, x) for weight in (w_reduce, w_expand, w_spatial))
    half = w_spatial.shape[-1] // 2
    d_logit, d_hidden, d_conv = (torch.empty_like(t) for t in (gate, hidden, spatial))
    for part in _samples(x):
        source, upstream, g, s = widened(x[part]), widened(grad[part]), gate[part], spatial[part]
        gated = source * g[:, :, None, None]
        scratch = gated * upstream
        d_conv[part] = scratch.sum(1, keepdim=True) * (scale * s * (1 - s))
        d_maps = F.conv_transpose2d(d_conv[part], w_spatial, padding=half)
        d_gated = _unpool(gated, maps[part, 1:], d_maps[:, :1], d_maps[:, 1:], (1,), out=gated)
        d_gated.addcmul_(upstream, s * scale)

        d_logit[part] = torch.mul(d_gated, source, out=scratch).sum((2, 3)) * g * (1 - g)
        d_hidden[part] = (d_logit[part] @ w_expand)[:, None] * (hidden[part] > 0)
        d_mean, d_top = (d_hidden[part] @ w_reduce)[..., None, None].unbind(1)
        d_source = _unpool(source, pooled[part, 1, :, None, None], d_mean, d_top, (2, 3), out=scratch)
        torch.addcmul(d_source, d_gated, g[:, :, None, None], out=d_x[part])
    torch.mm(d_hidden.flatten(0, 1).T, pooled.flatten(0, 1), out=d_reduce)
    torch.mm(d_logit.T, hidden.sum(1), out=d_expand)
    d_spatial.copy_(conv2d_weight(maps, w_spatial.shape, d_conv, padding=half))


def _unpool(
    values: Tensor, top: Tensor, d_mean: Tensor, d_top: Tensor, dims: tuple[int, ...], out: Tensor
) -> Tensor:
    """The gradient of `values` from those of their mean and their maximum `top` over `dims`."""
    is_top = torch.eq(values, top, out=out)  # as floats, on which the next steps are vectorised
    return is_top.mul_(d_top / is_top.sum(dims, keepdim=True)).add_(d_mean * (top.numel() / values.numel()))


def _samples(x: Tensor) -> list[slice]:
    return pieces(len(x), x[0].numel()) if x.is_cpu else [slice(None)]
