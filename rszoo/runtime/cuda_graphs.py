"""Replaying a forward pass or a training step as one CUDA graph, which spares the launch of each kernel."""

import contextlib
import dataclasses
import gc
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from rszoo.progress import note

MAX_GRAPHS = 8  # each holds a copy of its input; further shapes run without a graph


@dataclasses.dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    arguments: list[Any]
    output: Tensor


class GraphedCall:
    """`function` on `device`, recorded the second time that tensors of one shape and equal constants come.

    The graphs share one memory pool, so a replay may overwrite another graph's output. That is safe because
    replays never overlap, and each output is copied before the next one starts.

    Args:
        state: Lists the tensors that `function` changes in place. Recording leaves them as they were.
    """

    def __init__(
        self,
        function: Callable[..., Tensor],
        device: torch.device,
        state: Callable[[], list[Tensor]] = list,
    ) -> None:
        self.pool_bytes = 0
        self._function, self._device, self._state = function, device, state
        self._seen: set[tuple] = set()
        self._recordings: dict[tuple, _Recording] = {}
        self._recordable = True
        self._lock = threading.Lock()
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)
        self._replayed = torch.cuda.Event()

    def __call__(self, *arguments: Any) -> Tensor:
        key = tuple((each.shape, each.dtype) if isinstance(each, Tensor) else each for each in arguments)
        with self._lock, torch.cuda.device(self._device):
            if torch.cuda.is_current_stream_capturing():  # the caller is recording a graph of their own
                return self._function(*arguments)
            wanted = key in self._seen and key not in self._recordings
            if wanted and self._recordable and len(self._recordings) < MAX_GRAPHS:
                self._try_recording(key, arguments)
            if key in self._recordings:
                return self._replay(self._recordings[key], arguments)
            output = self._function(*arguments)
            self._seen.add(key)
            return output

    def _replay(self, recording: _Recording, arguments: Sequence[Any]) -> Tensor:
        stream = torch.cuda.current_stream()
        stream.wait_event(self._replayed)  # the last replay may have been on another stream
        _copy(recording.arguments, arguments)
        recording.graph.replay()
        output = recording.output.clone()
        self._replayed.record(stream)
        return output

    def _try_recording(self, key: tuple, arguments: Sequence[Any]) -> None:
        gc.collect()  # an old graph that was freed in the middle of a capture would spoil it
        torch.cuda.synchronize()
        try:
            # If a capture fails, torch leaves its stream current. This outer block puts the caller's back.
            with torch.cuda.stream(self._stream):
                self._recordings[key] = self._record(arguments)
        except RuntimeError as error:
            self._recordable = False
            note(f"Running without CUDA graphs: {str(error).splitlines()[0]}")
        torch.cuda.synchronize()

    def _record(self, arguments: Sequence[Any]) -> _Recording:
        held, state = _cloned(arguments), self._state()
        with _undone(state):
            self._function(*held)  # libraries set up their workspaces for each stream
        with _undone(state) as changes, _without_waiting():
            expected = self._function(*_copy(held, arguments))
        graph = torch.cuda.CUDAGraph()
        # torch.compile frees cuBLAS's workspaces at will. Clearing them before and after the capture, as it
        # does itself, puts this graph's workspace in the graph's own pool. No public call does that.
        torch._C._cuda_clearCublasWorkspaces()
        # Other threads, such as a data loader's, may use the device meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            before = torch.cuda.memory_reserved()
            output = self._function(*held)
            grown = torch.cuda.memory_reserved() - before
        torch._C._cuda_clearCublasWorkspaces()
        recording = _Recording(graph, held, output)
        with _undone(state) as replayed_changes:
            replayed = self._replay(recording, arguments)
        # Some kernels sum in a varying order, which 16-bit rounding magnifies. Adam magnifies it again where
        # a gradient is only rounding error, as that of a bias before a batch norm is.
        alike = [_near(*pair, 0.1) for pair in zip(replayed_changes, changes, strict=True) if pair[1].any()]
        if not _near(replayed, expected, 0.02) or sum(alike) < 0.8 * len(alike):
            raise RuntimeError("a replay disagrees with the model.")
        self.pool_bytes += grown + sum(each.nbytes for each in held if isinstance(each, Tensor))
        return recording


def _cloned(values: Sequence[Any]) -> list[Any]:
    return [value.detach().clone() if isinstance(value, Tensor) else value for value in values]


def _copy(targets: list[Any], sources: Sequence[Any]) -> list[Any]:
    for target, source in zip(targets, sources, strict=True):
        if isinstance(target, Tensor):
            target.detach().copy_(source)
    return targets


def _near(got: Tensor, expected: Tensor, tolerance: float) -> bool:
    got, expected = got.nan_to_num(0, 0, 0), expected.nan_to_num(0, 0, 0)
    return bool((got - expected).norm() <= tolerance * expected.norm())


@contextlib.contextmanager
def _undone(state: list[Tensor]) -> Iterator[list[Tensor]]:
    """Put `state` and the random numbers back after the block. The list then holds what had been added."""
    saved, random, changes = _cloned(state), torch.cuda.get_rng_state(), []  # type: ignore[var-annotated]
    try:
        yield changes
        changes += [now.detach().float() - then.float() for now, then in zip(state, saved, strict=True)]
    finally:
        _copy(state, saved)
        if state:
            torch.cuda.set_rng_state(random)


@contextlib.contextmanager
def _without_waiting() -> Iterator[None]:
    """Raise if the block waits for the device, as an eigendecomposition does.

    No graph can hold that, and it is found here because a failed capture is hard to recover from.
    """
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(mode)
