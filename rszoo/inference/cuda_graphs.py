"""Replaying a forward pass as one CUDA graph, which spares the launch of each kernel from Python."""

import dataclasses
import gc
import threading
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from rszoo.progress import note

MAX_GRAPHS = 8  # each holds a copy of its input; further shapes run without a graph


@dataclasses.dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    images: Tensor
    output: Tensor


class GraphedCall:
    """`function` on tensors of `device`, recorded for each shape the second time that it comes.

    The graphs share one memory pool, so a replay may overwrite another graph's output. That is safe because
    replays never overlap, and each output is copied before the next one starts.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self.pool_bytes = 0
        self._function, self._device = function, device
        self._seen: set[torch.Size] = set()
        self._recordings: dict[torch.Size, _Recording] = {}
        self._recordable = True
        self._lock = threading.Lock()
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)
        self._replayed = torch.cuda.Event()

    def __call__(self, images: Tensor) -> Tensor:
        shape = images.shape
        with self._lock, torch.cuda.device(self._device):
            if torch.cuda.is_current_stream_capturing():  # the caller is recording a graph of their own
                return self._function(images)
            wanted = shape in self._seen and shape not in self._recordings
            if wanted and self._recordable and len(self._recordings) < MAX_GRAPHS:
                self._try_recording(images)
            if shape in self._recordings:
                return self._replay(self._recordings[shape], images)
            output = self._function(images)
            self._seen.add(shape)
            return output

    def _replay(self, recording: _Recording, images: Tensor) -> Tensor:
        stream = torch.cuda.current_stream()
        stream.wait_event(self._replayed)  # the last replay may have been on another stream
        recording.images.copy_(images)
        recording.graph.replay()
        output = recording.output.clone()
        self._replayed.record(stream)
        return output

    def _try_recording(self, images: Tensor) -> None:
        gc.collect()  # an old graph that was freed in the middle of a capture would spoil it
        torch.cuda.synchronize()
        try:
            # If a capture fails, torch leaves its stream current. This outer block puts the caller's back.
            with torch.cuda.stream(self._stream):
                self._recordings[images.shape] = self._record(images)
        except RuntimeError as error:
            self._recordable = False
            note(f"Running without CUDA graphs: {str(error).splitlines()[0]}")
        torch.cuda.synchronize()

    def _record(self, images: Tensor) -> _Recording:
        held = images.clone()
        self._function(held)  # libraries set up their workspaces for each stream
        expected = self._without_waiting(held.copy_(images))
        graph = torch.cuda.CUDAGraph()
        # torch.compile frees cuBLAS's workspaces at will. Clearing them before and after the capture, as it
        # does itself, puts this graph's workspace in the graph's own pool.
        torch._C._cuda_clearCublasWorkspaces()
        # Other threads, such as a data loader's, may use the device meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            before = torch.cuda.memory_reserved()
            output = self._function(held)
            grown = torch.cuda.memory_reserved() - before
        torch._C._cuda_clearCublasWorkspaces()
        recording = _Recording(graph, held, output)
        # Some kernels sum in a varying order, which 16-bit rounding magnifies.
        expected, replayed = expected.nan_to_num(0, 0, 0), self._replay(recording, images).nan_to_num(0, 0, 0)
        if not (replayed - expected).norm() <= 0.02 * expected.norm():
            raise RuntimeError("a replay disagrees with the model.")
        self.pool_bytes += grown + held.nbytes
        return recording

    def _without_waiting(self, images: Tensor) -> Tensor:
        """Raise if the function waits for the device, as an eigendecomposition does.

        No graph can hold that, and it is found here because a failed capture is hard to recover from.
        """
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
            try:
                return self._function(images)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
