"""Speed and memory, measured."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rszoo.runtime.timing import time_calls, warm_up


@dataclasses.dataclass(frozen=True)
class Speed:
    samples_per_s: float
    quartiles: tuple[float, float]  # of samples_per_s
    batch_size: int
    latency_ms: float  # for one image alone
    peak_memory_mb: float


def _working_bytes(call: Callable[[], object], device: torch.device) -> int:
    """The most that `call` has allocated at one time, whatever the process held before."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs its start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate((event.nbytes() for event in events), initial=0))


def _held_bytes(module: nn.Module) -> int:
    """Weights and buffers, and what a part holds outside them and declares as ``outside_bytes``."""
    tensors = itertools.chain(module.parameters(), module.buffers())
    outside = sum(getattr(part, "outside_bytes", 0) for part in module.modules())
    return outside + sum(tensor.numel() * tensor.element_size() for tensor in tensors)


@torch.no_grad()
def measure_speed(module: nn.Module, example: Tensor, seconds: float = 2.0) -> Speed:
    """Time `module` on the batch `example`, which lies on its device, and on the first image alone.

    The peak memory is that of the weights, the input and one batch's working memory.
    """
    device, count = example.device, len(example)
    whole, single = functools.partial(module, example), functools.partial(module, example[:1])
    # On a CPU a batch can take seconds, so the pass that measures memory is also the warm-up.
    if device.type != "cpu":
        warm_up(whole, device, seconds / 10)
    memory = _working_bytes(whole, device) + _held_bytes(module) + example.nbytes
    batch = time_calls({"": whole}, device, seconds * 0.8, warm=True)[""]
    latency = batch if count == 1 else time_calls({"": single}, device, seconds * 0.2)[""]
    rates = (count / batch.quartiles[1], count / batch.quartiles[0])
    return Speed(count / batch.median, rates, count, latency.median * 1000, memory / 1e6)
