"""CBAM's backward pass: three reads of the map and of its gradient, and one write.

A maximum's gradient is shared among the values that equal it. Those of the gated map are found by forming
the same float32 product as the forward pass did. The scratch tensors hold, for each sample:

    by_place    (3, N)         the gradients of the convolution, of the mean, and of each tied maximum
    by_channel  (2, C)         the gradients of the mean, and of each tied maximum
    partial     (spans, 2, C)  the gate's gradient, and the count of tied maxima
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from rszoo_kernels import cbam_tiles
from rszoo_kernels.cbam_tiles import ALL, STAGES, address, channels, locate, near, places, read, taps, zeros


def backward(
    grad: Tensor, x: Tensor, w_reduce: Tensor, w_expand: Tensor, w_spatial: Tensor,
    pooled: Tensor, hidden: Tensor, gate: Tensor, maps: Tensor, spatial: Tensor, scale: float,
    d_x: Tensor, d_reduce: Tensor, d_expand: Tensor, d_spatial: Tensor,
) -> None:  # fmt: skip
    x, grad = cbam_tiles.flat(x), cbam_tiles.flat(grad)
    constants = cbam_tiles.plan(x, w_reduce, w_spatial, loads=1)
    constants |= {"G": cbam_tiles.strides(grad), "Y": cbam_tiles.strides(d_x)}
    batch, spans = len(x), constants["SPANS"]
    d_logit, d_hidden, by_channel = (torch.empty_like(tensor) for tensor in (gate, hidden, pooled))
    d_taps = gate.new_empty(batch * spans, *d_spatial.shape)
    by_place, partial = gate.new_empty(batch, 3, *x.shape[2:]), gate.new_empty(batch, spans, 2, x.shape[1])
    inputs = (grad, x, w_reduce.contiguous(), w_expand.contiguous(), w_spatial, scale)
    kept = (pooled, hidden, gate, maps, spatial)
    outputs = (d_x, d_logit, d_hidden, d_taps, by_place, by_channel, partial)
    cbam_tiles.launch(_backward, x, (*inputs, *kept, *outputs), constants, per_sample=3)
    # The sums over the batch are small, and come out the same in every run, as atomics would not.
    torch.mm(d_hidden.flatten(0, 1).T, pooled.flatten(0, 1), out=d_reduce)
    torch.mm(d_logit.T, hidden.sum(1), out=d_expand)
    torch.sum(d_taps, 0, out=d_spatial)


@triton.jit
def _backward(
    grad, x, w_reduce, w_expand, w_spatial, scale, pooled, hidden, gate, maps, spatial,
    d_x, d_logit, d_hidden, d_taps, by_place, by_channel, partial,
    STEP: tl.constexpr, SHAPE: tl.constexpr, X: tl.constexpr, G: tl.constexpr, Y: tl.constexpr,
    K: tl.constexpr, KERNEL: tl.constexpr, SPAN: tl.constexpr, SPANS: tl.constexpr,
    TILE: tl.constexpr, MERGE: tl.constexpr, MLP: tl.constexpr, TAPS: tl.constexpr,
):  # fmt: skip
    C: tl.constexpr = SHAPE[0]
    N: tl.constexpr = SHAPE[1] * SHAPE[2]
    R: tl.constexpr = SHAPE[3]
    sample, span = locate(1 if STEP == 3 else SPANS)
    gate, d_logit = gate + sample * C, d_logit + sample * C
    hidden, d_hidden = hidden + sample * 2 * R, d_hidden + sample * 2 * R
    tops, by_channel = pooled + (sample * 2 + 1) * C, by_channel + sample * 2 * C
    maps, spatial, by_place = maps + sample * 2 * N, spatial + sample * N, by_place + sample * 3 * N
    partial += (sample * SPANS + span) * 2 * C
    both = (x, grad, sample, span, gate, maps + N, spatial, scale, by_place)
    if STEP == 1 or STEP == ALL:
        _spatial_gate(both, C, N, X, G, SPAN, TILE)
        tl.debug_barrier()
    if STEP == 2 or STEP == ALL:
        d_taps += (sample * SPANS + span) * 2 * K * K
        _convolution(maps, w_spatial, by_place, d_taps, span, N, SHAPE, K, KERNEL, SPAN, TAPS)
        tl.debug_barrier()
        _by_channels(both, tops, partial, d_x, C, N, X, G, Y, SPAN, TILE, False)
        tl.debug_barrier()
    if STEP == 3 or STEP == ALL:
        _merge_spans(partial, gate, d_logit, by_channel + C, C, SPANS, MERGE[0], MERGE[1])
        tl.debug_barrier()
        _hidden(d_logit, w_expand, hidden, d_hidden, C, R, MLP)
        tl.debug_barrier()
        _pooled(d_hidden, w_reduce, by_channel, C, N, R, MLP)
        tl.debug_barrier()
    if STEP == 4 or STEP == ALL:
        _by_channels(both, tops, by_channel, d_x, C, N, X, G, Y, SPAN, TILE, True)


@triton.jit
def _spatial_gate(
    both, C: tl.constexpr, N: tl.constexpr, X: tl.constexpr, G: tl.constexpr,
    SPAN: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """Leaves the count of ties where their gradient will go."""
    x, grad, sample, span, gate, place_tops, spatial, scale, by_place = both
    for p in tl.range(0, SPAN, TILE[0], num_stages=STAGES):
        place, has_place = places(span, p, SPAN, N, TILE[0])
        top = read(place_tops + place, has_place)
        total = zeros(TILE[0], TILE[1])
        ties = total
        for c in tl.range(0, C, TILE[1], num_stages=STAGES):
            channel, has_channel = channels(c, C, TILE[1])
            live = has_place & has_channel
            gated = read(address(x, sample, place, channel, X), live) * read(gate + channel, has_channel)
            total += gated * read(address(grad, sample, place, channel, G), live)
            ties += tl.where(has_channel & (gated == top), 1.0, 0.0)
        s = read(spatial + place, has_place)
        tl.store(by_place + place, tl.sum(total, 1, keep_dims=True) * scale * s * (1 - s), has_place)
        tl.store(by_place + 2 * N + place, tl.sum(ties, 1, keep_dims=True), has_place)


@triton.jit
def _convolution(
    maps, w_spatial, by_place, d_taps, span, N: tl.constexpr,
    SHAPE: tl.constexpr, K: tl.constexpr, KERNEL: tl.constexpr, SPAN: tl.constexpr, TAPS: tl.constexpr,
):  # fmt: skip
    tap, for_mean, for_top = taps(w_spatial, K, KERNEL, TAPS[1])
    d_for_mean = zeros(TAPS[0], TAPS[1])
    d_for_top = d_for_mean
    for p in range(0, SPAN, TAPS[0]):
        place, has_place = places(span, p, SPAN, N, TAPS[0])
        there, live = near(place, has_place, tap, -1, SHAPE, K)
        d_near = read(by_place + there, live)
        d_for_mean += d_near * read(maps + place, has_place)
        d_for_top += d_near * read(maps + N + place, has_place)
        ties = tl.load(by_place + 2 * N + place, has_place, other=1.0)
        d_top = tl.sum(d_near * for_top, 1, keep_dims=True) / ties
        tl.debug_barrier()  # every thread has read the counts before one overwrites them
        tl.store(by_place + N + place, tl.sum(d_near * for_mean, 1, keep_dims=True) / SHAPE[0], has_place)
        tl.store(by_place + 2 * N + place, d_top, has_place)
    tl.store(d_taps + tap, tl.sum(d_for_mean, 0, keep_dims=True), tap < K * K)
    tl.store(d_taps + K * K + tap, tl.sum(d_for_top, 0, keep_dims=True), tap < K * K)


@triton.jit
def _by_channels(
    both, tops, sums, d_x,
    C: tl.constexpr, N: tl.constexpr, X: tl.constexpr, G: tl.constexpr, Y: tl.constexpr,
    SPAN: tl.constexpr, TILE: tl.constexpr, LAST: tl.constexpr,
):  # fmt: skip
    """Form the gated map's gradient. Sum it into `sums`, or the LAST time turn it and `sums` into `d_x`."""
    x, grad, sample, span, gate, place_tops, spatial, scale, by_place = both
    for c in tl.range(0, C, TILE[1], num_stages=STAGES):
        channel, has_channel = channels(c, C, TILE[1])
        g, top = read(gate + channel, has_channel), read(tops + channel, has_channel)
        if LAST:
            d_mean, d_top = read(sums + channel, has_channel), read(sums + C + channel, has_channel)
        total = zeros(TILE[0], TILE[1])
        ties = total
        for p in tl.range(0, SPAN, TILE[0], num_stages=STAGES):
            place, has_place = places(span, p, SPAN, N, TILE[0])
            live = has_place & has_channel
            value = read(address(x, sample, place, channel, X), live)
            d_gated = read(address(grad, sample, place, channel, G), live)
            d_gated *= read(spatial + place, has_place) * scale
            is_top = value * g == read(place_tops + place, has_place)
            d_gated += read(by_place + N + place, has_place)
            d_gated += tl.where(is_top, read(by_place + 2 * N + place, has_place), 0.0)
            if LAST:
                result = d_gated * g + d_mean + tl.where(value == top, d_top, 0.0)
                tl.store(address(d_x, sample, place, channel, Y), result, live)
            else:
                total += d_gated * value
                ties += tl.where(has_place & (value == top), 1.0, 0.0)
        if not LAST:
            tl.store(sums + channel, tl.sum(total, 0, keep_dims=True), has_channel)
            tl.store(sums + C + channel, tl.sum(ties, 0, keep_dims=True), has_channel)


