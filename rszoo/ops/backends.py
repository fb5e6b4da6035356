"""What the ops share: which back end a call uses, and in which precision and layout."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from rszoo.errors import RszooError, unknown

BACKENDS = ("auto", "reference", "triton")
# Elements in a temporary on a CPU. At 2 MB it stays in cache, and is reallocated without page faults.
PIECE = 2**19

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


def needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def no_autocast(x: Tensor) -> contextlib.AbstractContextManager:
    device = x.device.type
    return contextlib.nullcontext() if device == "meta" else torch.autocast(device, enabled=False)


def widened(tensor: Tensor, like: Tensor | None = None) -> Tensor:
    """`tensor` in the dtype that sums over it, or over `like`, are taken in: float32, or float64."""
    return tensor.to(torch.promote_types((tensor if like is None else like).dtype, torch.float32))


def empty_map(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A dense tensor in the layout that `x` has, or that the tensor it was sliced from has."""
    layout = torch.channels_last if x.stride(1) == 1 else torch.contiguous_format
    return torch.empty_like(x, dtype=dtype, memory_format=layout)


def new_sums(x: Tensor, *shape: int) -> Tensor:
    return x.new_empty(shape, dtype=torch.promote_types(x.dtype, torch.float32))


def pieces(count: int, elements_each: int) -> list[slice]:
    """Split `count` items into even runs of about `PIECE` elements."""
    runs = max(1, -(-count * elements_each // PIECE))
    step = max(1, -(-count // runs))
    return [slice(start, start + step) for start in range(0, count, step)]


def check_maps(op: str, x: Tensor, *weights: Tensor) -> None:
    if x.ndim != 4 or 0 in x.shape[1:] or not x.is_floating_point():
        raise RszooError(f"{op} needs floats shaped (B, C, H, W), not {x.dtype} {tuple(x.shape)}.")
    for weight in weights:
        if weight.device != x.device or not weight.is_floating_point():
            raise RszooError(
                f"{op} needs float weights on {x.device}, not {weight.dtype} on {weight.device}."
            )


def _check(name: str) -> None:
    if name not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
