"""The ops as the real models call them, with inputs, plain forms and the least work that each needs."""

import dataclasses
import functools
import math
from collections.abc import Callable
from unittest import mock

import timm
import torch
from torch import Tensor

import rszoo.models  # noqa: F401  (registers the models)
from rszoo import ops
from rszoo.ops import attention, dilated

LAYOUTS = {"channels-last": torch.channels_last, "contiguous": torch.contiguous_format}
DILATIONS = (1, 2, 3)
CALLERS = {
    "cbam": ("rdn_cbam", "resnet50_cbam"),
    "parallel_dilated_conv": ("lie_glnet",),
    "log_covariance": ("poep_alexnet", "poep_vgg16", "poep_resnet50"),
}


def plain_log_covariance(x: Tensor, eps: float = 5e-3) -> Tensor:
    """The paper's steps, on the D×D matrix."""
    features, places = x.shape[1:]
    x = x / (x.norm(dim=2, keepdim=True) + 1e-12)
    x = x - x.mean(2, keepdim=True)
    values, vectors = torch.linalg.eigh(x @ x.mT / (places - 1) + eps * torch.eye(features, device=x.device))
    log = (vectors * values.log()[:, None]) @ vectors.mT
    rows, columns = torch.triu_indices(features, features, 1, device=x.device)
    return torch.cat([log.diagonal(0, 1, 2), log[:, rows, columns] * math.sqrt(2)], 1)


PLAIN: dict[str, Callable[..., Tensor]] = {
    "cbam": attention.reference,
    "parallel_dilated_conv": dilated.reference,
    "log_covariance": plain_log_covariance,
}


@dataclasses.dataclass(frozen=True)
class Case:
    op: str
    shape: tuple[int, ...]  # of one sample
    weights: tuple[tuple[int, ...], ...] = ()

    def __str__(self) -> str:
        size = f" k{self.weights[0][-1]}" if self.op == "parallel_dilated_conv" else ""
        return "x".join(map(str, self.shape)) + size

    @property
    def ours(self) -> Callable[..., Tensor]:
        return getattr(ops, self.op)

    @property
    def plain(self) -> Callable[..., Tensor]:
        return PLAIN[self.op]

    @property
    def layouts(self) -> list[str]:
        return list(LAYOUTS) if len(self.shape) == 3 else ["contiguous"]

    def inputs(self, batch: int, layout: str, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
        """The input, then the weights. The values are the same in either layout."""
        generator = torch.Generator(device).manual_seed(0)
        shapes = [(batch, *self.shape), *self.weights]
        x, *weights = (torch.randn(shape, generator=generator, device=device) for shape in shapes)
        weights = [(weight / weight[0].numel() ** 0.5).to(dtype) for weight in weights]
        return [x.to(dtype).contiguous(memory_format=LAYOUTS[layout]), *weights]

    @property
    def macs(self) -> int:
        """The multiply-adds that one sample cannot do without."""
        if self.op == "log_covariance":  # a symmetric product in, and one out
            features, side = self.shape[0], min(self.shape)
            return (math.prod(self.shape) + features**2) * side // 2
        channels, height, width = self.shape
        if self.op == "cbam":
            return 2 * channels * height * width
        steps = range(-(self.weights[0][-1] // 2), self.weights[0][-1] // 2 + 1)
        offsets = {(abs(d * i), abs(d * j), i > 0, j > 0) for d in DILATIONS for i in steps for j in steps}
        return channels * sum(max(0, height - i) * max(0, width - j) for i, j, *_ in offsets)


@functools.cache
def cases(op: str, size: int = 224) -> list[Case]:
    """The distinct calls of `op`, in the order that its models make them on images of `size` pixels."""
    found, function = {}, getattr(ops, op)

    def record(x: Tensor, *arguments: object, **settings: object) -> Tensor:
        weights = tuple(tuple(weight.shape) for weight in arguments if isinstance(weight, Tensor))
        found[Case(op, tuple(x.shape[1:]), weights)] = None
        return function(x, *arguments, **settings)

    with mock.patch.object(ops, op, record), torch.device("meta"), torch.no_grad():
        for name in CALLERS[op]:
            timm.create_model(name).eval()(torch.empty(1, 3, size, size))
    return list(found)


def spread(op: str, size: int = 224) -> list[Case]:
    """Fewer cases, for slow work. Every third of the convolution's sixteen has each map size and kernel."""
    return cases(op, size)[:: 3 if op == "parallel_dilated_conv" else 1]


def step(function: Callable[..., Tensor], inputs: list[Tensor], backward: bool) -> Callable[[], list[Tensor]]:
    """A call that gives the result and, with `backward`, the gradients of all `inputs`."""
    inputs = [tensor.detach().requires_grad_(backward) for tensor in inputs]
    # The result's gradient: any map that has the input's layout and is the same in every dtype.
    grad = (inputs[0].detach().bfloat16() * 37).sin_().to(inputs[0]) if backward else None

    def call() -> list[Tensor]:
        out = function(*inputs)
        return [out.detach(), *(torch.autograd.grad(out, inputs, grad) if backward else ())]

    return call


def error(got: list[Tensor], wanted: list[Tensor]) -> float:
    """The worst RMS difference over the tensors, as a share of the wanted one's RMS. NaN counts as 1e9."""
    gaps = [
        (a.double() - b).norm() / b.double().norm().clamp(min=1e-30) for a, b in zip(got, wanted, strict=True)
    ]
    return torch.stack(gaps).nan_to_num(1e9, 1e9).max().item()
