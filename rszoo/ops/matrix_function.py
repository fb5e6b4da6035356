"""Two functions of a positive semi-definite matrix S, each by eigendecomposition or by products alone.

With s an eigenvalue, `Log` maps it to log(1 + s), and `LogOverArgument` to log(1 + s) / s.
"""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Log:
    @staticmethod
    def value(s: Tensor) -> Tensor:
        return torch.log1p(s)

    @staticmethod
    def slope(a: Tensor, b: Tensor) -> Tensor:
        """The divided difference (f(a) − f(b)) / (a − b), which is f′(a) where a = b."""
        low = 1 + torch.minimum(a, b)
        return LogOverArgument.value((a - b).abs() / low) / low


class LogOverArgument:
    @staticmethod
    def value(s: Tensor) -> Tensor:
        return torch.where(s == 0, 1.0, torch.log1p(s) / s)

    @staticmethod
    def slope(a: Tensor, b: Tensor) -> Tensor:
        # Leibniz's rule for s·f(s) = log(1 + s). It cancels near zero, where the series takes over.
        low, high = torch.minimum(a, b), torch.maximum(a, b)
        exact = (Log.slope(a, b) - LogOverArgument.value(low)) / high
        series = -1 / 2 + (a + b) / 3 - (a * a + a * b + b * b) / 4
        return torch.where(high > torch.finfo(a.dtype).eps ** 0.25, exact, series)


Function = type[Log] | type[LogOverArgument]


class _Spectral(torch.autograd.Function):
    """Autograd through `eigh` divides by gaps between eigenvalues, and many here are equal. The
    Daleckii-Krein formula needs only the function's divided differences, which stay finite."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, function: Function) -> Tensor:
        # `eigh` raises on NaN, which would end a run that a gradient scaler could have saved.
        finite = matrix.diagonal(0, 1, 2).sum(1).isfinite()[:, None]  # the trace bounds every entry
        values, vectors = torch.linalg.eigh(matrix.nan_to_num(0, 0, 0))
        values = torch.where(finite, values.clamp(min=0), math.nan)
        ctx.save_for_backward(values, vectors)
        ctx.function = function
        return (vectors * function.value(values)[:, None]) @ vectors.mT

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        values, vectors = ctx.saved_tensors
        with torch.autocast(grad.device.type, enabled=False):
            rotated = vectors.mT @ ((grad + grad.mT) / 2) @ vectors
            slopes = ctx.function.slope(values[:, :, None], values[:, None])
            return vectors @ (slopes * rotated) @ vectors.mT, None


def by_eigenvalues(matrix: Tensor, function: Function) -> Tensor:
    return _Spectral.apply(matrix, function)


def series_order(bound: float, tolerance: float) -> int:
    """The m of `by_products`."""
    decay = math.acosh(1 + 2 / bound)  # of the series, set by the singularity at s = −1
    return max(2, math.ceil(math.sqrt(-math.log(tolerance) / decay)))


def by_products(matrix: Tensor, function: Function, bound: float, tolerance: float) -> Tensor:
    """A Chebyshev series on eigenvalues from 0 to `bound`, exact to `tolerance`.

    Degree n costs 2√n products (Paterson and Stockmeyer): it is summed as Σ_j q_j(t)·T_j(T_m(t)),
    where each q_j is a combination of T_0(t) … T_{m−1}(t).
    """
    table = _table(function is LogOverArgument, bound, tolerance, matrix.dtype, matrix.device)  # (m, m)
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device).expand_as(matrix)
    t = matrix * (2 / bound) - identity
    powers = [identity, t]
    while len(powers) <= len(table):
        powers.append(torch.baddbmm(powers[-2], t, powers[-1], beta=-1, alpha=2))
    step = powers.pop()
    terms = (table @ torch.stack(powers).flatten(1)).view(len(table), *matrix.shape).unbind()
    ahead, current = torch.zeros_like(t), terms[-1]
    for term in terms[-2:0:-1]:  # Clenshaw's recurrence
        ahead, current = current, torch.baddbmm(term - ahead, step, current, alpha=2)
    return torch.baddbmm(terms[0] - ahead, step, current)


def _table(
    over_argument: bool, bound: float, tolerance: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return torch.tensor(_coefficients(over_argument, bound, tolerance), dtype=dtype, device=device)
    return _kept_table(over_argument, bound, tolerance, dtype, device)


@functools.cache  # a CUDA graph cannot record a copy from the host, and keeps reading this memory
def _kept_table(
    over_argument: bool, bound: float, tolerance: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(_coefficients(over_argument, bound, tolerance), dtype=dtype, device=device)


@torch.compiler.assume_constant_result
def _coefficients(over_argument: bool, bound: float, tolerance: float) -> list[list[float]]:
    """Row j holds q_j."""
    m = series_order(bound, tolerance)
    # NumPy, because tensors hold no values while a graph is traced.
    nodes = (np.cos((np.arange(2 * m * m) + 0.5) * (math.pi / (m * m))) + 1) * (bound / 2)
    spectrum = np.fft.rfft(np.log1p(nodes) / (nodes if over_argument else 1))
    shift = np.exp(-0.5j * math.pi * np.arange(m * m + 1) / (m * m))
    series = ((spectrum * shift).real / (m * m)).tolist()
    series[0] /= 2
    for j in range(m - 1, 0, -1):  # T_{jm+i} = 2·T_i·T_{jm} − T_{jm−i}
        for i in range(1, m):
            series[j * m - i] -= series[j * m + i]
            series[j * m + i] *= 2
    return [series[j * m : (j + 1) * m] for j in range(m)]
