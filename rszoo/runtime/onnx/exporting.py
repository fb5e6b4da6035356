"""`export`: a model as one ONNX file that needs nothing else."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rszoo import __version__
from rszoo.errors import RszooError
from rszoo.models.factory import create_model
from rszoo.outputs.files import write_bytes
from rszoo.outputs.targets import WRITER, FileType, output_file, starts_with
from rszoo.runtime.agreement import TOLERANCES, relative_error, run_original, synthetic_images
from rszoo.runtime.onnx.graph import INPUT, OUTPUT, require, to_onnx
from rszoo.runtime.onnx.int8_images import Int8Images, Int8Report
from rszoo.runtime.onnx.quantizing import to_int8
from rszoo.runtime.optimized import with_size
from rszoo.runtime.rewriting import frozen_copy, sharing_copy, simplify
from rszoo.runtime.runtimes import onnx_session
from rszoo.weights.description import Description, Preprocessing, describe

IMAGES = "images"
MAX_IMAGE_SIZE = 2048
_ONNX = FileType((".onnx",), starts_with(b"\x12\x05" + WRITER.encode(), 16))  # field 2 is the producer's name


@dataclasses.dataclass(frozen=True)
class Export:
    path: Path
    megabytes: float
    input_dtype: str
    bands: int
    image_size: int  # that the file resizes to
    outputs: tuple[str, ...]
    error: float  # of the float32 graph against PyTorch, as a share of the outputs' spread
    int8: Int8Report | None


def _add_preprocessing(graph: Any, preprocessing: Preprocessing) -> None:
    """Put resizing and `Preprocessing.normalize` before the graph's input."""
    onnx = require("onnx")
    mean, std = (
        np.array(v, np.float32).reshape(1, -1, 1, 1) for v in (preprocessing.mean, preprocessing.std)
    )
    constants = {
        "side": np.array([preprocessing.size] * 2, np.int64),
        "mean": mean * np.float32(preprocessing.value_max),
        "std": std * np.float32(preprocessing.value_max),
    }
    graph.initializer.extend(onnx.numpy_helper.from_array(v, f"pre_{k}") for k, v in constants.items())
    node = onnx.helper.make_node
    steps = [
        node("Cast", [IMAGES], ["pre_float"], to=onnx.TensorProto.FLOAT),
        node("Shape", [IMAGES], ["pre_leading"], end=2),
        node("Concat", ["pre_leading", "pre_side"], ["pre_shape"], axis=0),
        node(
            "Resize",
            ["pre_float", "", "", "pre_shape"],
            ["pre_resized"],
            mode="linear",
            antialias=1,
            exclude_outside=1,  # as PyTorch and Pillow weigh the border
        ),
        node("Sub", ["pre_resized", "pre_mean"], ["pre_centred"]),
        node("Div", ["pre_centred", "pre_std"], [INPUT]),
    ]
    for step in reversed(steps):
        graph.node.insert(0, step)
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(preprocessing.dtype))
    shape = ["batch", preprocessing.bands, "height", "width"]
    graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info(IMAGES, kind, shape))


def _complete(graph: bytes, description: Description, shape: torch.Size, outputs: tuple[str, ...]) -> bytes:
    """The network's graph with preprocessing, named outputs and metadata. `shape` is one image's output."""
    onnx = require("onnx")
    model = onnx.load_from_string(graph)
    _add_preprocessing(model.graph, description.preprocessing)
    model.graph.node.append(
        onnx.helper.make_node(
            description.task.onnx_activation if OUTPUT in outputs else "Identity", [OUTPUT], outputs[-1:]
        )
    )
    del model.graph.output[:]
    for name in outputs:
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
        )
    metadata: dict[str, Any] = {"preprocessing": dataclasses.asdict(description.preprocessing)}
    if description.class_names:
        metadata["class_names"] = description.class_names
    onnx.helper.set_model_props(model, {k: json.dumps(v, ensure_ascii=False) for k, v in metadata.items()})
    model.producer_name, model.producer_version = WRITER, __version__
    return model.SerializeToString()


