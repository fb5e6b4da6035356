"""Registering ops with PyTorch, and choosing inside one between its Triton kernel and its PyTorch form.

The choice is made inside the registered op, so a compiled graph holds one call and needs no guard.
"""

import functools
import importlib
import importlib.util
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rszoo.errors import RszooError
from rszoo.ops.backends import no_autocast

# Of the result's RMS: well above rounding (TF32's too, which cuDNN uses by default), far below a wrong tap.
TOLERANCES = {torch.float32: 5e-3, torch.float16: 1e-2, torch.bfloat16: 4e-2}

_library = torch.library.Library("rszoo", "DEF")
_passed: set[tuple] = set()
_failed: set[str] = set()


def register(
    name: str,
    function: Callable,
    fake: Callable,
    backward: Callable | None = None,
    setup: Callable | None = None,
) -> None:
    """Define ``torch.ops.rszoo.<name>``. This costs less for each call than `torch.library.custom_op`."""
    schema = torch.library.infer_schema(function, mutates_args=(), op_name=name)
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"rszoo::{name}", fake, lib=_library)
    if backward:
        torch.library.register_autograd(f"rszoo::{name}", backward, setup_context=setup, lib=_library)


def dispatch(kernel: str, plain: Callable, backend: str, inputs: tuple, outputs: Sequence[Tensor]) -> None:
    """Fill `outputs` by ``rszoo_kernels.<kernel>`` or by `plain`, which both take inputs, then outputs."""
    x = inputs[0]
    if backend == "triton":
        _forced(kernel, x)(*inputs, *outputs)
        return
    if kernel not in _failed and suits_triton(x):
        # Triton builds a variant for each shape, dtype and layout, so each is checked.
        variant = (kernel, x.device, *map(_signature, inputs))
        if variant in _passed:
            _launcher(kernel)(*inputs, *outputs)
            return
        # A comparison reads from the device, which a CUDA graph cannot record.
        if not (x.is_cuda and torch.cuda.is_current_stream_capturing()):
            fault = _fault(kernel, plain, inputs, outputs)
            if fault:
                _failed.add(kernel)
                warnings.warn(f"The Triton kernel {kernel} {fault}. Using PyTorch instead.", stacklevel=2)
            elif outputs[0].any() and outputs[0].isfinite().all():  # zeros and overflows prove nothing
                _passed.add(variant)
                return
    with no_autocast(x):
        plain(*inputs, *outputs)


def failed_kernels() -> frozenset[str]:
    """Those that `auto` has given up in this process."""
    return frozenset(_failed)


def _fault(kernel: str, plain: Callable, inputs: tuple, outputs: Sequence[Tensor]) -> str | None:
    """Run the kernel, and say what is wrong with it, if anything."""
    expected = [torch.empty_like(output) for output in outputs]
    with no_autocast(inputs[0]):
        plain(*inputs, *expected)
    try:
        _launcher(kernel)(*inputs, *(output.fill_(torch.nan) for output in outputs))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # no C compiler, an old driver, too little shared memory: no common base
        return f"cannot run ({type(error).__name__}: {str(error).strip()[-200:]})"
    for got, wanted in zip(outputs, expected, strict=True):
        size, gap = (torch.linalg.vector_norm(t, dtype=torch.float32) for t in (wanted, got - wanted))
        if size.isfinite() and not gap <= TOLERANCES[inputs[0].dtype] * size + 1e-12:
            return f"disagrees with PyTorch by {float(gap / size):.2g} of the result's RMS"
    return None


def _signature(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return (value.dtype, value.shape, value.stride()) if isinstance(value, Tensor) else value


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


@functools.cache
def _is_ampere_or_later(device: torch.device) -> bool:
    return not torch.version.hip and torch.cuda.get_device_capability(device) >= (8, 0)


def suits_triton(x: Tensor) -> bool:
    """Whether `auto` tries a kernel on `x`."""
    return x.is_cuda and x.dtype in TOLERANCES and _has_triton() and _is_ampere_or_later(x.device)


@functools.cache
def _launcher(kernel: str) -> Callable:
    module, _, function = kernel.rpartition(".")
    return getattr(importlib.import_module(f"rszoo_kernels.{module}"), function)


def _forced(kernel: str, x: Tensor) -> Callable:
    if not _has_triton():
        raise RszooError("Backend 'triton' needs the triton package, which is not installed.")
    if x.dtype not in TOLERANCES:
        raise RszooError(f"Backend 'triton' computes in float32, float16 or bfloat16, not {x.dtype}.")
    if not x.is_cuda and not importlib.import_module("triton").knobs.runtime.interpret:
        raise RszooError(f"Backend 'triton' needs tensors on a CUDA device, and these are on {x.device}.")
    return _launcher(kernel)
