"""A dense block for inference: two kernels a layer, which read and write one channels-last buffer.

Every size is an argument, not a constant, so one compiled kernel serves all layers, blocks and batches.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv, knobs, next_power_of_2

from rszoo_kernels.layout import options

# (places, input channels, warps, stages) of a tile, for the 1×1 and for the 3×3 convolution.
# None leaves the 3×3 to cuDNN, whose result is then copied into the buffer.
TILINGS = {
    "large": ((128, 64, 8, 3), (128, 64, 8, 3)),
    "deep": ((128, 32, 8, 4), (128, 32, 4, 4)),
    "small": ((64, 32, 4, 4), (64, 64, 4, 3)),
    "cudnn": ((128, 32, 8, 4), None),
}
WIDEST = 128, 32  # output channels of a program, in each kernel: those of DenseNet121


@triton.jit
def _dot(a, b, total, WIDEN: tl.constexpr):
    if WIDEN:
        a, b = a.to(tl.float32), b.to(tl.float32)
    # TF32 alone cuts off mantissas, a bias that adds up over the layers. 16-bit operands ignore this setting.
    return tl.dot(a, b, total, input_precision="tf32x3")


@triton.jit
def _bottleneck(
    x, scale, shift, weight, bias, out, M, K, N, ROW,
    BM: tl.constexpr, BK: tl.constexpr, BN: tl.constexpr, WIDEN: tl.constexpr,
):  # fmt: skip
    """out = relu(relu(x[:, :K] · scale + shift) @ weightᵀ + bias). x is (M, ROW), and weight (N, K)."""
    row = tl.program_id(0).to(tl.int64) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        value = tl.load(x + row * ROW + k[None, :], (row < M) & (k < K)[None, :], other=0.0).to(tl.float32)
        value = value * tl.load(scale + k, k < K, other=0.0) + tl.load(shift + k, k < K, other=0.0)
        taps = tl.load(weight + n * K + k[:, None], (n < N) & (k < K)[:, None], other=0.0)
        total = _dot(tl.where(value < 0, 0.0, value).to(taps.dtype), taps, total, WIDEN)  # NaN stays NaN
    total += tl.load(bias + n, n < N, other=0.0)
    tl.store(out + row * N + n, tl.where(total < 0, 0.0, total), (row < M) & (n < N))


@triton.jit(do_not_specialize=["H", "W"])
def _grow(
    x, weight, out, M, K, N, ROW, H, W,
    BM: tl.constexpr, BK: tl.constexpr, BN: tl.constexpr, WIDEN: tl.constexpr,
):  # fmt: skip
    """A 3×3 convolution of x, (M, K), into N columns of out, (M, ROW). weight is (N, 3, 3, K).

    Each place is multiplied by all three columns of taps, and the products then move to its neighbours. So x
    is read three times, not nine. A tile's first and last places are there only as such neighbours.
    """
    place = tl.arange(0, BM)[:, None]
    row = tl.program_id(0).to(tl.int64) * (BM - 2) + place - 1
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    within = (row % (H * W)).to(tl.int32)
    y, column, exists = within // W, within % W, (row >= 0) & (row < M)
    left = tl.zeros((BM, BN), tl.float32)
    middle = tl.zeros((BM, BN), tl.float32)
    right = tl.zeros((BM, BN), tl.float32)
    for step in range(3 * tl.cdiv(K, BK)):
        down, k = step % 3 - 1, step // 3 * BK + tl.arange(0, BK)
        live = exists & (y + down >= 0) & (y + down < H) & (k < K)[None, :]
        value = tl.load(x + (row + down * W) * K + k[None, :], live, other=0.0)
        taps, used = weight + (n * 9 + (down + 1) * 3) * K + k[:, None], (n < N) & (k < K)[:, None]
        left = _dot(value, tl.load(taps, used, other=0.0), left, WIDEN)
        middle = _dot(value, tl.load(taps + K, used, other=0.0), middle, WIDEN)
        right = _dot(value, tl.load(taps + 2 * K, used, other=0.0), right, WIDEN)
    here = tl.broadcast_to(place, (BM, BN))
    middle += tl.where(column > 0, tl.gather(left, tl.maximum(here - 1, 0), 0), 0.0)
    middle += tl.where(column < W - 1, tl.gather(right, tl.minimum(here + 1, BM - 1), 0), 0.0)
    tl.store(out + row * ROW + n, middle, exists & (place > 0) & (place < BM - 1) & (n < N))


def _settings(tile: tuple[int, ...], x: Tensor, widest: int, *sizes: int) -> dict[str, int]:
    """`sizes` begins with the number of output channels. It holds all that addresses are multiples of."""
    places, depth, warps, stages = tile
    if any(size % 16 for size in sizes):  # each element then needs its own address and mask, in registers
        places, depth, warps = 64, 32, 8
    if x.dtype == torch.float32:  # each operand is split in two for the tensor cores
        depth, warps = 16, 8
    return {
        "BM": places,
        "BK": depth,
        "BN": min(widest, max(16, next_power_of_2(sizes[0]))),
        "WIDEN": knobs.runtime.interpret,  # the interpreter cannot multiply bfloat16
        **options(warps),
        "num_stages": stages,
    }


def block(x: Tensor, layers: Sequence[Sequence[Tensor]], tiling: str, out: Tensor) -> None:
    """Fill `out`, which is channels-last, with `x` and the new channels of each layer."""
    batch, filled, height, width = x.shape
    count, row, (first, second) = batch * height * width, out.shape[1], TILINGS[tiling]
    out[:, :filled] = x
    with torch.cuda.device_of(x):
        for scale, shift, reduce, bias, expand in layers:
            growth, inner = expand.shape[:2]
            middle, new = x.new_empty(batch, height, width, inner), out[:, filled : filled + growth]
            tile = _settings(first, x, WIDEST[0], inner, filled, row)
            grid = cdiv(count, tile["BM"]), cdiv(inner, tile["BN"])
            weights = (tensor.contiguous() for tensor in (scale, shift, reduce, bias))
            _bottleneck[grid](out, *weights, middle, count, filled, inner, row, **tile)
            if second:
                tile = _settings(second, x, WIDEST[1], growth, inner, filled, row)
                grid = cdiv(count, tile["BM"] - 2), cdiv(growth, tile["BN"])
                taps = expand.permute(0, 2, 3, 1).contiguous()
                _grow[grid](middle, taps, new, count, inner, growth, row, height, width, **tile)
            else:
                new.copy_(torch.conv2d(middle.permute(0, 3, 1, 2), expand, padding=1))
            filled += growth
