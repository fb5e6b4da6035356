"""Speed and memory, measured. This module imports nothing but torch."""

import dataclasses
import itertools
import os
import statistics
import time
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn


@dataclasses.dataclass(frozen=True)
class Timing:
    """Seconds for one call."""

    median: float
    quartiles: tuple[float, float]
    runs: int


@dataclasses.dataclass(frozen=True)
class Speed:
    samples_per_s: float
    quartiles: tuple[float, float]  # of samples_per_s
    batch_size: int
    latency_ms: float  # for one image alone
    peak_memory_mb: float


def _time_once(call: Callable[[], object], device: torch.device) -> float:
    if device.type == "cuda":
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        stream = torch.cuda.current_stream(device)
        stream.synchronize()
        start.record(stream)
        call()
        end.record(stream)
        end.synchronize()
        return start.elapsed_time(end) / 1000
    began = time.perf_counter()
    call()
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter() - began


def time_calls(
    calls: Mapping[str, Callable[[], object]], device: torch.device, seconds: float = 1.0, min_runs: int = 3
) -> dict[str, Timing]:
    """Time rivals for about `seconds` in all, after a warm-up.

    They take turns, so that a change in the machine's load or clock falls on all of them alike.
    """
    for call in calls.values():
        # The first call compiles and allocates; a short one needs more to settle caches and clocks.
        warm = time.perf_counter() + seconds / 10 / len(calls)
        _time_once(call, device)
        while time.perf_counter() < warm:
            _time_once(call, device)
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < max(min_runs, 2) or time.perf_counter() < deadline:
        rounds.append([_time_once(call, device) for call in calls.values()])
    timings = {}
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        low, median, high = statistics.quantiles(times, n=4, method="inclusive")
        timings[name] = Timing(median, (low, high), len(times))
    return timings


def time_call(
    call: Callable[[], object], device: torch.device, seconds: float = 1.0, min_runs: int = 3
) -> Timing:
    return time_calls({"": call}, device, seconds, min_runs)[""]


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


@torch.inference_mode()
def measure_speed(module: nn.Module, example: Tensor, seconds: float = 2.0) -> Speed:
    """Time `module` on the batch `example`, which lies on its device, and on the first image alone.

    The peak memory is that of the weights, the input and one batch's working memory.
    """
    device, count, single = example.device, len(example), example[:1]
    batch = time_call(lambda: module(example), device, seconds * 0.8)
    memory = _working_bytes(lambda: module(example), device) + _held_bytes(module) + example.nbytes
    latency = batch if count == 1 else time_call(lambda: module(single), device, seconds * 0.2)
    rates = (count / batch.quartiles[1], count / batch.quartiles[0])
    return Speed(count / batch.median, rates, count, latency.median * 1000, memory / 1e6)
