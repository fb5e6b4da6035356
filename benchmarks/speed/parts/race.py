"""Timing rszoo beside its rivals, and the least time that the hardware allows."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch._inductor.config

from rszoo.runtime.timing import time_calls

Call = Callable[[], Any]
Row = dict[str, Any]
REPLAYS = 10  # calls in one CUDA graph, so that its launch is a small share of the time
HOPELESS = 1.5  # times the best rival's time: one that is this slow in a long call is timed only once


@dataclasses.dataclass(frozen=True)
class Setup:
    device: torch.device
    dtype: torch.dtype
    batches: list[int]
    size: int
    seconds: float
    compile: bool
    tiny: bool

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def enter(self) -> None:
        """Make the settings that every process must share, or the compiler's cache could miss."""
        if self.on_gpu:
            torch.cuda.set_device(self.device.index or 0)
            torch.backends.cudnn.benchmark = True  # both sides get cuDNN's best


@dataclasses.dataclass(frozen=True)
class Work:
    """One row of a record."""

    measure: Callable[[], Row]
    warm_ups: Sequence[Call] = ()  # these compile what `measure` needs, each in a process of its own


def compiled(function: Callable, frozen: bool = False, mode: str | None = None) -> Callable:
    """With `frozen`, the compiler may fold batch norms and pack weights too."""
    torch.compiler.reset()
    call, done = torch.compile(function, dynamic=False, mode=mode), False

    def run(*arguments: Any) -> Any:
        nonlocal done
        if done:
            return call(*arguments)
        done = True
        with torch._inductor.config.patch(freezing=frozen):
            return call(*arguments)

    return run


def recorded(call: Call, repeats: int = 1) -> tuple[Call, Any]:
    """A CUDA graph's replay, and the result that it fills."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            result = call()
    # A graph does not own its inputs. They live as long as `call` does.
    return lambda _kept=call: graph.replay(), result


class Race:
    """Calls of one piece of work. With `graphs`, all run as CUDA graphs, so Python's time counts for none."""

    def __init__(self, setup: Setup, graphs: bool) -> None:
        self.setup, self.repeats = setup, REPLAYS if graphs and setup.on_gpu else 1
        self.calls: dict[str, Call] = {}
        self.trials: dict[str, float] = {}

    def enter(self, name: str, call: Call) -> Any:
        """Warm `call` up, take a first time, and return its result."""
        start = time.perf_counter()
        result = call()
        self.trials[name] = time.perf_counter() - start
        self.calls[name] = recorded(call, self.repeats)[0] if self.repeats > 1 else call
        if self.setup.on_gpu:
            self.trials[name] = time_calls({name: self.calls[name]}, self.setup.device, 0)[name].median
        elif self.trials[name] < 1 or not name.startswith("eager"):  # a long eager call has nothing to warm
            start = time.perf_counter()
            call()
            self.trials[name] = time.perf_counter() - start
        return result

    def best_layout(self) -> str:
        """That of the fastest eager rival, which is the one to compile."""
        eager = [name for name in self.trials if name.startswith("eager ")]
        return min(eager, key=self.trials.__getitem__).removeprefix("eager ")

    def run(self, floor: float) -> Row:
        """Names that start with ``rszoo`` are ours, and the first of them counts."""
        rivals = [name for name in self.calls if not name.startswith("rszoo")]
        limit = max(0.2, HOPELESS * min(self.trials[name] for name in rivals))
        dropped = [name for name in rivals if self.trials[name] > limit]
        calls = {name: call for name, call in self.calls.items() if name not in dropped}
        timings = time_calls(calls, self.setup.device, self.setup.seconds, min_runs=2, warm=True)
        scale = 1000 / self.repeats
        ms = {
            name: (timings[name].median if name in calls else self.trials[name]) * scale
            for name in self.calls
        }
        ours, rival = next(name for name in ms if name not in rivals), min(rivals, key=ms.__getitem__)
        return {
            "ms": ms[ours],
            "rival": rival,
            "speedup": ms[rival] / ms[ours],
            "over_eager": min(ms[name] for name in rivals if name.startswith("eager")) / ms[ours],
            "over_floor": ms[ours] / (floor * 1000),
            "all_ms": ms,
            "quartiles_ms": {name: [q * scale for q in timing.quartiles] for name, timing in timings.items()},
            "runs": timings[ours].runs,
        }


def copy_seconds(setup: Setup, x: torch.Tensor) -> float:
    target, repeats = torch.empty_like(x), REPLAYS if setup.on_gpu else 1
    copy: Call = functools.partial(target.copy_, x)
    copy = recorded(copy, repeats)[0] if setup.on_gpu else copy
    return time_calls({"": copy}, setup.device, setup.seconds / 10)[""].median / repeats


@functools.cache
def _peak_macs(device: torch.device, dtype: torch.dtype, side: int) -> float:
    square = torch.randn(side, side, dtype=dtype, device=device)
    return side**3 / time_calls({"": lambda: square @ square}, device, 0.1)[""].quartiles[0]


def arithmetic_seconds(setup: Setup, macs: float, dtype: torch.dtype) -> float:
    """At the rate of a large matrix product."""
    return macs / _peak_macs(setup.device, dtype, 64 if setup.tiny else 8192 if setup.on_gpu else 1024)
