"""Covariance pooling with a matrix logarithm (He et al. 2020)."""

import math
import operator

import numpy as np
import torch
from torch import Tensor

from rszoo.errors import RszooError
from rszoo.ops.backends import no_autocast, resolve, widened
from rszoo.ops.matrix_function import Log, LogOverArgument, by_eigenvalues, by_products, series_order

STRIP = 96  # rows: fewer would skip more of the lower triangle, in products too small to be efficient
MAX_GPU_ORDER = 32  # a tiny eps needs a long series, and its memory is that of 3·order matrices


def log_covariance(x: Tensor, eps: float = 5e-3, backend: str = "auto") -> Tensor:
    """Pool D features at N places, (B, D, N), into log(cov + eps·I) as a vector, (B, D(D+1)/2).

    Each feature is first divided by its norm. The vector holds the diagonal, then the upper triangle by
    rows times √2. It is computed and returned in float32, or float64 for such input, under autocast too.
    """
    if x.ndim != 3 or 0 in x.shape[1:] or not x.is_floating_point():
        raise RszooError(f"log_covariance needs floats shaped (B, D, N), not {x.dtype} {tuple(x.shape)}.")
    if not eps > 0:
        raise RszooError(f"log_covariance needs eps above zero, not {eps}.")
    backend = resolve(backend)
    if backend == "triton":
        raise RszooError("log_covariance has no Triton kernel. Use backend 'auto' or 'reference'.")
    with no_autocast(x):
        if backend == "reference":
            return reference(widened(x), eps)
        if backend == "portable":
            return small_side_by_products(widened(x), eps)
        # A GPU decomposes one matrix after another, but multiplies a batch at once. The series needs more
        # digits than TF32 has, which the user may have allowed for float32.
        if x.is_cuda and series_order(_bound(x, eps), torch.finfo(torch.float32).eps) <= MAX_GPU_ORDER:
            return small_side_by_products(widened(x), eps, torch.float64)
        return small_side(widened(x), eps)


def reference(x: Tensor, eps: float = 5e-3) -> Tensor:
    a = _centred(x, eps)
    return _vector([by_eigenvalues(a @ a.mT, Log)], eps)


def small_side(x: Tensor, eps: float) -> Tensor:
    """Work on AᵀA where that is smaller than AAᵀ: log(I + AAᵀ) = A·f(AᵀA)·Aᵀ, with f(s) = log(1 + s) / s."""
    features, places = x.shape[1:]
    if places >= features:
        return reference(x, eps)
    a = _centred(x, eps)
    left = a @ by_eigenvalues(a.mT @ a, LogOverArgument)
    # The result is symmetric, so each strip of rows starts at the diagonal.
    return _vector([left[:, i : i + STRIP] @ a[:, i:].mT for i in range(0, features, STRIP)], eps)


def small_side_by_products(x: Tensor, eps: float, series_dtype: torch.dtype | None = None) -> Tensor:
    """`small_side` with no eigendecomposition."""
    a = _centred(x, eps)
    wide, flipped = a.to(series_dtype or a.dtype), x.shape[2] < x.shape[1]
    gram, function = (wide.mT @ wide, LogOverArgument) if flipped else (wide @ wide.mT, Log)
    inner = by_products(gram, function, _bound(x, eps), torch.finfo(x.dtype).eps)
    return _vector([(wide @ inner @ wide.mT if flipped else inner).to(x.dtype)], eps)


def _bound(x: Tensor, eps: float) -> float:
    """No feature is longer than one, which bounds the trace of AAᵀ, and so every eigenvalue."""
    features, places = (operator.index(side) for side in x.shape[1:])  # a compiled graph is made for each
    return features / (max(places - 1, 1) * eps)


def _centred(x: Tensor, eps: float) -> Tensor:
    """A such that cov + eps·I = eps·(I + AAᵀ). A single place has no covariance."""
    length = torch.linalg.vector_norm(x, dim=2, keepdim=True) + 1e-12
    return (x - x.mean(2, keepdim=True)) / (length * (max(x.shape[2] - 1, 1) * eps) ** 0.5)


def _vector(strips: list[Tensor], eps: float) -> Tensor:
    """To the op's result from log(I + AAᵀ), given as strips of rows that start at the diagonal."""
    diagonals, uppers = [], []
    for strip in strips:
        height, width = strip.shape[1:]
        if torch.compiler.is_exporting() or torch.jit.is_tracing():  # ONNX cannot compute these indices
            rows, columns = torch.from_numpy(np.stack(np.triu_indices(int(width), 1))).to(strip.device)
        else:
            rows, columns = torch.triu_indices(height, width, 1, device=strip.device)
        flat = strip.flatten(1)
        diagonals.append(flat[:, :: width + 1] + math.log(eps))
        uppers.append(flat.index_select(1, rows * width + columns) * math.sqrt(2))
    return torch.cat(diagonals + uppers, 1)
