"""Which back end a call uses, and in which precision."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from rszoo.errors import unknown

BACKENDS = ("auto", "reference", "triton")

_override = "auto"  # a plain global, so that torch.compile can read it and recompile when it changes


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Make every op that is left on ``backend="auto"`` use `name`, in all threads, until the block ends."""
    global _override
    _check(name)
    before, _override = _override, name
    try:
        yield
    finally:
        _override = before


def resolve(backend: str) -> str:
    """`backend` after the override. ``auto`` becomes ``portable`` while a graph is traced for export."""
    _check(backend)
    if backend == "auto":
        backend = _override
    if backend == "auto" and (torch.compiler.is_exporting() or torch.jit.is_tracing()):
        return "portable"
    return backend


def compute_dtype(x: Tensor) -> torch.dtype:
    """The dtype that a convolution of `x` would have."""
    device = x.device.type
    if x.dtype != torch.float64 and device != "meta" and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return x.dtype


def no_autocast(x: Tensor) -> contextlib.AbstractContextManager:
    device = x.device.type
    return contextlib.nullcontext() if device == "meta" else torch.autocast(device, enabled=False)


def _check(name: str) -> None:
    if name not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
