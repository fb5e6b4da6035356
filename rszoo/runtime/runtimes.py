"""What runs a network: PyTorch on any device, and on a CPU also OpenVINO or ONNX Runtime.

A runtime maps a float32 batch on its device, with at least one image, to one float32 tensor.
"""

import ctypes
import platform
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.hardware import autocast
from rszoo.runtime.cuda_graphs import GraphedCall
from rszoo.runtime.onnx.graph import require


def cpu_piece(height: int, width: int) -> int:
    """How many images a CPU should take at a time.

    With more, the maps leave the cache, and the allocator maps fresh pages for each. With fewer, the weights
    are read too often.
    """
    return max(1, max(4, 2 * torch.get_num_threads()) * 224**2 // (height * width))


class Runtime(nn.Module):
    name: str
    precision: str


class PlainRuntime(Runtime):
    """A network as it is."""

    name = "torch"

    def __init__(self, network: nn.Module, precision: str = "float32") -> None:
        super().__init__()
        self.network, self.precision = network, precision

    def forward(self, images: Tensor) -> Tensor:
        with autocast(images.device, self.precision):
            return self.network(images).float().contiguous()


class ContiguousRuntime(PlainRuntime):
    """For a network that may call `view` on its maps, which fails if its input is channels-last."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.contiguous())


class TorchRuntime(PlainRuntime):
    """A network in channels-last layout: in pieces on a CPU, and as CUDA graphs on a GPU."""

    def __init__(self, network: nn.Module, precision: str, device: torch.device) -> None:
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)
        super().__init__(network, precision)
        self._graphs = GraphedCall(self._run, device) if device.type == "cuda" else None

    @property
    def outside_bytes(self) -> int:
        return self._graphs.pool_bytes if self._graphs else 0

    def _run(self, images: Tensor) -> Tensor:
        return super().forward(images.contiguous(memory_format=torch.channels_last))

    def _piece(self, images: Tensor) -> Tensor:
        return (self._graphs or self._run)(images)

    def forward(self, images: Tensor) -> Tensor:
        if not images.is_cpu:
            return self._piece(images)
        pieces = images.tensor_split(-(-len(images) // cpu_piece(*images.shape[2:])))
        return torch.cat([self._piece(piece) for piece in pieces])


def _resident_bytes() -> int:
    """The process's private memory, after the allocator has given back what is free."""
    import psutil  # only here: PyTorch's runtime runs with nothing but torch and timm

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


class GraphRuntime(Runtime):
    """An ONNX graph, set up for batches like `example` and right for any number of such images."""

    def __init__(self, graph: bytes, precision: str, example: Tensor) -> None:
        super().__init__()
        self.precision = precision
        library, before = require(self.name), _resident_bytes()
        self._load(library, graph, example.shape)
        self(example)
        # PyTorch's profiler cannot see this memory. The runtimes keep their buffers, so it is their peak.
        self.outside_bytes = max(0, _resident_bytes() - before)

    def _load(self, library: Any, graph: bytes, shape: torch.Size) -> None:
        raise NotImplementedError

    def _infer(self, images: np.ndarray) -> list[np.ndarray]:
        """The outputs for consecutive pieces of `images`."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return torch.from_numpy(np.concatenate(self._infer(images.contiguous().numpy()))).float()


def _in_pieces(run: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> list[np.ndarray]:
    step = cpu_piece(*images.shape[2:])
    return [run(images[start : start + step]) for start in range(0, len(images), step)]


def onnx_session(graph: bytes) -> Any:
    onnxruntime = require("onnxruntime")
    onnxruntime.disable_telemetry_events()  # Windows builds ignore the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4  # errors are raised
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads slow PyTorch
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxRuntime(GraphRuntime):
    name = "onnxruntime"

    def _load(self, library: Any, graph: bytes, shape: torch.Size) -> None:
        if self.precision not in ("float32", "int8"):
            raise RszooError(f"ONNX Runtime does not compute in {self.precision} on a CPU.")
        self._session = onnx_session(graph)

    def _infer(self, images: np.ndarray) -> list[np.ndarray]:
        name = self._session.get_inputs()[0].name
        return _in_pieces(lambda piece: self._session.run(None, {name: piece})[0], images)


class OpenVinoRuntime(GraphRuntime):
    """Pieces of a fixed size run side by side, each on its own threads, which spares them from waiting for
    each other at every layer. What is left of a batch runs on all the threads together."""

    name = "openvino"

    def _load(self, library: Any, graph: bytes, shape: torch.Size) -> None:
        core, threads = library.Core(), torch.get_num_threads()
        # Named even for float32: by default OpenVINO takes the lowest precision that the CPU has.
        floats = {"bfloat16": library.Type.bf16, "float16": library.Type.f16}
        hint = floats.get(self.precision, library.Type.f32)
        # Pinned threads would put every process on a machine on the same cores.
        settings = {"INFERENCE_PRECISION_HINT": hint, "ENABLE_CPU_PINNING": False}
        settings["INFERENCE_NUM_THREADS"] = threads
        streams = max(n for n in range(1, threads + 1) if shape[0] % n == 0)
        self._round, self._piece, self._lock = shape[0], shape[0] // streams, threading.Lock()

        model = core.read_model(graph)
        self._rest = core.compile_model(model, "CPU", settings).create_infer_request()
        model.reshape([self._piece, *shape[1:]])
        fixed = core.compile_model(model, "CPU", {**settings, "NUM_STREAMS": str(streams)})
        if fixed.get_property("INFERENCE_PRECISION_HINT") != hint:
            raise RszooError(f"OpenVINO does not compute in {self.precision} on this CPU.")
        self._requests = [fixed.create_infer_request() for _ in range(streams)]

    def _infer(self, images: np.ndarray) -> list[np.ndarray]:
        whole = len(images) // self._round * self._round
        pieces = [images[start : start + self._piece] for start in range(0, whole, self._piece)]
        outputs, streams = [], len(self._requests)
        with self._lock:
            try:
                for index in range(len(pieces) + streams):
                    request = self._requests[index % streams]
                    if index >= streams:
                        request.wait()
                        outputs.append(request.get_output_tensor().data.copy())
                    if index < len(pieces):
                        request.start_async(pieces[index])
            except KeyboardInterrupt:
                for request in self._requests:  # a running request would refuse the next call
                    request.wait()
                raise
            return outputs + _in_pieces(lambda piece: self._rest.infer(piece)[0], images[whole:])


GRAPH_RUNTIMES: dict[str, type[GraphRuntime]] = {e.name: e for e in (OpenVinoRuntime, OnnxRuntime)}
