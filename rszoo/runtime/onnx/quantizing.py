"""From a network to an int8 ONNX graph."""

import copy
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.runtime.dataflow import Dataflow
from rszoo.runtime.onnx.graph import INPUT, require, to_onnx
from rszoo.runtime.onnx.int8_images import Int8Images

# Weights take 7 bits, as under ONNX Runtime's `reduce_range`: without VNNI, x86 sums products in 16 bits.
_LEVELS = 64
# Ops that can run on integers once this many of their first inputs are.
_FOLLOWERS = {"Relu": 1, "Clip": 1, "MaxPool": 1, "Add": 2}


def _mixes_channels(weight_shape: Any) -> bool:
    """Depthwise and one-channel layers stay float: they cost little, and suffer most."""
    return len(weight_shape) in (2, 4) and min(weight_shape[0], weight_shape[1]) > 1


def round_weights(network: nn.Module, example: Tensor, batches: Iterable[Tensor]) -> None:
    """Round weights in place to the values that int8 will hold, and move the mean error into the biases.

    Inputs are mostly positive, so rounding shifts each output. That is the larger part of int8's error
    (Nagel et al. 2019).
    """
    flow = Dataflow(network, example[:1])
    # A linear layer on pooled vectors is a classifier or a gate, and stays float.
    linears = [layer for layer, x in flow.private_inputs(nn.Linear).items() if x.ndim > 2]
    layers: list[Any] = [
        layer for layer in (*flow.private_inputs(nn.Conv2d), *linears) if _mixes_channels(layer.weight.shape)
    ]
    sums: dict[nn.Module, Any] = dict.fromkeys(layers, 0)
    counts = dict.fromkeys(layers, 0)

    def watch(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        x = inputs[0].flatten(0, -2) if isinstance(layer, nn.Linear) else inputs[0]
        sums[layer] += x.sum(0, keepdim=True)
        counts[layer] += len(x)

    handles = [layer.register_forward_pre_hook(watch) for layer in layers]
    for batch in batches:
        network(batch)
    for handle in handles:
        handle.remove()
    for layer in layers:
        mean = sums[layer] / counts[layer]
        before, rows = layer(mean), layer.weight.flatten(1)
        step = rows.abs().amax(1, keepdim=True).clamp(min=1e-30) / _LEVELS
        layer.weight.copy_(((rows / step).round() * step).view_as(layer.weight))
        shift = (before - layer(mean))[0].reshape(len(rows), -1).mean(1)
        layer.bias = nn.Parameter(shift if layer.bias is None else shift + layer.bias, requires_grad=False)


def _unshare_weights(graph: Any) -> None:
    """The exporter stores equal tensors once, but the quantiser needs each layer to have its own."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Identity" and node.input[0] in stored]:
        graph.initializer.append(stored[node.input[0]])
        graph.initializer[-1].name = node.output[0]
        graph.node.remove(node)


def _plan(graph: Any) -> tuple[list[str], dict[str, Any]]:
    """The nodes to quantise, and the quantiser's options.

    Products of two maps, such as attention and the series for a matrix logarithm, stay float. In a network
    with depthwise convolutions, a layer's outputs differ too much in range to share one scale, so only its
    inputs are quantised. Elsewhere integers pass from layer to layer, which ONNX Runtime needs to be fast.
    """
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    layers = {n.name: shapes.get(n.input[1], ()) for n in graph.node if n.op_type in ("Conv", "MatMul")}
    depthwise = any(len(shape) == 4 and shape[0] > 1 and shape[1] == 1 for shape in layers.values())
    names = []
    integers: set[str] = set()
    for node in graph.node:
        needed = 0 if depthwise else _FOLLOWERS.get(node.op_type, 0)
        if _mixes_channels(layers.get(node.name, ())) or (
            needed and integers.issuperset(node.input[:needed])
        ):
            names.append(node.name)
            integers.update(node.output if node.op_type != "MatMul" else ())
    float_outputs = ["MatMul", "Conv"] if depthwise else ["MatMul"]
    # The mean of each batch's extremes, so that one outlier does not set the scale.
    return names, {"OpTypesToExcludeOutputQuantization": float_outputs, "CalibMovingAverage": True}


@torch.no_grad()
def to_int8(network: nn.Module, example: Tensor, images: Int8Images) -> bytes:
    """As `to_onnx`, with integer weights for each channel and 8-bit activations, in ONNX's QDQ form."""
    onnx, tools = require("onnx"), require("onnxruntime.quantization")
    network = copy.deepcopy(network)
    round_weights(network, example, images.batches(images.sample, "Rounding weights"))
    model = onnx.load_from_string(to_onnx(network, example))
    _unshare_weights(model.graph)
    nodes, options = _plan(model.graph)
    if not nodes:
        raise RszooError("The model has no convolution or matrix product that int8 would speed up.")
    # Says that batch norms are folded. Without it the quantiser logs advice to fold them.
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
    feeds = ({INPUT: batch.numpy()} for batch in images.batches(images.sample, "Calibrating int8"))
    # The quantiser also works out scales that it never uses, such as that of an attention mask's −∞.
    with tempfile.TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
        source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        tools.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=["Conv", "MatMul", *_FOLLOWERS],
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,
            activation_type=tools.QuantType.QUInt8,
            extra_options=options,
        )
        return target.read_bytes()
