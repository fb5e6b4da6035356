"""What CBAM's forward and backward kernels share: their launch, and reading a sample in tiles.

Each kernel is four steps. In a large batch, a sample that fits in cache gets one program, which runs them all
in one launch, so that only the first step reads it from memory. Otherwise a sample is cut into spans of
places, with one launch for each step. Steps pass their results through small float32 tensors either way.

Sizes and strides are compile-time constants; the batch is not. Strides are (sample, place, channel).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from rszoo_kernels.layout import options, tile, vector

# On an H100, 132 programs with a sample this large, and its result, just fill the 50 MB of L2.
WHOLE_BYTES = 200 * 1024
WHOLE_BATCH = 128  # fewer programs would leave multiprocessors idle
SPAN_BYTES = 64 * 1024  # in a large batch; in a small one a span is one tile
STAGES = tl.constexpr(3)  # a program has few loads in flight unless it fetches tiles ahead
WARPS = 16
ALL = tl.constexpr(0)  # as a STEP


def flat(x: Tensor) -> Tensor:
    """`x` with evenly spaced places. Both layouts and their channel slices are; a crop is copied."""
    even = 1 in x.shape[2:] or x.stride(2) == x.shape[3] * x.stride(3)
    return x if even else x.contiguous()


def strides(x: Tensor) -> tuple[int, int, int]:
    return x.stride(0), x.stride(3 if x.shape[3] > 1 else 2), x.stride(1)


def plan(x: Tensor, w_reduce: Tensor, w_spatial: Tensor, loads: int) -> dict[str, Any]:
    """The constants, for tiles of `loads` 16-byte loads a thread."""
    _, channels, height, width = x.shape
    places, hidden, threads = height * width, len(w_reduce), 32 * WARPS
    inner = channels if x.stride(1) == 1 else places
    aligned = all(stride % vector(x) == 0 for stride in (inner, *strides(x)) if stride != 1)
    place_bytes, many = channels * x.element_size(), len(x) >= WHOLE_BATCH
    whole = many and places * place_bytes <= WHOLE_BYTES
    # An unaligned element needs its own address and mask. A tile long in channels makes short spans.
    elements = threads * (loads * vector(x) if aligned else 4)
    row_bytes = (256 if many else 1024) if x.stride(1) == 1 else 128
    block_places, block_channels = tile(x, elements, row_bytes)
    blocks = max(1, SPAN_BYTES // (block_places * place_bytes)) if many else 1
    span = places if whole else min(places, blocks * block_places)
    spans, block_merge = triton.cdiv(places, span), min(triton.next_power_of_2(channels), 1024)
    block_hidden = min(triton.next_power_of_2(hidden), 64)
    return {
        "SHAPE": (channels, height, width, hidden),
        "X": strides(x),
        "K": w_spatial.shape[-1],
        "KERNEL": w_spatial.stride()[1:],
        "SPAN": span,
        "SPANS": spans,
        "TILE": (block_places, block_channels),
        "MERGE": (min(triton.next_power_of_2(spans), 8 * threads // block_merge), block_merge),
        "MLP": (block_hidden, min(triton.next_power_of_2(channels), 8 * threads // block_hidden, 512)),
        "TAPS": (64, triton.next_power_of_2(w_spatial.shape[-1] ** 2)),
        **options(WARPS),
    }


def launch(kernel: Any, x: Tensor, arguments: tuple, constants: dict[str, Any], per_sample: int) -> None:
    """Run the four steps. Step `per_sample`, the MLP, has one program for all spans."""
    with torch.cuda.device_of(x):
        for step in (ALL.value,) if constants["SPANS"] == 1 else (1, 2, 3, 4):
            spans = 1 if step == per_sample else constants["SPANS"]
            kernel[(len(x) * spans,)](*arguments, STEP=step, **constants)


@triton.jit
def locate(SPANS: tl.constexpr):
    """This program's sample and span."""
    program = tl.program_id(0).to(tl.int64)
    return program // SPANS, program % SPANS


@triton.jit
def places(span, start, SPAN: tl.constexpr, N: tl.constexpr, BLOCK: tl.constexpr):
    """A column of the span's places from `start` on, and which of them exist."""
    within = start + tl.arange(0, BLOCK)[:, None]
    place = span * SPAN + within
    return place, (within < SPAN) & (place < N)


@triton.jit
def channels(start, C: tl.constexpr, BLOCK: tl.constexpr):
    """A row of channels from `start` on, and which of them exist."""
    channel = start + tl.arange(0, BLOCK)[None, :]
    return channel, channel < C


@triton.jit
def address(base, sample, place, channel, STRIDES: tl.constexpr):
    return base + (sample * STRIDES[0] + place * STRIDES[1]) + channel.to(tl.int64) * STRIDES[2]


@triton.jit
def zeros(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.zeros((ROWS, COLUMNS), tl.float32)


@triton.jit
def read(at, live):
    return tl.load(at, live, other=0.0).to(tl.float32)


@triton.jit
def taps(w_spatial, K: tl.constexpr, KERNEL: tl.constexpr, BLOCK: tl.constexpr):
    """As rows: the taps, their weights for the mean, and their weights for the maximum."""
    tap = tl.arange(0, BLOCK)[None, :]
    at = w_spatial + tap // K * KERNEL[1] + tap % K * KERNEL[2]
    return tap, read(at, tap < K * K), read(at + KERNEL[0], tap < K * K)


@triton.jit
def near(place, live, tap, SIGN: tl.constexpr, SHAPE: tl.constexpr, K: tl.constexpr):
    """For each place and tap, the place at SIGN times the tap's offset, and whether it is on the map."""
    down, right = SIGN * (tap // K - K // 2), SIGN * (tap % K - K // 2)
    row, column = (place // SHAPE[2]).to(tl.int32) + down, (place % SHAPE[2]).to(tl.int32) + right
    inside = (row >= 0) & (row < SHAPE[1]) & (column >= 0) & (column < SHAPE[2])
    return place + (down * SHAPE[2] + right), live & (tap < K * K) & inside
