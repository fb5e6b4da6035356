"""DenseNet's block and transition, with timm's weights and results but fewer passes over memory."""

from typing import Any

import torch
from timm.layers import BatchNormAct2d
from timm.models import densenet
from torch import Tensor, nn

from rszoo import ops
from rszoo.layers.norms import scale_and_shift
from rszoo.ops.backends import resolve, widened


def _normalized(norm: nn.Module, x: Tensor) -> Tensor:
    """`norm(x)` in eval mode. PyTorch's batch norm would first copy a slice of a buffer."""
    if type(norm) is not BatchNormAct2d or norm.training or norm.running_var is None:
        return norm(x)
    scale, shift = scale_and_shift(norm)
    return norm.act(torch.addcmul(shift.to(x.dtype)[:, None, None], x, scale.to(x.dtype)[:, None, None]))


class DenseBlock(densenet.DenseBlock):
    """For inference, the layers write into one buffer, and their inputs are never concatenated."""

    def forward(self, init_features: Tensor) -> Tensor:
        # Autograd rejects the writes, and a traced graph is better off with concatenations.
        if (
            torch.is_grad_enabled()
            or self.training
            or torch.compiler.is_compiling()
            or torch.jit.is_tracing()
        ):
            return super().forward(init_features)
        layers: list = list(self.values())
        batch, filled, height, width = init_features.shape
        channels = filled + sum(layer.conv2.out_channels for layer in layers)
        if init_features.is_contiguous():
            buffer = init_features.new_empty(batch, channels, height, width)
        else:
            buffer = init_features.new_empty(batch, height, width, channels).permute(0, 3, 1, 2)
        buffer[:, :filled] = init_features
        for layer in layers:
            new = layer.conv2(layer.norm2(layer.conv1(_normalized(layer.norm1, buffer[:, :filled]))))
            buffer[:, filled : filled + new.shape[1]] = new
            filled += new.shape[1]
        return buffer


class FusedDenseBlock(nn.Module):
    """A block whose second batch norms have been folded, as one call of `ops.dense_block`."""

    def __init__(self, block: densenet.DenseBlock, tiling: str) -> None:
        super().__init__()
        self.tiling, self.layers = tiling, nn.ModuleList()
        layer: Any
        for layer in block.values():
            reduce, expand = layer.conv1, layer.conv2.weight.contiguous(memory_format=torch.channels_last)
            weights = (*scale_and_shift(layer.norm1), reduce.weight.flatten(1), widened(reduce.bias), expand)
            self.layers.append(held := nn.Module())
            for name, tensor in zip(ops.DenseWeights._fields, weights, strict=True):
                held.register_buffer(name, tensor.detach())

    @staticmethod
    def suits(block: nn.Module) -> bool:
        layers: list[Any] = list(block.children())
        return type(block) is DenseBlock and all(
            type(layer.norm1) is BatchNormAct2d and type(layer.norm1.act) is type(layer.norm2) is nn.ReLU
            for layer in layers
        )

    def forward(self, x: Tensor) -> Tensor:
        layers = [[getattr(held, name) for name in ops.DenseWeights._fields] for held in self.layers]
        return ops.dense_block(x, layers, self.tiling)


class Transition(densenet.DenseTransition):
    """Pooling commutes with a 1×1 convolution, which then has a quarter of the pixels."""

    def forward(self, input: Tensor) -> Tensor:
        if resolve("auto") == "reference":  # the published order, on which GMACs are counted
            return super().forward(input)
        norm, conv, pool = self
        return conv(pool(norm(input)))
