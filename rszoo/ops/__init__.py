"""The fused ops. Each has a plain PyTorch reference, which is its specification, and faster forms."""

from rszoo.ops.attention import cbam
from rszoo.ops.backends import use_backend
from rszoo.ops.covariance import log_covariance
from rszoo.ops.dense import DenseWeights, dense_block
from rszoo.ops.dilated import FixedDilatedConv, parallel_dilated_conv

__all__ = [
    "DenseWeights",
    "FixedDilatedConv",
    "cbam",
    "dense_block",
    "log_covariance",
    "parallel_dilated_conv",
    "use_backend",
]
