"""Parallel dilated convolution: one depthwise kernel, applied at several dilations and summed."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from rszoo.errors import RszooError
from rszoo.ops import dilated_forms
from rszoo.ops.backends import (
    check_maps,
    compute_dtype,
    empty_map,
    needs_gradient,
    new_sums,
    no_autocast,
    resolve,
    widened,
)
from rszoo.ops.dispatch import dispatch, register

SMALL = 2**17  # elements; up to here, passing through a registered op is a good part of a CPU's time


def parallel_dilated_conv(
    x: Tensor, weight: Tensor, dilations: Sequence[int] = (1, 2, 3), backend: str = "auto"
) -> Tensor:
    """Convolve each channel of `x`, (B, C, H, W), with its kernel in `weight`, (C, 1, k, k), at every
    dilation, and sum. Zero padding keeps the size, so k is odd. The result has the layout of `x`, and under
    autocast the dtype of a convolution.
    """
    backend = resolve(backend)
    if backend != "portable":
        _check(x, weight, dilations)
    dtype = compute_dtype(x)
    if backend in ("reference", "portable") or x.numel() == 0:
        return reference(x, weight.to(dtype), dilations)
    eager_cpu = backend == "auto" and x.is_cpu and not torch.compiler.is_compiling()
    if eager_cpu and x.numel() <= SMALL and not needs_gradient(x, weight):
        return _map(x.to(dtype), weight, list(dilations), backend)
    return torch.ops.rszoo.dilated(x.to(dtype), weight, list(dilations), backend)


def reference(x: Tensor, weight: Tensor, dilations: Sequence[int] = (1, 2, 3)) -> Tensor:
    channels, half = weight.shape[0], weight.shape[-1] // 2
    first, *rest = (F.conv2d(x, weight, padding=half * d, dilation=d, groups=channels) for d in dilations)
    return sum(rest, first)


class FixedDilatedConv(nn.Module):
    """The op for inference with weights that no longer change.

    On a CPU it keeps the matrices of the last small map size that it met: at most 16 KB a channel.
    """

    backend = "auto"

    def __init__(self, weight: Tensor, dilations: Sequence[int] = (1, 2, 3)) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.detach().clone())
        self.dilations = tuple(dilations)
        self._kept: dict[tuple[int, int, torch.dtype], Tensor] = {}

    @property
    def outside_bytes(self) -> int:
        return sum(matrix.nbytes for matrix in self._kept.values())

    def forward(self, x: Tensor) -> Tensor:
        eager = resolve(self.backend) == "auto" and not torch.compiler.is_compiling() and not x.requires_grad
        if not (eager and x.is_cpu and x.shape[-2] * x.shape[-1] <= dilated_forms.MATRIX_PLACES):
            return parallel_dilated_conv(x, self.weight, self.dilations, self.backend)
        _check(x, self.weight, self.dilations)
        out = empty_map(x, compute_dtype(x))
        key = (x.shape[2], x.shape[3], x.dtype)
        with no_autocast(x):
            matrix = self._kept.get(key)
            if matrix is None:
                matrix = dilated_forms.matrices(widened(self.weight, x), self.dilations, *x.shape[2:])
                self._kept = {key: matrix}
            dilated_forms.apply_matrices(x, matrix, out)
        return out


def _check(x: Tensor, weight: Tensor, dilations: Sequence[int]) -> None:
    check_maps("parallel_dilated_conv", x, weight)
    size = weight.shape[-1] if weight.ndim else 0
    if weight.shape != (x.shape[1], 1, size, size) or size % 2 == 0:
        raise RszooError(
            f"parallel_dilated_conv needs a weight shaped ({x.shape[1]}, 1, k, k) with k odd, "
            f"not {tuple(weight.shape)}."
        )
    if not dilations or not all(isinstance(d, int) and d > 0 for d in dilations):
        raise RszooError(f"parallel_dilated_conv needs whole dilations above zero, not {dilations}.")


def _convolve(x: Tensor, weight: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    if x.is_cpu:
        dilated_forms.convolve(x, weight, dilations, out)
    else:
        out.copy_(reference(x, weight.to(x.dtype), dilations))


def _weight_gradient(x: Tensor, grad: Tensor, dilations: Sequence[int], out: Tensor) -> None:
    if x.is_cpu:
        dilated_forms.weight_gradient(x, grad, dilations, out)
    else:
        half = out.shape[-1] // 2
        out.zero_()
        for d in dilations:
            out += conv2d_weight(x, out.shape, grad, padding=half * d, dilation=d, groups=len(out))


# The op is bilinear, so it and its weight gradient supply all of each other's derivatives.


def _new_map(x: Tensor, weight: Tensor, dilations: list[int], backend: str) -> Tensor:
    return empty_map(x)


def _map(x: Tensor, weight: Tensor, dilations: list[int], backend: str) -> Tensor:
    out = empty_map(x)
    dispatch("dilated.convolve", _convolve, backend, (x, weight, tuple(dilations)), (out,))
    return out


def _map_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (x, weight), ops = ctx.saved_tensors, torch.ops.rszoo
    of_x = ops.dilated(grad, weight.flip(2, 3), *ctx.settings) if ctx.needs_input_grad[0] else None
    of_weight = None
    if ctx.needs_input_grad[1]:
        of_weight = ops.dilated_taps(x, grad, weight.shape[-1], *ctx.settings).to(weight.dtype)
    return of_x, of_weight, None, None


def _new_taps(x: Tensor, grad: Tensor, size: int, dilations: list[int], backend: str) -> Tensor:
    return new_sums(x, x.shape[1], 1, size, size)


def _taps(x: Tensor, grad: Tensor, size: int, dilations: list[int], backend: str) -> Tensor:
    out = _new_taps(x, grad, size, dilations, backend)
    dispatch("dilated.weight_gradient", _weight_gradient, backend, (x, grad, tuple(dilations)), (out,))
    return out


def _taps_backward(ctx: Any, taps: Tensor) -> tuple[Tensor | None, ...]:
    (x, grad), conv, settings = ctx.saved_tensors, torch.ops.rszoo.dilated, ctx.settings[1:]
    return conv(grad, taps.flip(2, 3), *settings), conv(x, taps, *settings), None, None, None


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.settings = inputs[2:]


register("dilated", _map, _new_map, _map_backward, _save)
register("dilated_taps", _taps, _new_taps, _taps_backward, _save)
