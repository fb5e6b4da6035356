"""Joining maps of several depths, and pooling them into a covariance (He et al. 2020)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rszoo import ops
from rszoo.errors import RszooError


def pass_over(maps: Sequence[Tensor], runs: Sequence[int]) -> Tensor:
    """Pool each map to the size of the last, average its channels in runs, and concatenate them."""
    size = int(maps[-1].shape[2]), int(maps[-1].shape[3])
    pooled = [x if x.shape[2:] == size else F.adaptive_avg_pool2d(x, size) for x in maps]
    return torch.cat([x.unflatten(1, (-1, run)).mean(2) for x, run in zip(pooled, runs, strict=True)], 1)


class CovariancePool(nn.Module):
    """(B, D, H, W) to the logarithm of the channels' covariance, (B, D(D+1)/2)."""

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2] * x.shape[3] < 2:
            raise RszooError("The image is too small: a last map of one pixel has no covariance. Use 64 px.")
        return ops.log_covariance(x.flatten(2))
