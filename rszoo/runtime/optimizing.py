"""`optimize`: the same function as a model, tuned for its device."""

import contextlib
import functools
import importlib.util
from pathlib import Path

import torch
from torch import Tensor, nn

from rszoo.errors import RszooError, unknown
from rszoo.hardware import PRECISIONS, pick_device, pick_precision
from rszoo.progress import note
from rszoo.runtime.agreement import Reference, synthetic_images
from rszoo.runtime.compiling import (
    CompiledRuntime,
    has_kernels,
    leave_ops_to_the_compiler,
    use_dense_kernels,
)
from rszoo.runtime.onnx.graph import require, to_onnx
from rszoo.runtime.optimized import Optimized, check_batch, with_size
from rszoo.runtime.racing import fastest
from rszoo.runtime.rewriting import (
    frozen_copy,
    sharing_copy,
    simplify,
    store_parameters_as,
    store_weights_as,
)
from rszoo.runtime.runtimes import (
    GRAPH_RUNTIMES,
    ContiguousRuntime,
    PlainRuntime,
    Runtime,
    TorchRuntime,
    cpu_piece,
)
from rszoo.runtime.winograd import use_winograd
from rszoo.weights.description import Description, describe

RUNTIMES = ("auto", "torch", "inductor", *GRAPH_RUNTIMES)
DEFAULT_BATCH = 32
_WITHOUT_KERNELS = "inductor without rszoo's kernels"  # what torch.compile alone would make
# PyTorch allocates each of Winograd's temporaries afresh, which on larger maps costs more than is saved.
_LARGEST_FOR_TORCH = 64 * 56 * 56


class _Builder:
    """Makes runtimes for one network, and hands out only those that agree with it."""

    def __init__(self, network: nn.Module, example: Tensor, batch_size: int, tolerance: float | None) -> None:
        self.network, self.device, self.reference = (
            network,
            example.device,
            Reference(network, example, tolerance),
        )
        # A power of two, so that the usual batches divide into pieces of this size.
        piece = min(batch_size, cpu_piece(*example.shape[2:]))
        self.batch = self.reference.batch(1 << piece.bit_length() - 1 if example.is_cpu else batch_size)
        self.notes: list[str] = []

    def tell(self, message: str) -> None:
        self.notes.append(message)
        note(message)

    @functools.cached_property
    def simplified(self) -> nn.Module:
        network = sharing_copy(self.network)
        simplify(network, self.batch)
        self.reference.check(network, "float32", 1)  # here, because 16-bit rounding could hide a small fault
        return network

    def _build(self, runtime: str, precision: str) -> Runtime:
        network = sharing_copy(self.simplified)
        winograd = precision == "float32" and self.device.type == "cpu"
        if runtime in GRAPH_RUNTIMES:
            if winograd and runtime == "openvino":  # ONNX Runtime loses more by leaving its blocked layout
                use_winograd(network, self.batch)
            return GRAPH_RUNTIMES[runtime](to_onnx(network, self.batch), precision, self.batch)
        if precision != "float32":
            store_weights_as(PRECISIONS[precision], network, self.batch)
        if runtime != "torch":
            return self._compiled(network, precision, with_kernels=runtime != _WITHOUT_KERNELS)
        if winograd:
            use_winograd(network, self.batch, _LARGEST_FOR_TORCH)
        return TorchRuntime(network, precision, self.device)

    def _compiled(self, network: nn.Module, precision: str, with_kernels: bool) -> Runtime:
        if precision != "float32":
            with contextlib.suppress(RszooError, RuntimeError):  # then those parameters stay in float32
                store_parameters_as(PRECISIONS[precision], cast := sharing_copy(network))
                self.reference.check(PlainRuntime(cast, precision), precision, 1)
                network = cast
        if with_kernels:
            use_dense_kernels(network, self.batch, precision)
        else:
            leave_ops_to_the_compiler(network)
        return CompiledRuntime(network, precision, self.batch)

    def checked(self, runtime: str, precisions: list[str]) -> Runtime | RszooError:
        """A runtime in the first of `precisions` that agrees, or the reason why the last does not."""
        for precision in precisions:
            try:
                built = self._build(runtime, precision)
                self.reference.check(built, precision, len(self.batch))
                return built
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # the runtimes' errors have no common base
                cause = " ".join(str(error).split())[:400]
                failure = RszooError(f"The model cannot run in {precision} on {runtime}: {cause}")
                failure.__cause__ = error
        return failure

    def as_it_is(self, precision: str) -> Runtime:
        """For a network that cannot be tuned, such as one that views its maps or mixes a batch's images."""
        built = ContiguousRuntime(self.network, precision)
        if precision != "float32":
            try:
                self.reference.check(built, precision, 1)
            except (RszooError, RuntimeError) as error:
                raise RszooError(f"The model cannot run in {precision}: {error}") from error
        return built


def _precisions(device: torch.device, name: str) -> list[str]:
    """Those to try, in order. float16 is as fast as bfloat16 on a GPU, with less range but less rounding."""
    first = pick_precision(device, name)
    later = ["float16", "float32"] if device.type == "cuda" else ["float32"]
    return list(dict.fromkeys([first, *later])) if name == "auto" else [first]


