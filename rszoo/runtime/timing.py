"""Timing calls, alone or against each other."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping

import torch


@dataclasses.dataclass(frozen=True)
class Timing:
    """Seconds for one call."""

    median: float
    quartiles: tuple[float, float]
    runs: int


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


def warm_up(call: Callable[[], object], device: torch.device, seconds: float) -> None:
    """The first call compiles and allocates, and on a GPU the second records a graph.

    A short call is repeated for `seconds`, to settle caches and clocks.
    """
    deadline = time.perf_counter() + seconds
    for _ in range(1 if device.type == "cpu" else 3):
        _time_once(call, device)
    while time.perf_counter() < deadline:
        _time_once(call, device)


def time_calls(
    calls: Mapping[str, Callable[[], object]],
    device: torch.device,
    seconds: float = 1.0,
    min_runs: int = 3,
    *,
    warm: bool = False,
) -> dict[str, Timing]:
    """Time rivals for about `seconds` in all, after a warm-up unless they are `warm` already.

    They take turns, so that a change in the machine's load or clock falls on all of them alike.
    """
    for call in () if warm else calls.values():
        warm_up(call, device, seconds / 10 / len(calls))
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < max(min_runs, 2) or time.perf_counter() < deadline:
        rounds.append([_time_once(call, device) for call in calls.values()])
    timings = {}
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        low, median, high = statistics.quantiles(times, n=4, method="inclusive")
        timings[name] = Timing(median, (low, high), len(times))
    return timings
