"""The dense block's kernels: against float64, and beside timm's block, eager and compiled."""

import copy
import functools
from collections.abc import Iterator

import torch
from timm.models import densenet
from torch import Tensor, nn

from benchmarks.speed.parts.cases import LAYOUTS, error
from benchmarks.speed.parts.checks import TOLERANCES, verdict
from benchmarks.speed.parts.race import (
    Call,
    Measure,
    Race,
    Row,
    Setup,
    Work,
    alone,
    arithmetic_seconds,
    at_once,
    compiled,
    recorded,
)
from rszoo import ops
from rszoo.layers.dense import FusedDenseBlock
from rszoo.ops.dense import TILINGS
from rszoo.runtime.rewriting import simplify

# Layers, input channels, growth, and the stride of the map.
DENSENET121 = [(6, 64, 32, 4), (12, 128, 32, 8), (24, 256, 32, 16), (16, 512, 32, 32)]
ODD = (2, 37, 5, 25)


def _block(setup: Setup, shape: tuple[int, ...], batch: int) -> tuple[nn.Module, Tensor]:
    """timm's block, with statistics that are not neutral, and its input."""
    torch.manual_seed(0)
    depth, channels, growth, stride = shape
    block = densenet.DenseBlock(depth, channels, 4, growth).eval().requires_grad_(False)
    for norm in (layer for layer in block.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.running_var.uniform_(0.5, 1.5), norm.running_mean.normal_(0, 0.3)
        norm.weight.normal_(1, 0.5), norm.bias.normal_(0, 0.3)
    x = torch.randn(batch, *(setup.size // stride,) * 2, channels, device=setup.device)
    return block.to(setup.device), x.permute(0, 3, 1, 2)


def _ours(block: nn.Module, x: Tensor, tiling: str, backend: str = "auto") -> Call:
    folded = copy.deepcopy(block)
    simplify(folded, x[:1].float())
    fused = FusedDenseBlock(folded.to(x.dtype), tiling)
    return ops.use_backend(backend)(lambda: fused(x))


def _name(shape: tuple[int, ...]) -> str:
    return f"{shape[0]} layers on {shape[1]} channels"


def check_dense(setup: Setup) -> Iterator[Work]:
    def check(shape: tuple[int, ...], batch: int, dtype: torch.dtype, tiling: str) -> Row:
        def compare() -> float:
            block, x = _block(setup, shape, batch)
            call = _ours(block, x := x.to(dtype), tiling, "triton" if setup.on_gpu else "auto")
            if setup.on_gpu and batch < 100:
                replay, got = recorded(call)
                got.fill_(torch.nan)
                replay()
            else:
                got = call()
            return error([got[-2:, shape[1] :]], [block.double()(x[-2:].double())[:, shape[1] :]])

        # Weights, inputs and both results of each layer are rounded.
        return verdict(f"{_name(shape)}, {tiling}", batch, dtype, compare, 2 * TOLERANCES[dtype])

    for tiling in TILINGS[:1] if setup.tiny else TILINGS:
        for shape, dtype in [
            (ODD, torch.float16),
            *((DENSENET121[1], d) for d in TOLERANCES if not setup.tiny),
        ]:
            yield at_once(functools.partial(check, shape, 3, dtype, tiling))
    if setup.on_gpu and not setup.tiny:  # past 2³¹ elements
        batch = 2**31 // (256 * (setup.size // 4) ** 2) + 3
        yield alone(functools.partial(check, DENSENET121[0], batch, torch.bfloat16, TILINGS[0]))


def time_dense(setup: Setup) -> Iterator[Work]:
    for shape in [ODD] if setup.tiny else DENSENET121:
        for batch in setup.batches:
            yield functools.partial(_prepare, setup, shape, batch)


def _plain(setup: Setup, block: nn.Module, x: Tensor, layout: str, compile_: bool = False) -> Call:
    network = copy.deepcopy(block).to(setup.dtype, memory_format=LAYOUTS[layout])
    run = compiled(network, frozen=True) if compile_ else network
    return functools.partial(run, x.to(setup.dtype, memory_format=LAYOUTS[layout]))


@torch.no_grad()
def _prepare(setup: Setup, shape: tuple[int, ...], batch: int) -> Measure:
    (block, x), race = _block(setup, shape, batch), Race(setup, graphs=True)
    got = [race.enter(f"rszoo {t}", _ours(block, x.to(setup.dtype), t))[:1].clone() for t in TILINGS]
    for layout in LAYOUTS:
        race.enter(f"eager {layout}", _plain(setup, block, x, layout))
    if setup.compile:
        race.enter("torch.compile", _plain(setup, block, x, "channels-last", compile_=True))
    macs = x[:, 0].numel() * sum(p.numel() for p in block.parameters() if p.ndim == 4)
    gap = error(got, [block(x[:1])] * len(got))
    row = {"case": _name(shape), "batch": batch, "precision": setup.precision, "error": gap}
    return torch.no_grad()(lambda: row | race.run(arithmetic_seconds(setup, macs, setup.dtype), best=True))
