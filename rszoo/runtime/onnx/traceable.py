"""Other spellings of the ops that PyTorch's tracing ONNX exporter lacks or gets wrong."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def _unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """The exporter's own makes later layers take the traced batch size for a constant."""
    dim %= x.ndim
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def _reshape(method: Callable[..., Tensor], x: Tensor, *sizes: Any, **named: Any) -> Tensor:
    """In ``x.view(len(x), -1)``, `len` gives the tracer a constant where the batch size is meant."""
    if x.ndim and len(sizes) > 1 and isinstance(sizes[0], int) and sizes[0] == len(x):
        sizes = (x.shape[0], *sizes[1:])
    return method(x, *sizes, **named)


def _averages(side: int, cells: int) -> Tensor:
    """Adaptive pooling along one axis, as a (side, cells) matrix."""
    spans = [range(cell * side // cells, -(-(cell + 1) * side // cells)) for cell in range(cells)]
    return torch.tensor([[(place in span) / len(span) for span in spans] for place in range(side)])


def _adaptive_avg_pool2d(x: Tensor, output_size: Any) -> Tensor:
    """The exporter's own needs cells of one size, and a map whose size it can infer."""
    sides = [int(side) for side in x.shape[-2:]]
    wanted = output_size if isinstance(output_size, Sequence) else (output_size, output_size)
    cells = [side if count is None else int(count) for side, count in zip(sides, wanted, strict=True)]
    if cells == [1, 1]:
        return F.adaptive_avg_pool2d(x, 1)
    if sides[0] % cells[0] == sides[1] % cells[1] == 0:
        return F.avg_pool2d(x, (sides[0] // cells[0], sides[1] // cells[1]))
    return _averages(sides[0], cells[0]).t() @ x @ _averages(sides[1], cells[1])


def _interpolate(x: Tensor, **settings: Any) -> Tensor:
    """The exporter has no antialiasing, with which a transformer resizes its position embedding."""
    resized = F.interpolate(x, **settings)
    if not settings["antialias"]:
        return resized

    def matrix(axis: int) -> Tensor:
        side, cells = int(x.shape[axis]), int(resized.shape[axis])
        along_rows: Any = dict(settings, size=(side, cells), scale_factor=None, recompute_scale_factor=None)
        weights = F.interpolate(torch.eye(side)[None, None], **along_rows)[0, 0]
        return torch.from_numpy(weights.numpy())  # a constant to the tracer

    return matrix(2).t() @ x @ matrix(3)


def _rms_norm(x: Tensor, normalized_shape: Sequence[int], weight: Any = None, eps: Any = None) -> Tensor:
    squares = (x * x).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    x = x * (squares + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return x if weight is None else x * weight


_SPELLINGS: dict[Any, Callable[..., Tensor]] = {
    Tensor.mT.__get__: lambda x: x.transpose(-1, -2),  # type: ignore[attr-defined]
    Tensor.view: partial(_reshape, Tensor.view),
    Tensor.reshape: partial(_reshape, Tensor.reshape),
    Tensor.unflatten: _unflatten,
    torch.unflatten: _unflatten,
    F.adaptive_avg_pool2d: _adaptive_avg_pool2d,
    F.interpolate: _interpolate,
    F.rms_norm: _rms_norm,
}


class _Respelling(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return _SPELLINGS.get(func, func)(*args, **(kwargs or {}))


class Traceable(nn.Module):
    """`network`, run with those spellings."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.training = network.training  # the exporter ends by putting every layer in this mode

    def forward(self, images: Tensor) -> Tensor:
        with _Respelling():
            return self.network(images)