def _stored_images(preprocessing: Preprocessing, count: int, height: int, width: int) -> np.ndarray:
    images = synthetic_images(count, preprocessing.bands, height, width).numpy()
    mean, std = (np.reshape(v, (-1, 1, 1)) for v in (preprocessing.mean, preprocessing.std))
    values = (images * std + mean) * preprocessing.value_max
    return values.clip(*preprocessing.value_range).astype(preprocessing.dtype)


def _prepared(stored: np.ndarray, preprocessing: Preprocessing) -> Tensor:
    images = torch.from_numpy(stored.astype(np.float32))
    return preprocessing.normalize(F.interpolate(images, preprocessing.size, mode="bilinear", antialias=True))


def _first_outputs(file: bytes, batches: list[np.ndarray]) -> list[Tensor]:
    try:
        session = onnx_session(file)
        return [torch.from_numpy(session.run(None, {IMAGES: batch})[0]) for batch in batches]
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise RszooError(f"The exported graph does not run: {' '.join(str(error).split())[:400]}") from error


def export(
    model: nn.Module | str | Path,
    out: str | Path,
    *,
    network: Any = None,
    image_size: int | None = None,
    int8: str | Path | None = None,
    overwrite: bool = False,
) -> Export:
    """Write `model` as one ONNX file, once ONNX Runtime gives PyTorch's results with it.

    The file takes any number of images, (batch, bands, height, width), in their stored type and values and
    at any size. It returns ``logits`` and ``probabilities``, or ``features`` if the model has no classifier.

    Args:
        model: A module, which is left as it was, or what `create_model` takes, whose weights are loaded.
        network: For a folder of your own network, that network.
        image_size: The side that the file resizes images to; by default the model's own.
        int8: A data set. Quantise to int8, calibrated on some of its images and assessed on the others.
        overwrite: Replace a file that rszoo did not write.

    Raises:
        RszooError: The model has no ONNX form, or that form disagrees with it. `out` is then untouched.
    """
    path = output_file(out, _ONNX, overwrite=overwrite)
    if image_size is not None and not 1 <= image_size <= MAX_IMAGE_SIZE:
        raise RszooError(f"The image size must be from 1 to {MAX_IMAGE_SIZE}, not {image_size}.")
    require("onnxruntime")
    if isinstance(model, str | Path):
        model = create_model(model, pretrained=True, network=network).eval()
    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        original = frozen_copy(model, torch.device("cpu"))
        description = describe(model) if image_size is None else with_size(describe(model), image_size)
        preprocessing, size = description.preprocessing, description.preprocessing.size
        # Neither batch is the size that is traced, and the second is shrunk one way and stretched the other.
        stored = [
            _stored_images(preprocessing, *shape)
            for shape in ((3, size, size), (1, 2 * size + 1, -(-size * 3 // 4)))
        ]
        inputs = [_prepared(batch, preprocessing) for batch in stored]
        expected = [run_original(original, batch) for batch in inputs]
        shape = expected[0].shape[1:]
        has_classes = len(shape) == 1 and getattr(model, "num_classes", None) != 0
        outputs = (OUTPUT, "probabilities") if has_classes else ("features",)
        images = None if int8 is None else Int8Images(int8, description, expected[0])

        simple = sharing_copy(original)
        simplify(simple, inputs[0])
        file = _complete(to_onnx(simple, inputs[0]), description, shape, outputs)
        error = max(map(relative_error, _first_outputs(file, stored), expected))
        if error > TOLERANCES["float32"]:
            raise RszooError(
                f"The exported graph differs from PyTorch by {error:.2%}, so it was not written."
            )
        report = None
        if images is not None:
            graph = to_int8(simple, inputs[0], images)
            session = onnx_session(graph)
            report = images.assess(
                original, lambda x: torch.from_numpy(session.run(None, {INPUT: x.numpy()})[0])
            )
            file = _complete(graph, description, shape, outputs)
            _first_outputs(file, stored)
    write_bytes(path, file)
    return Export(
        path, len(file) / 1e6, preprocessing.dtype, preprocessing.bands, size, outputs, error, report
    )
