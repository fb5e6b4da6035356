"""Running a network through `torch.compile`, and giving it the Triton kernels that win on this GPU."""

import functools
import types
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.hardware import autocast
from rszoo.layers.dense import DenseBlock, FusedDenseBlock
from rszoo.layers.gates import CBAM
from rszoo.ops.dense import TILINGS
from rszoo.ops.dilated import FixedDilatedConv
from rszoo.ops.dispatch import failed_kernels, suits_triton
from rszoo.progress import note
from rszoo.runtime.agreement import relative_error, tolerance_for
from rszoo.runtime.cuda_graphs import MAX_GRAPHS, GraphedCall
from rszoo.runtime.dataflow import Dataflow, replace_modules
from rszoo.runtime.racing import fastest
from rszoo.runtime.runtimes import PlainRuntime, TorchRuntime

STREAK = 3  # batches of one size in a row, after which it is compiled too. A job's last batch never is.


class CompiledRuntime(TorchRuntime):
    """Compiled for the size of `example`, and for any other batch size that keeps coming."""

    name = "inductor"

    def __init__(self, network: nn.Module, precision: str, example: Tensor) -> None:
        super().__init__(network, precision, example.device)
        self._compiled = {len(example): self._compile(example)}
        self._last, self._streak = 0, 0

    @property
    def outside_bytes(self) -> int:
        return super().outside_bytes + sum(getattr(call, "pool_bytes", 0) for call in self._compiled.values())

    def _piece(self, images: Tensor) -> Tensor:
        count, eager = len(images), super()._piece
        self._last, self._streak = count, self._streak * (count == self._last) + 1
        if self._streak >= STREAK and count not in self._compiled and len(self._compiled) < MAX_GRAPHS:
            try:
                compiled = self._compile(images)
                if relative_error(compiled(images), eager(images)) > tolerance_for(self.precision, images):
                    raise RszooError("the outputs differ.")
                self._compiled[count] = compiled
            except Exception as error:  # the compiler's errors have no common base
                note(f"Batches of {count} are not compiled: {str(error).strip().splitlines()[0]}")
                self._compiled[count] = eager
        return self._compiled.get(count, eager)(images)

    def _compile(self, example: Tensor) -> Callable[[Tensor], Tensor]:
        from torch._inductor import config  # where PyTorch documents this setting

        def forward(images: Tensor) -> Tensor:
            return PlainRuntime.forward(self, images)

        # The compiler gives up on a function's code after eight versions, so each engine has a copy of it.
        own = types.FunctionType(forward.__code__.replace(), globals(), closure=forward.__closure__)
        compiled = torch.compile(own, dynamic=False)

        def call(images: Tensor) -> Tensor:
            return compiled(images.contiguous(memory_format=torch.channels_last))

        with config.patch(
            freezing=True
        ):  # weights become constants, and what depends on them alone is folded
            call(example)
        return GraphedCall(call, example.device) if example.is_cuda else call


def has_kernels(network: nn.Module) -> bool:
    return any(isinstance(layer, CBAM | FixedDilatedConv | DenseBlock) for layer in network.modules())


def leave_ops_to_the_compiler(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, CBAM | FixedDilatedConv):
            layer.backend = "reference"


def use_dense_kernels(network: nn.Module, batch: Tensor, precision: str) -> None:
    """Replace, in place, each dense block that loses a race to the kernels in one of their tilings."""
    if not (suits_triton(batch) and any(map(FusedDenseBlock.suits, network.modules()))):
        return
    winners = {}
    for block, one in (
        Dataflow(PlainRuntime(network, precision), batch[:1]).private_inputs(DenseBlock).items()
    ):
        if FusedDenseBlock.suits(block):
            x = one.expand(len(batch), -1, -1, -1).clone(memory_format=torch.channels_last)
            block.to(memory_format=torch.channels_last)
            ways = {"torch": block} | {tiling: FusedDenseBlock(block, tiling) for tiling in TILINGS}
            entrants = {name: functools.partial(_entrant, way, x, precision) for name, way in ways.items()}
            winners[block] = ways[fastest(entrants, block, x, precision)[0]]
    replace_modules(network, winners)


def _entrant(block: nn.Module, x: Tensor, precision: str) -> Callable[[Tensor], Tensor] | None:
    """It returns one place of the block's result, since copying all of it would blur the race."""

    def call(x: Tensor) -> Tensor:
        with autocast(x.device, precision):
            return block(x)[:1, :, 0, 0]

    call(x)  # the op compares its kernels with PyTorch here
    if isinstance(block, FusedDenseBlock) and "dense.block" in failed_kernels():
        return None
    return GraphedCall(call, x.device) if x.is_cuda else call
