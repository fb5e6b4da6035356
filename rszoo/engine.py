"""The device and precision of a run, and its other processes if `torchrun` started several."""

import atexit
import datetime
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.hardware import autocast, pick_device, pick_precision

if TYPE_CHECKING:
    from accelerate import Accelerator


def _leave_group() -> None:
    """A group's threads can abort a process that ends while they still run."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@dataclass(frozen=True)
class Engine:
    device: torch.device
    precision: str
    requested_precision: str  # "auto" lets inference rise to float32 for a model that needs it
    accelerator: "Accelerator | None" = None  # None for a process on its own

    @classmethod
    def start(cls, device: str | None = None, precision: str = "auto") -> "Engine":
        chosen, accelerator = pick_device(device), None
        # One process skips Accelerate, whose state is global.
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from accelerate import Accelerator, InitProcessGroupKwargs

            local = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
            if chosen.type == "cuda" and local > torch.cuda.device_count():
                raise RszooError(
                    f"{local} processes need a GPU each, and this machine has {torch.cuda.device_count()}. "
                    "Start fewer, or give --device cpu."
                )
            # One process's share of a benchmark can outlast another's by days.
            patience = InitProcessGroupKwargs(timeout=datetime.timedelta(days=14))
            accelerator = Accelerator(cpu=chosen.type == "cpu", kwargs_handlers=[patience])
            atexit.register(_leave_group)
            chosen = chosen if chosen.type == "cpu" else accelerator.device
        return cls(chosen, pick_precision(chosen, precision), precision, accelerator)

    @property
    def rank(self) -> int:
        return self.accelerator.process_index if self.accelerator else 0

    @property
    def processes(self) -> int:
        return self.accelerator.num_processes if self.accelerator else 1

    def alone(self) -> "Engine":
        """For work that this process does without the others."""
        return replace(self, accelerator=None)

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.precision)

    def synchronized(self, module: nn.Module, idle_layers: bool = False) -> nn.Module:
        """`module`, with its gradients averaged over the processes. `idle_layers` may get none in a step."""
        if not self.accelerator:
            return module
        from accelerate import DistributedDataParallelKwargs

        self.accelerator.ddp_handler = DistributedDataParallelKwargs(find_unused_parameters=idle_layers)
        return self.accelerator.prepare_model(module, device_placement=False)

    def total(self, tensor: Tensor) -> Tensor:
        return self.accelerator.reduce(tensor, "sum") if self.accelerator else tensor

    def share(self, items: Any) -> Any:
        """This process's part of a sequence. Nothing is padded, so each item falls to exactly one."""
        return items[self.rank :: self.processes]

    def gather[Result](self, items: list[Result]) -> list[Result]:
        """Every process's list, joined, on every process."""
        if not self.accelerator:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)

    def merged[Result](self, mine: Iterator[Result], step: int) -> Iterator[Result]:
        """The results for every process's `share`, in the order of the whole, exchanged `step` at a time."""
        if not self.accelerator:
            yield from mine
            return
        while any(parts := self.gather([list(itertools.islice(mine, step))])):
            yield from (part[turn] for turn in range(step) for part in parts if turn < len(part))

    def on_main[Result](self, work: Callable[[], Result]) -> Result:
        """Do `work` in the first process, and give its result to all. Only that one needs the output disk."""
        return self.gather([work()] if self.rank == 0 else [])[0]
