"""Parallel dilated convolution: one depthwise kernel, applied at several dilations and summed."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from rszoo.ops.backends import resolve


def parallel_dilated_conv(
    x: Tensor, weight: Tensor, dilations: Sequence[int] = (1, 2, 3), backend: str = "auto"
) -> Tensor:
    resolve(backend)
    return reference(x, weight, dilations)


def reference(x: Tensor, weight: Tensor, dilations: Sequence[int] = (1, 2, 3)) -> Tensor:
    channels, half = weight.shape[0], weight.shape[-1] // 2
    first, *rest = (F.conv2d(x, weight, padding=half * d, dilation=d, groups=channels) for d in dilations)
    return sum(rest, first)