def _installed_runtime() -> str | None:
    """OpenVINO is as fast as ONNX Runtime in float32 and has bfloat16, so one trial is enough."""
    installed = [name for name in GRAPH_RUNTIMES if importlib.util.find_spec(name)]
    return installed[0] if installed and importlib.util.find_spec("onnx") else None


def _rivals(builder: _Builder) -> list[str]:
    """What races PyTorch. On a GPU that includes torch.compile alone, so the winner is no slower than it."""
    if builder.device.type == "cuda" and importlib.util.find_spec("triton"):
        return ["inductor", _WITHOUT_KERNELS] if has_kernels(builder.simplified) else ["inductor"]
    return [name] if builder.device.type == "cpu" and (name := _installed_runtime()) else []


def _tune(builder: _Builder, precisions: list[str], runtime: str) -> tuple[Runtime, Runtime]:
    """The runtime for the example's image size, and PyTorch's, which takes any size."""
    tuned = builder.checked("torch", precisions)
    general = builder.as_it_is(precisions[-1]) if isinstance(tuned, RszooError) else tuned
    if general is not tuned:
        builder.tell(f"Tuning left out. {tuned}")
    if runtime not in ("auto", "torch"):
        if isinstance(built := builder.checked(runtime, precisions), RszooError):
            raise built
        return built, general
    if runtime == "torch" or general is not tuned or not (rivals := _rivals(builder)):
        return general, general

    def entrant(name: str) -> Runtime | None:
        # Compiling takes too long to try it in several precisions.
        built = builder.checked(name, precisions if name in GRAPH_RUNTIMES else [general.precision])
        if isinstance(built, RszooError):
            builder.tell(f"A runtime was left out. {built}")
            return None
        return built

    entrants = {"torch": lambda: general} | {name: functools.partial(entrant, name) for name in rivals}
    return fastest(entrants, builder.network, builder.batch, general.precision)[1], general


def _int8(builder: _Builder, description: Description, runtime: str, data: str | Path) -> Optimized:
    from rszoo.runtime.onnx.int8_images import Int8Images
    from rszoo.runtime.onnx.quantizing import to_int8

    height, width = builder.batch.shape[2:]
    if height != width:
        raise RszooError(f"Int8 is calibrated on square images, and the example is {height} × {width}.")
    description = with_size(description, height)
    images = Int8Images(data, description, builder.reference.expected)
    built = GRAPH_RUNTIMES[runtime](to_int8(builder.simplified, builder.batch, images), "int8", builder.batch)
    return Optimized(built, builder.batch, description, report=images.assess(builder.network, built))


def optimize(
    model: nn.Module,
    example: Tensor | None = None,
    *,
    device: str | torch.device | None = None,
    precision: str = "auto",
    runtime: str = "auto",
    data: str | Path | None = None,
    tolerance: float | None = None,
) -> Optimized:
    """A faster module that computes what `model` does in eval mode. `model` is left as it was.

    Args:
        model: Any module from a batch of images to one tensor.
        example: A normalised batch like those to come. The result is tuned for its image size and batch
            size, and checked on its first images. By default, 32 images of the model's own size.
        device: By default the GPU if there is one; the CPU for int8 or a named ONNX runtime.
        precision: ``auto`` is the lowest floating-point precision that the device has and that agrees with
            the model. Or ``float32``, ``bfloat16``, ``float16``, or ``int8``, which needs `data`.
        runtime: ``auto`` is the winner of a race, for which a GPU compiles the model. Or ``torch``, which
            starts at once, ``inductor`` for `torch.compile`, ``openvino`` or ``onnxruntime``.
        data: For int8, the data set to calibrate on and to measure the loss of accuracy on.
        tolerance: The error that a 16-bit precision may have, as a share of the outputs' spread.

    Raises:
        RszooError: If a named precision or runtime cannot run the model, or disagrees with it.
    """
    if runtime not in RUNTIMES:
        raise unknown("runtime", runtime, RUNTIMES)
    if precision not in ("auto", *PRECISIONS, "int8"):
        raise unknown("precision", precision, ("auto", *PRECISIONS, "int8"))
    if (precision == "int8") != (data is not None):
        raise RszooError("precision='int8' and data, the images to calibrate it on, must be given together.")
    if precision == "int8":
        if runtime not in ("auto", *GRAPH_RUNTIMES):
            raise RszooError(f"Int8 runs on openvino or onnxruntime, not on {runtime}.")
        runtime = (_installed_runtime() or "onnxruntime") if runtime == "auto" else runtime
    device = pick_device("cpu" if device is None and runtime in GRAPH_RUNTIMES else device)
    if runtime in GRAPH_RUNTIMES:
        if device.type != "cpu":
            raise RszooError(f"Runtime {runtime} is for a CPU, not for {device}.")
        require(runtime)
    if example is not None:
        check_batch(example)
        if not len(example):
            raise RszooError("The example has no images.")

    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        network = frozen_copy(model, device)
        description, batch_size = describe(model), DEFAULT_BATCH if example is None else len(example)
        if example is None:
            wanted = description.preprocessing
            example = synthetic_images(2, wanted.bands, wanted.size, wanted.size)
        builder = _Builder(network, example[:2].detach().to(device, torch.float32), batch_size, tolerance)
        if data is not None:
            return _int8(builder, description, runtime, data)
        built, general = _tune(builder, _precisions(device, precision), runtime)
        return Optimized(built, builder.batch, description, general, notes=builder.notes)
