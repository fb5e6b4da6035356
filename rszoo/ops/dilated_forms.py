"""Parallel dilated convolution on a CPU: the forms of the op and of its weight gradient.

Each form writes into `out`, computes in float32 or better, and works in pieces of a bounded size.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rszoo.ops.backends import pieces, widened

# A channel's matrix costs places² to build and to apply, which the direct form beats beyond 8×8.
MATRIX_PLACES = 64
# A transform's cost for each pixel grows with its length, so larger maps are cut into tiles.
TILE = 64


def convolve(x: Tensor, weight: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    # The batch shares the cost of building the matrices. Channels-last maps would need two transposes too.
    small = out.is_contiguous() and x.shape[2] * x.shape[3] <= min(MATRIX_PLACES, 4 * len(x))
    (by_matrix if small else direct)(x, widened(weight, x), dilations, out)


def weight_gradient(x: Tensor, grad: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    small = x.shape[2] * x.shape[3] <= min(MATRIX_PLACES, 4 * len(x))
    (gradient_by_matrix if small else gradient_by_spectrum)(x, grad, dilations, out)


def direct(x: Tensor, weight: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    """One convolution for each dilation, arranged so that oneDNN's vectorised depthwise kernel takes it.

    That kernel needs channels-last data and pads a row by no more than a few pixels. Given more, oneDNN
    turns to a general routine that is twenty times slower, so wider padding is written out.
    """
    channels, height, width = x.shape[1:]
    half = weight.shape[-1] // 2
    for part in pieces(len(x), x[0].numel()):
        source = x[part].to(weight.dtype).contiguous(memory_format=torch.channels_last)
        terms = []
        for d in dilations:
            rows, columns = min(half, (height - 1) // d), min(half, (width - 1) // d)  # the rest see padding
            taps = weight[:, :, half - rows : half + rows + 1, half - columns : half + columns + 1]
            reach = columns * d
            padded, reach = (F.pad(source, (reach, reach)), 0) if reach > 3 else (source, reach)
            terms.append(F.conv2d(padded, taps, None, 1, (rows * d, reach), d, channels))
        out[part] = functools.reduce(Tensor.add_, terms)


def matrices(weight: Tensor, dilations: Sequence[int], height: int, width: int) -> Tensor:
    """For each channel, the op as a matrix from input places to output places: (C, HW, HW)."""
    table = _tap_table(weight.shape[-1], tuple(dilations), height, width).to(weight)
    return (weight.flatten(1) @ table).view(len(weight), height * width, height * width)


def apply_matrices(x: Tensor, matrix: Tensor, out: Tensor) -> None:
    out.copy_(torch.bmm(_by_channel(x), matrix).transpose(0, 1).unflatten(2, x.shape[2:]))


def by_matrix(x: Tensor, weight: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    for part in _channel_pieces(x):
        apply_matrices(x[:, part], matrices(weight[part], dilations, *x.shape[2:]), out[:, part])


def gradient_by_matrix(x: Tensor, grad: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    table = _tap_table(out.shape[-1], tuple(dilations), *x.shape[2:])
    for part in _channel_pieces(x):
        outer = torch.bmm(_by_channel(x[:, part]).mT, _by_channel(grad[:, part])).flatten(1)
        out[part] = (outer @ table.to(outer).T).view(-1, *out.shape[1:])


def gradient_by_spectrum(x: Tensor, grad: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    """A tap's gradient is the correlation of `x` and `grad` at its offset: a product of their spectra.

    The transforms are matrix products that all channels share, which at these sizes beats an FFT.
    """
    size, channels = out.shape[-1], x.shape[1]
    down, across, table = (t.to(out) for t in _transforms(size, tuple(dilations), *x.shape[2:]))
    period = across.shape[1]

    def spectrum(maps: Tensor, rows: slice, columns: slice) -> Tensor:
        tile = maps[:, :, rows, columns].permute(0, 2, 3, 1).to(out.dtype).contiguous()  # (B, H, W, C)
        half = torch.bmm(down[:, rows].expand(len(tile), -1, -1), tile.flatten(2))
        half = half.view(-1, 2 * tile.shape[2], channels)
        full = torch.bmm(across[..., columns].reshape(2 * period, -1).expand(len(half), -1, -1), half)
        return full.view(len(tile), -1, 2, period, channels)

    total = out.new_zeros(len(down) // 2, 2, 2, period, channels)  # each of (re, im) times each of (re, im)
    reach = size // 2 * max(dilations)
    for rows, columns in itertools.product(*(range(0, side, TILE) for side in x.shape[2:])):
        inner = [slice(start, start + TILE) for start in (rows, columns)]
        outer = [slice(max(0, start - reach), start + TILE + reach) for start in (rows, columns)]
        for part in pieces(len(x), total.numel()):
            for of_x, of_grad in zip(spectrum(x[part], *outer), spectrum(grad[part], *inner), strict=True):
                total.addcmul_(of_x[:, :, None], of_grad[:, None])
    out.copy_((table @ total.view(-1, channels)).T.reshape(out.shape))


@functools.lru_cache(maxsize=32)
def _transforms(size: int, dilations: tuple[int, ...], height: int, width: int) -> tuple[Tensor, ...]:
    """In real numbers: the transform down, (P, H), the one across, (2, Q, 2, W), and the way back to taps.

    Frequencies down are odd multiples of 1/2P, so that just half of them describe a real signal.
    """
    offsets, reach = _offsets(size, dilations), size // 2 * max(dilations)

    def waves(side: int, shift: float) -> tuple[Tensor, Tensor]:
        # Long enough that no offset wraps round.
        period = side + min(reach, side - 1) if side <= TILE else TILE + 2 * min(reach, side)
        period += period % 2
        turns = (torch.arange(period // 2 if shift else period).double() + shift) * (2j * math.pi / period)
        back = torch.exp(offsets[:, :, None] * turns) * (offsets.abs() < side)[:, :, None] / len(turns)
        return torch.exp(-turns[:, None] * torch.arange(side)), back

    (down, up), (across, back) = waves(height, 0.5), waves(width, 0.0)
    taps = torch.einsum("dap,dbq->abpq", up, back).flatten(0, 1)

    def as_blocks(z: Tensor, outer: int, inner: int) -> Tensor:
        return torch.stack(
            [torch.stack([z.real, -z.imag], inner), torch.stack([z.imag, z.real], inner)], outer
        )

    return (
        torch.stack([down.real, down.imag], 1).flatten(0, 1),
        as_blocks(across, 0, 1),
        as_blocks(taps, 3, 2).flatten(1),
    )


def _offsets(size: int, dilations: tuple[int, ...]) -> Tensor:
    """(dilations, k)"""
    return torch.tensor(dilations)[:, None] * (torch.arange(size) - size // 2)


def _channel_pieces(x: Tensor) -> list[slice]:
    places = x.shape[2] * x.shape[3]
    return pieces(x.shape[1], places * max(places, len(x)))


def _by_channel(x: Tensor) -> Tensor:
    """(C, B, HW), with each map contiguous."""
    return widened(x).contiguous().flatten(2).transpose(0, 1)


@functools.lru_cache(maxsize=32)
def _tap_table(size: int, dilations: tuple[int, ...], height: int, width: int) -> Tensor:
    """How many times each tap links each input place to each output place: (k², HW·HW)."""
    offsets = _offsets(size, dilations)

    def links(side: int) -> Tensor:
        steps = torch.arange(side)
        return (offsets[:, :, None, None] == steps[:, None] - steps).float()  # (dilations, k, in, out)

    return torch.einsum("dapi,dbqj->abpqij", links(height), links(width)).reshape(size * size, -1)
