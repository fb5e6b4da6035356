"""Covariance pooling with a matrix logarithm (He et al. 2020)."""

import math

import numpy as np
import torch
from torch import Tensor

from rszoo.errors import RszooError
from rszoo.ops.backends import no_autocast, resolve
from rszoo.ops.matrix_function import Log, LogOverArgument, by_eigenvalues, by_products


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
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        if backend == "reference":
            return reference(x, eps)
        return small_side(x, eps, products=backend == "portable")


def reference(x: Tensor, eps: float = 5e-3) -> Tensor:
    a = _centred(x, eps)
    return _vector(by_eigenvalues(a @ a.mT, Log), eps)


def small_side(x: Tensor, eps: float, products: bool) -> Tensor:
    """Work on AᵀA where that is smaller than AAᵀ: log(I + AAᵀ) = A·f(AᵀA)·Aᵀ, with f(s) = log(1 + s) / s."""
    a = _centred(x, eps)
    features, places = x.shape[1:]
    gram, function = (a.mT @ a, LogOverArgument) if places < features else (a @ a.mT, Log)
    if products:
        # No row is longer than one, which bounds the trace, and so every eigenvalue.
        inner = by_products(gram, function, bound=int(features) / (max(int(places) - 1, 1) * eps))
    else:
        inner = by_eigenvalues(gram, function)
    return _vector(a @ inner @ a.mT if places < features else inner, eps)


def _centred(x: Tensor, eps: float) -> Tensor:
    """A such that cov + eps·I = eps·(I + AAᵀ). A single place has no covariance."""
    x = x / (torch.linalg.vector_norm(x, dim=2, keepdim=True) + 1e-12)
    return (x - x.mean(2, keepdim=True)) / (max(x.shape[2] - 1, 1) * eps) ** 0.5


def _vector(log: Tensor, eps: float) -> Tensor:
    """From log(I + AAᵀ) to the op's result."""
    size = log.shape[-1]
    if torch.compiler.is_exporting() or torch.jit.is_tracing():  # ONNX cannot compute these indices
        rows, columns = torch.from_numpy(np.stack(np.triu_indices(int(size), 1))).to(log.device)
    else:
        rows, columns = torch.triu_indices(size, size, 1, device=log.device)
    flat = log.flatten(1)
    diagonal = flat[:, :: size + 1]
    upper = flat.index_select(1, rows * size + columns)
    return torch.cat([diagonal + math.log(eps), upper * math.sqrt(2)], 1)
