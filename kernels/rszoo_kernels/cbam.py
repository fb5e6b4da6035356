"""CBAM's forward pass: three reads of the map and one write. `cbam_tiles` explains the launch.

Beside the result it writes what the backward pass needs, in float32: `pooled` (B, 2, C) and `maps`
(B, 2, N), means and then maxima; `hidden` (B, 2, R), after the ReLU; the gates, (B, C) and (B, N).
"""

import triton
import triton.language as tl
from torch import Tensor

from rszoo_kernels import cbam_tiles
from rszoo_kernels.cbam_tiles import ALL, STAGES, address, channels, locate, near, places, read, taps, zeros


def forward(
    x: Tensor, w_reduce: Tensor, w_expand: Tensor, w_spatial: Tensor, scale: float, out: Tensor, *kept: Tensor
) -> None:
    x = cbam_tiles.flat(x)
    constants = cbam_tiles.plan(x, w_reduce, w_spatial, loads=2) | {"Y": cbam_tiles.strides(out)}
    partial = kept[0].new_empty(len(x), constants["SPANS"], 2, x.shape[1])
    arguments = (x, w_reduce.contiguous(), w_expand.contiguous(), w_spatial, scale, out, *kept, partial)
    cbam_tiles.launch(_forward, x, arguments, constants, per_sample=2)


@triton.jit
def _forward(
    x, w_reduce, w_expand, w_spatial, scale, out, pooled, hidden, gate, maps, spatial, partial,
    STEP: tl.constexpr, SHAPE: tl.constexpr, X: tl.constexpr, Y: tl.constexpr,
    K: tl.constexpr, KERNEL: tl.constexpr, SPAN: tl.constexpr, SPANS: tl.constexpr,
    TILE: tl.constexpr, MERGE: tl.constexpr, MLP: tl.constexpr, TAPS: tl.constexpr,
):  # fmt: skip
    C: tl.constexpr = SHAPE[0]
    N: tl.constexpr = SHAPE[1] * SHAPE[2]
    R: tl.constexpr = SHAPE[3]
    sample, span = locate(1 if STEP == 2 else SPANS)
    pooled, hidden, gate = pooled + sample * 2 * C, hidden + sample * 2 * R, gate + sample * C
    maps, spatial, partial = maps + sample * 2 * N, spatial + sample * N, partial + sample * SPANS * 2 * C
    if STEP == 1 or STEP == ALL:
        _pool_places(x, partial + span * 2 * C, sample, span, C, N, X, SPAN, TILE)
        tl.debug_barrier()
    if STEP == 2 or STEP == ALL:
        _merge_spans(partial, pooled, C, N, SPANS, MERGE[0], MERGE[1])
        tl.debug_barrier()
        _reduce(pooled, w_reduce, hidden, C, R, MLP)
        tl.debug_barrier()
        _expand(hidden, w_expand, gate, C, R, MLP)
        tl.debug_barrier()
    if STEP == 3 or STEP == ALL:
        _pool_channels(x, gate, maps, sample, span, C, N, X, SPAN, TILE)
        tl.debug_barrier()
    if STEP == 4 or STEP == ALL:
        _spatial_gate(maps, w_spatial, spatial, span, N, SHAPE, K, KERNEL, SPAN, TAPS)
        tl.debug_barrier()
        _apply(x, gate, spatial, scale, out, sample, span, C, N, X, Y, SPAN, TILE)


