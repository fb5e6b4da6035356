"""Parallel dilated convolution, tap by tap, for any strides.

A thread owns a strip: R rows of one column, for 16 bytes of channels. It loads each input row once for all
the outputs of the strip that see it, which takes 57 loads for 147 multiply-adds at k = 7.
X and Y are the strides of the input and of the output or its gradient.
"""

import triton
import triton.language as tl


@triton.jit
def _strips(tile, count, channel, SHAPE: tl.constexpr, R: tl.constexpr, BS: tl.constexpr):
    strip = tile.to(tl.int64) * BS + tl.arange(0, BS)[:, None]
    bands: tl.constexpr = (SHAPE[1] + R - 1) // R
    live = (strip < count) & (channel < SHAPE[0])
    top = (strip // SHAPE[2] % bands).to(tl.int32) * R
    return strip // SHAPE[2] // bands, top, (strip % SHAPE[2]).to(tl.int32), live


@triton.jit
def _address(base, sample, channel, top, column, STRIDES: tl.constexpr):
    place = top.to(tl.int64) * STRIDES[2] + column.to(tl.int64) * STRIDES[3]
    return base + (sample * STRIDES[0] + place) + channel.to(tl.int64) * STRIDES[1]


@triton.jit
def _row(at, live, top, ROW: tl.constexpr, H: tl.constexpr, STRIDE: tl.constexpr):
    inside = (top >= -ROW) & (top < H - ROW)
    return tl.load(at + ROW * STRIDE, live & inside, other=0.0).to(tl.float32)


@triton.jit
def _add_column(
    sums, factors, at, live, top,
    H: tl.constexpr, STRIDE: tl.constexpr, D: tl.constexpr, BY_TAP: tl.constexpr,
):  # fmt: skip
    """Add one column of taps at dilation D. Output r and tap t meet input row r + (t − half)·D.

    `sums` are by output and `factors` by tap, or with BY_TAP the other way round.
    """
    R: tl.constexpr = len(factors) if BY_TAP else len(sums)
    reach: tl.constexpr = (len(sums) if BY_TAP else len(factors)) // 2 * D
    for i in tl.static_range(R + 2 * reach):  # the input row, counted from the first tap's
        if i % D < R and i - reach < H and i - reach + (H - 1) // R * R >= 0:
            value = _row(at, live, top, i - reach, H, STRIDE)
            updated = ()
            for j in tl.static_range(len(sums)):
                total = sums[j]
                if BY_TAP:
                    if i - j * D >= 0 and i - j * D < R:
                        total += factors[i - j * D] * value
                elif i >= j and (i - j) % D == 0 and i - j <= 2 * reach:
                    total += factors[(i - j) // D] * value
                updated += (total,)
            sums = updated
    return sums


@triton.jit
def _add_dilations(
    sums, factors, at, live, top, column, step,
    SHAPE: tl.constexpr, X: tl.constexpr, DILATIONS: tl.constexpr, BY_TAP: tl.constexpr,
):  # fmt: skip
    """Add the column of taps that lies `step` from the centre."""
    for d in tl.static_range(len(DILATIONS)):
        shift = step * DILATIONS[d]
        inside = (column + shift >= 0) & (column + shift < SHAPE[2])
        shifted = at + shift.to(tl.int64) * X[3]
        sums = _add_column(sums, factors, shifted, live & inside, top, SHAPE[1], X[2], DILATIONS[d], BY_TAP)
    return sums


@triton.jit
def _zeros(N: tl.constexpr, BS: tl.constexpr, BC: tl.constexpr):
    sums = ()
    for _ in tl.static_range(N):
        sums += (tl.zeros((BS, BC), tl.float32),)
    return sums


@triton.jit(do_not_specialize=["count"])
def convolve(
    x, taps, y, count,
    SHAPE: tl.constexpr, X: tl.constexpr, Y: tl.constexpr, K: tl.constexpr, DILATIONS: tl.constexpr,
    R: tl.constexpr, BS: tl.constexpr, BC: tl.constexpr,
):  # fmt: skip
    """`taps` is (K, K, C)."""
    C: tl.constexpr = SHAPE[0]
    blocks: tl.constexpr = (C + BC - 1) // BC
    channel = tl.program_id(0) % blocks * BC + tl.arange(0, BC)[None, :]
    sample, top, column, live = _strips(tl.program_id(0) // blocks, count, channel, SHAPE, R, BS)
    at = _address(x, sample, channel, top, column, X)
    sums = _zeros(R, BS, BC)
    for kx in range(K):
        weights = ()
        for ky in tl.static_range(K):
            weights += (tl.load(taps + (ky * K + kx) * C + channel, channel < C, other=0.0),)
        step = tl.cast(kx - K // 2, tl.int32)
        sums = _add_dilations(sums, weights, at, live, top, column, step, SHAPE, X, DILATIONS, False)
    to = _address(y, sample, channel, top, column, Y)
    for r in tl.static_range(R):
        tl.store(to + r * Y[2], sums[r], live & (top < SHAPE[1] - r))


@triton.jit(do_not_specialize=["count", "parts"])
def weight_gradient(
    x, grad, partial, count, parts,
    SHAPE: tl.constexpr, X: tl.constexpr, Y: tl.constexpr, K: tl.constexpr, DILATIONS: tl.constexpr,
    R: tl.constexpr, BS: tl.constexpr, BC: tl.constexpr,
):  # fmt: skip
    """A program sums one column of taps into `partial`, (parts, C, K, K). Neighbours read the same strips."""
    C: tl.constexpr = SHAPE[0]
    blocks: tl.constexpr = (C + BC - 1) // BC
    kx, part = tl.program_id(0) % K, tl.program_id(0) // K // blocks
    channel = tl.program_id(0) // K % blocks * BC + tl.arange(0, BC)[None, :]
    sums = _zeros(K, BS, BC)
    for turn in range(tl.cdiv(count, parts * BS)):
        sample, top, column, live = _strips(turn * parts + part, count, channel, SHAPE, R, BS)
        source, grads = _address(grad, sample, channel, top, column, Y), ()
        for r in tl.static_range(R):
            grads += (_row(source, live, top, r, SHAPE[1], Y[2]),)
        at = _address(x, sample, channel, top, column, X)
        sums = _add_dilations(sums, grads, at, live, top, column, kx - K // 2, SHAPE, X, DILATIONS, True)
    to = partial + (part.to(tl.int64) * C + channel) * (K * K) + kx
    for ky in tl.static_range(K):
        tl.store(to + ky * K, tl.sum(sums[ky], 0, keep_dims=True), channel < C)
