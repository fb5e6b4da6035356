"""From a network to an ONNX graph, and the optional packages that work on one."""

import importlib
import io
import itertools
import sys
import warnings
from types import ModuleType

import torch
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.runtime.onnx.traceable import Traceable

OPSET = 18  # the first in which Resize can antialias
INPUT, OUTPUT = "normalized", "logits"
_MAX_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the nodes


def require(package: str) -> ModuleType:
    """Import a package of the ``onnx`` or ``openvino`` extra, with its telemetry off.

    OpenVINO reports its own import, unless its telemetry package is missing: then it takes a stub for good.
    ONNX Runtime obeys a variable that ``import rszoo`` sets.
    """
    hidden = "openvino_telemetry" not in sys.modules
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(package)
    except ImportError as error:
        wanted = f"{'openvino ' * (package == 'openvino')}onnx onnxruntime"
        raise RszooError(f"This needs {package} ({error}). Run: pip install {wanted}") from error
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]


def to_onnx(network: nn.Module, example: Tensor) -> bytes:
    """`network` as a graph from `INPUT` to `OUTPUT`, for any number of images of the size of `example`."""
    require("onnx")
    weights = sum(tensor.nbytes for tensor in itertools.chain(network.parameters(), network.buffers()))
    if weights > _MAX_BYTES:
        raise RszooError(f"The model has {weights / 1e9:.1f} GB of weights, and one ONNX file holds 2 GB.")
    file = io.BytesIO()
    try:
        # Tracing takes a second or two, and torch.export ten times as long. What a trace may get wrong,
        # such as a batch size taken for a constant, is caught by the callers' checks.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Traceable(network),
                (example[[0, -1]].contiguous(),),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
            )
    except RuntimeError as error:
        raise RszooError(f"The model has no ONNX form: {str(error).splitlines()[0][:300]}") from error
    return file.getvalue()