@triton.jit
def _merge_spans(
    partial, gate, d_logit, counts, C: tl.constexpr, SPANS: tl.constexpr, BS: tl.constexpr, BC: tl.constexpr
):
    for c in range(0, C, BC):
        channel, has_channel = channels(c, C, BC)
        d_gate = zeros(BS, BC)
        ties = d_gate
        for s in range(0, SPANS, BS):
            span = s + tl.arange(0, BS)[:, None]
            at, live = partial + span.to(tl.int64) * 2 * C + channel, (span < SPANS) & has_channel
            d_gate += read(at, live)
            ties += read(at + C, live)
        g = read(gate + channel, has_channel)
        tl.store(d_logit + channel, tl.sum(d_gate, 0, keep_dims=True) * g * (1 - g), has_channel)
        tl.store(counts + channel, tl.sum(ties, 0, keep_dims=True), has_channel)


@triton.jit
def _hidden(d_logit, w_expand, hidden, d_hidden, C: tl.constexpr, R: tl.constexpr, MLP: tl.constexpr):
    for r in tl.range(0, R, MLP[0], num_stages=STAGES):
        unit, has_unit = channels(r, R, MLP[0])
        total = zeros(MLP[1], MLP[0])
        for c in tl.range(0, C, MLP[1], num_stages=STAGES):
            channel = c + tl.arange(0, MLP[1])[:, None]
            weight = read(w_expand + channel * R + unit, (channel < C) & has_unit)
            total += weight * read(d_logit + channel, channel < C)
        d_both = tl.sum(total, 0, keep_dims=True)
        for side in tl.static_range(2):
            active = read(hidden + side * R + unit, has_unit) > 0
            tl.store(d_hidden + side * R + unit, tl.where(active, d_both, 0.0), has_unit)


@triton.jit
def _pooled(
    d_hidden, w_reduce, by_channel, C: tl.constexpr, N: tl.constexpr, R: tl.constexpr, MLP: tl.constexpr
):
    for c in range(0, C, MLP[1]):
        channel, has_channel = channels(c, C, MLP[1])
        d_mean = zeros(MLP[0], MLP[1])
        d_top = d_mean
        for r in tl.range(0, R, MLP[0], num_stages=STAGES):
            unit = r + tl.arange(0, MLP[0])[:, None]
            weight = read(w_reduce + unit * C + channel, (unit < R) & has_channel)
            d_mean += weight * read(d_hidden + unit, unit < R)
            d_top += weight * read(d_hidden + R + unit, unit < R)
        shared = tl.sum(d_top, 0, keep_dims=True) / tl.load(by_channel + C + channel, has_channel, other=1.0)
        tl.debug_barrier()  # every thread has read the counts before one overwrites them
        tl.store(by_channel + channel, tl.sum(d_mean, 0, keep_dims=True) / N, has_channel)
        tl.store(by_channel + C + channel, shared, has_channel)
