"""The convolutional block attention module, CBAM (Woo et al. 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rszoo.ops.backends import resolve


def cbam(
    x: Tensor,
    w_reduce: Tensor,
    w_expand: Tensor,
    w_spatial: Tensor,
    scale: float = 1.0,
    backend: str = "auto",
) -> Tensor:
    resolve(backend)
    return reference(x, w_reduce, w_expand, w_spatial, scale)


def reference(x: Tensor, w_reduce: Tensor, w_expand: Tensor, w_spatial: Tensor, scale: float = 1.0) -> Tensor:
    def mlp(pooled: Tensor) -> Tensor:
        return F.linear(F.relu(F.linear(pooled, w_reduce)), w_expand)

    x = x * torch.sigmoid(mlp(x.mean((2, 3))) + mlp(x.amax((2, 3))))[:, :, None, None]
    pooled = torch.stack([x.mean(1), x.amax(1)], 1)
    return x * (scale * torch.sigmoid(F.conv2d(pooled, w_spatial, padding=w_spatial.shape[-1] // 2)))
