"""Launchers for parallel dilated convolution. The input gradient is the op itself with flipped weights.

Sizes and strides are compile-time constants, so that taps outside the map vanish and alignment is known.
The batch is not: one compiled kernel serves all batches.
"""

import math

import torch
from torch import Tensor
from triton import cdiv, knobs, next_power_of_2

from rszoo_kernels import dilated_direct, dilated_rows
from rszoo_kernels.layout import is_channels_last, options, vector

WARPS = 4
STRIP = 7  # rows of a thread: the maps are multiples of it, and 7 × 8 sums leave registers for the weights
ROWS = 128  # rows of a matrix product
UNALIGNED = 2048  # elements in a tile where each needs its own address and mask, which take registers
WIDEST = 64  # a banded matrix grows with the square of the width; wider maps take the direct kernel
PROGRAMS = 2048  # for a weight gradient: several waves on 132 multiprocessors, and few partial sums


def convolve(x: Tensor, weight: Tensor, dilations: tuple[int, ...], out: Tensor) -> None:
    channels, size = len(weight), weight.shape[-1]
    taps = weight.new_empty((size, size, channels), dtype=torch.float32).copy_(weight[:, 0].permute(1, 2, 0))
    kernels, count, tiles, constants = _plan(x, out, size, dilations)
    with torch.cuda.device_of(x):
        kernels.convolve[(tiles * cdiv(channels, constants.get("BC", 1)),)](x, taps, out, count, **constants)


def weight_gradient(x: Tensor, grad: Tensor, dilations: tuple[int, ...], out: Tensor) -> None:
    """Programs write partial sums, which are then added in a fixed order: the result is repeatable."""
    channels, size = len(out), out.shape[-1]
    kernels, count, tiles, constants = _plan(x, grad, size, dilations)
    if kernels is dilated_rows:
        each, copies = channels * len(constants["OFFSETS"]), len(dilations)
    else:
        each, copies = cdiv(channels, constants["BC"]) * size, 1
    parts = min(tiles, cdiv(PROGRAMS, each))
    partial = out.new_zeros(parts * copies, channels, 1, size, size)
    with torch.cuda.device_of(x):
        kernels.weight_gradient[(parts * each,)](x, grad, partial, count, parts, **constants)
    torch.sum(partial, 0, out=out)


def _plan(x: Tensor, other: Tensor, size: int, dilations: tuple[int, ...]) -> tuple:
    """The kernels, how many strips or rows there are, how many tiles they make, and the constants."""
    batch, channels, height, width = x.shape
    constants = {
        "SHAPE": (channels, height, width),
        "X": x.stride(),
        "Y": other.stride(),
        "K": size,
        "DILATIONS": dilations,
        **options(WARPS),
    }
    # Tensor cores need one channel's rows side by side, and would round float32 to ten bits.
    if not is_channels_last(x) and x.element_size() == 2 and width <= WIDEST:
        offsets = {d * tap for d in dilations for tap in range(-(size // 2), size // 2 + 1)}
        padded = max(16, next_power_of_2(width))
        aligned = all(
            t.stride(3) == 1 and math.gcd(width, *t.stride()[:3]) % vector(t) == 0 for t in (x, other)
        )
        constants |= {
            "OFFSETS": tuple(sorted(offset for offset in offsets if abs(offset) < height)),
            "BM": ROWS if aligned else UNALIGNED // padded,
            "BW": padded,
            "WIDEN": knobs.runtime.interpret,  # the interpreter cannot multiply bfloat16
        }
        return dilated_rows, batch * height, cdiv(batch * height, constants["BM"]), constants
    threads, rows = 32 * WARPS, min(STRIP, height)
    if is_channels_last(x) and channels % vector(x) == 0:
        block = min(next_power_of_2(channels), 8 * vector(x))  # a cache line
        strips = max(1, threads * vector(x) // block)
    else:  # nothing is aligned, and each element needs its own address and mask
        block = min(next_power_of_2(channels), 32) if is_channels_last(x) else 1
        strips = threads // block
    count = batch * cdiv(height, rows) * width
    return dilated_direct, count, cdiv(count, strips), constants | {"R": rows, "BS": strips, "BC": block}
