"""Attention gates that can be put into a trained network without changing what it computes.

Each gate starts with zero logits, where a sigmoid gives 1/2, and is scaled so that it then passes its
input unchanged. Only the last weights of a path are zero: with all of them zero, none would get a gradient.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rszoo import ops
from rszoo.ops import attention


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class CBAM(nn.Module):
    """A channel gate, then a spatial gate (Woo et al. 2018)."""

    backend = "auto"

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden, bound = max(1, channels // reduction), channels**-0.5
        self.w_reduce = nn.Parameter(torch.empty(hidden, channels).uniform_(-bound, bound))
        self.w_expand = nn.Parameter(torch.zeros(channels, hidden))
        self.w_spatial = nn.Parameter(torch.zeros(1, 2, 7, 7))
        self.scale = 4.0  # two sigmoids at 1/2

    def forward(self, x: Tensor) -> Tensor:
        return ops.cbam(x, self.w_reduce, self.w_expand, self.w_spatial, self.scale, self.backend)

    def spatial_gate(self, x: Tensor) -> Tensor:
        """Each place's weight, (B, 1, H, W). `explain` draws it for any layer with this method."""
        return attention.spatial_gate(
            attention.gate_channels(x, self.w_reduce, self.w_expand), self.w_spatial
        )


class SqueezeExcite(nn.Module):
    """A channel gate computed from the spatial mean (Hu et al. 2018)."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.reduce = nn.Linear(channels, hidden)
        self.expand = zeroed(nn.Linear(hidden, channels))

    def gate(self, x: Tensor) -> Tensor:
        return 2 * self.expand(self.reduce(x.mean((2, 3))).relu()).sigmoid()[:, :, None, None]

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


def _separable(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, dilation, dilation, groups=inputs, bias=False)
    return nn.Sequential(depthwise, nn.Conv2d(inputs, outputs, 1))


class EAM(nn.Module):
    """``x · sigmoid(c · s)``, of channel logits c and spatial logits s (Zhao et al. 2021)."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.mix = nn.Parameter(torch.tensor([0.5, 0.5, 0.0]))  # of the mean, of the maximum, and a bias
        self.reduce = nn.Linear(channels, hidden, bias=False)
        self.norm = nn.BatchNorm1d(hidden)
        self.expand = nn.Linear(hidden, channels)
        self.near = _separable(channels, hidden, stride=2, dilation=2)
        self.far = _separable(channels, hidden, stride=2, dilation=4)
        self.merge = _separable(2 * hidden, channels)
        # Each factor's gradient is the other factor, so s starts at zero and c around one.
        zeroed(self.merge[-1])
        nn.init.ones_(self.expand.bias)

    def gate(self, x: Tensor) -> Tensor:
        pooled = self.mix[0] * x.mean((2, 3)) + self.mix[1] * x.amax((2, 3)) + self.mix[2]
        channel = self.expand(self.norm(self.reduce(pooled)).relu())
        spatial = self.merge(torch.cat([self.near(x), self.far(x)], 1))
        # Resizing is linear, so the product is taken on the small map.
        logits = F.interpolate(channel[:, :, None, None] * spatial, x.shape[-2:], mode="bilinear")
        return 2 * logits.sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)

    def spatial_gate(self, x: Tensor) -> Tensor:
        return self.gate(x).mean(1, keepdim=True)