@triton.jit
def _pool_places(
    x, partial, sample, span,
    C: tl.constexpr, N: tl.constexpr, X: tl.constexpr, SPAN: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    for c in tl.range(0, C, TILE[1], num_stages=STAGES):
        channel, has_channel = channels(c, C, TILE[1])
        total = zeros(TILE[0], TILE[1])
        top = total - float("inf")
        for p in tl.range(0, SPAN, TILE[0], num_stages=STAGES):
            place, has_place = places(span, p, SPAN, N, TILE[0])
            value = read(address(x, sample, place, channel, X), has_place & has_channel)
            total += value
            top = tl.maximum(top, tl.where(has_place, value, -float("inf")))
        tl.store(partial + channel, tl.sum(total, 0, keep_dims=True), has_channel)
        tl.store(partial + C + channel, tl.max(top, 0, keep_dims=True), has_channel)


@triton.jit
def _merge_spans(
    partial, pooled,
    C: tl.constexpr, N: tl.constexpr, SPANS: tl.constexpr, BS: tl.constexpr, BC: tl.constexpr,
):  # fmt: skip
    for c in range(0, C, BC):
        channel, has_channel = channels(c, C, BC)
        total = zeros(BS, BC)
        top = total - float("inf")
        for s in range(0, SPANS, BS):
            span = s + tl.arange(0, BS)[:, None]
            at, live = partial + span.to(tl.int64) * 2 * C + channel, (span < SPANS) & has_channel
            total += read(at, live)
            top = tl.maximum(top, tl.load(at + C, live, other=-float("inf")))
        tl.store(pooled + channel, tl.sum(total, 0, keep_dims=True) / N, has_channel)
        tl.store(pooled + C + channel, tl.max(top, 0, keep_dims=True), has_channel)


@triton.jit
def _reduce(pooled, w_reduce, hidden, C: tl.constexpr, R: tl.constexpr, MLP: tl.constexpr):
    for r in tl.range(0, R, MLP[0], num_stages=STAGES):
        unit = r + tl.arange(0, MLP[0])[:, None]
        of_mean = zeros(MLP[0], MLP[1])
        of_top = of_mean
        for c in tl.range(0, C, MLP[1], num_stages=STAGES):
            channel, has_channel = channels(c, C, MLP[1])
            weight = read(w_reduce + unit * C + channel, (unit < R) & has_channel)
            of_mean += weight * read(pooled + channel, has_channel)
            of_top += weight * read(pooled + C + channel, has_channel)
        tl.store(hidden + unit, _relu(tl.sum(of_mean, 1, keep_dims=True)), unit < R)
        tl.store(hidden + R + unit, _relu(tl.sum(of_top, 1, keep_dims=True)), unit < R)


@triton.jit
def _relu(value):
    return tl.where(value < 0, 0.0, value)  # `maximum` would turn NaN into zero, and hide an overflow


@triton.jit
def _expand(hidden, w_expand, gate, C: tl.constexpr, R: tl.constexpr, MLP: tl.constexpr):
    for c in tl.range(0, C, MLP[1], num_stages=STAGES):
        channel = c + tl.arange(0, MLP[1])[:, None]
        logit = zeros(MLP[1], MLP[0])
        for r in tl.range(0, R, MLP[0], num_stages=STAGES):
            unit, has_unit = channels(r, R, MLP[0])
            both = read(hidden + unit, has_unit) + read(hidden + R + unit, has_unit)
            logit += read(w_expand + channel * R + unit, (channel < C) & has_unit) * both
        tl.store(gate + channel, tl.sigmoid(tl.sum(logit, 1, keep_dims=True)), channel < C)


@triton.jit
def _pool_channels(
    x, gate, maps, sample, span,
    C: tl.constexpr, N: tl.constexpr, X: tl.constexpr, SPAN: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    for p in tl.range(0, SPAN, TILE[0], num_stages=STAGES):
        place, has_place = places(span, p, SPAN, N, TILE[0])
        total = zeros(TILE[0], TILE[1])
        top = total - float("inf")
        for c in tl.range(0, C, TILE[1], num_stages=STAGES):
            channel, has_channel = channels(c, C, TILE[1])
            value = read(address(x, sample, place, channel, X), has_place & has_channel)
            gated = value * read(gate + channel, has_channel)
            total += gated
            top = tl.maximum(top, tl.where(has_channel, gated, -float("inf")))
        tl.store(maps + place, tl.sum(total, 1, keep_dims=True) / C, has_place)
        tl.store(maps + N + place, tl.max(top, 1, keep_dims=True), has_place)


@triton.jit
def _spatial_gate(
    maps, w_spatial, spatial, span, N: tl.constexpr,
    SHAPE: tl.constexpr, K: tl.constexpr, KERNEL: tl.constexpr, SPAN: tl.constexpr, TAPS: tl.constexpr,
):  # fmt: skip
    tap, for_mean, for_top = taps(w_spatial, K, KERNEL, TAPS[1])
    for p in range(0, SPAN, TAPS[0]):
        place, has_place = places(span, p, SPAN, N, TAPS[0])
        there, live = near(place, has_place, tap, 1, SHAPE, K)
        terms = read(maps + there, live) * for_mean + read(maps + N + there, live) * for_top
        tl.store(spatial + place, tl.sigmoid(tl.sum(terms, 1, keep_dims=True)), has_place)


@triton.jit
def _apply(
    x, gate, spatial, scale, out, sample, span,
    C: tl.constexpr, N: tl.constexpr, X: tl.constexpr, Y: tl.constexpr,
    SPAN: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    for c in tl.range(0, C, TILE[1], num_stages=STAGES):
        channel, has_channel = channels(c, C, TILE[1])
        by_channel = read(gate + channel, has_channel) * scale
        for p in tl.range(0, SPAN, TILE[0], num_stages=STAGES):
            place, has_place = places(span, p, SPAN, N, TILE[0])
            value = read(address(x, sample, place, channel, X), has_place & has_channel)
            value *= by_channel * read(spatial + place, has_place)
            tl.store(address(out, sample, place, channel, Y), value, has_place & has_channel)
