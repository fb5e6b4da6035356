"""Timing rszoo beside its rivals, and the least time that the hardware allows."""

import dataclasses
import functools
import time
import types
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config

from rszoo.runtime.timing import time_calls

Call = Callable[[], Any]
Row = dict[str, Any]
Measure = Callable[[], Row]
Work = Callable[[], Measure]  # prepares one row of a record, perhaps while the device is busy with others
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
        if self.on_gpu:
            torch.cuda.set_device(self.device.index or 0)


def alone(measure: Measure) -> Work:
    """For a row with nothing to prepare, or that needs most of the device's memory."""
    return lambda: measure


def at_once(check: Measure) -> Work:
    """For a row that times nothing."""
    return lambda: check().copy


def compiled(function: Callable, frozen: bool = False, mode: str | None = None) -> Callable:
    """With `frozen`, the compiler may fold batch norms and pack weights too."""

    def forward(*arguments: Any) -> Any:
        return function(*arguments)

    # The compiler gives up on a function's code after eight versions, so each rival has a copy of it.
    own = types.FunctionType(forward.__code__.replace(), globals(), closure=forward.__closure__)
    call, done = torch.compile(own, dynamic=False, mode=mode), False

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
        self.calls[name] = call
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

    def run(self, floor: float, best: bool = False) -> Row:
        """Names that start with ``rszoo`` are ours. The first of them counts, or with `best` the fastest."""
        rivals = [name for name in self.calls if not name.startswith("rszoo")]
        limit = max(0.2, HOPELESS * min(self.trials[name] for name in rivals))
        dropped = [name for name in rivals if self.trials[name] > limit and not self.setup.on_gpu]
        calls = {name: call for name, call in self.calls.items() if name not in dropped}
        if self.repeats > 1:
            calls = {name: recorded(call, self.repeats)[0] for name, call in calls.items()}
        timings = time_calls(calls, self.setup.device, self.setup.seconds, 2, warm=not self.setup.on_gpu)
        scale = 1000 / self.repeats
        ms = {
            name: (timings[name].median if name in calls else self.trials[name]) * scale
            for name in self.calls
        }
        forms = [name for name in ms if name not in rivals]
        ours, rival = (min(names, key=ms.__getitem__) for names in (forms if best else forms[:1], rivals))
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
