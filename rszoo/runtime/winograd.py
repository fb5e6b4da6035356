"""3×3 convolutions with a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray (2016).

Written as gathers and matrix products, so that it also runs as an ONNX graph. It is for float32 on a CPU,
where arithmetic is the limit; the transforms amplify rounding too much for 16 bits.

Through `optimize`, on two cores (AVX2), it makes `poep_vgg16` 1.47 times as fast, and ResNet50 1.09 times.
"""

import functools
import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rszoo.runtime.dataflow import Dataflow, replace_modules

# Bᵀ, G and Aᵀ, for the points 0, ±1, ±2 and ∞.
_OF_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OF_WEIGHT = np.array([(6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)]) / 24
_OF_OUTPUT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


def _on_both_axes(transform: Any) -> Tensor:
    return torch.from_numpy(np.kron(transform, transform)).float()


@functools.lru_cache(maxsize=64)
def _indices(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixel at each place of each 6×6 input tile, and each pixel's place among the 4×4 output tiles.

    Places run slowest and tiles fastest. Padding is the pixel after the last.
    """
    down, across = -(-height // 4), -(-width // 4)
    pixels = np.full((4 * down + 2, 4 * across + 2), height * width, np.int64)
    pixels[1 : height + 1, 1 : width + 1] = np.arange(height * width).reshape(height, width)
    tiles = np.lib.stride_tricks.sliding_window_view(pixels, (6, 6))[::4, ::4]
    places = np.arange(16 * down * across, dtype=np.int64).reshape(4, 4, down, across).transpose(2, 0, 3, 1)
    return tiles.transpose(2, 3, 0, 1).flatten(), places.reshape(4 * down, -1)[:height, :width].flatten()


class WinogradConv(nn.Module):
    """`conv`, which has a 3×3 kernel and keeps the size, with its weights fixed."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.in_channels, self.out_channels = conv.in_channels, conv.out_channels
        taps = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        self.weight = nn.Buffer(
            (_on_both_axes(_OF_WEIGHT) @ taps).view(36, self.in_channels, self.out_channels)
        )
        self.bias = None if conv.bias is None else nn.Buffer(conv.bias.detach())
        self.of_input = nn.Buffer(_on_both_axes(_OF_INPUT))
        self.of_output = nn.Buffer(_on_both_axes(_OF_OUTPUT))

    def forward(self, x: Tensor) -> Tensor:
        height, width = int(x.shape[2]), int(x.shape[3])
        into_tiles, into_map = _indices(height, width)
        # A row holds one pixel of every image, so the indices serve any batch size.
        rows = F.pad(x.permute(2, 3, 0, 1).reshape(height * width, -1), (0, 0, 0, 1))
        tiles = self.of_input @ rows.index_select(0, torch.from_numpy(into_tiles)).view(36, -1)
        tiles = self.of_output @ (tiles.view(36, -1, self.in_channels) @ self.weight).view(36, -1)
        rows = tiles.view(len(into_tiles) // 36 * 16, -1).index_select(0, torch.from_numpy(into_map))
        maps = rows.view(height, width, -1, self.out_channels).permute(2, 0, 1, 3).contiguous()
        return (maps if self.bias is None else maps.add_(self.bias)).permute(0, 3, 1, 2)


def _pays(conv: nn.Conv2d, shape: torch.Size, largest: float) -> bool:
    """The transforms must be shared by enough channels, and the fourfold weights by enough tiles."""
    plain = conv.kernel_size == (3, 3) and conv.stride == conv.dilation == conv.padding == (1, 1)
    wide = min(conv.in_channels, conv.out_channels) >= 64
    sized = len(shape) == 4 and min(shape[2:]) >= 14 and shape.numel() <= largest
    return plain and conv.groups == 1 and conv.padding_mode == "zeros" and wide and sized


def use_winograd(module: nn.Module, example: Tensor, largest: float = math.inf) -> None:
    """Replace, in place, the convolutions that gain at the size of `example`.

    Those whose input has more than `largest` elements an image are left.
    """
    inputs = Dataflow(module, example[:1]).private_inputs(nn.Conv2d)
    replace_modules(module, {c: WinogradConv(c) for c, x in inputs.items() if _pays(c, x.shape, largest)})
