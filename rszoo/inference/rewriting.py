"""Changes to a network's layers that keep its function and lower its cost."""

import copy

import torch
from timm.layers import Conv2dSame
from timm.models import densenet
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.inference.dataflow import Dataflow, replace_modules
from rszoo.inference.folding import fold_batch_norms
from rszoo.layers import dense
from rszoo.layers.global_local import PDConv
from rszoo.ops.dilated import FixedDilatedConv


def frozen_copy(model: nn.Module, device: torch.device) -> nn.Module:
    """A copy for float32 inference on `device`, which shares nothing with `model`."""
    if not isinstance(model, nn.Module):
        raise RszooError(f"Expected a torch.nn.Module, not {type(model).__name__}. See rszoo.create_model.")
    try:
        network = copy.deepcopy(model)
    except (RuntimeError, TypeError) as error:
        raise RszooError(f"The model cannot be copied: {str(error).splitlines()[0]}") from error
    network.zero_grad()
    return network.to(device).float().eval().requires_grad_(False)


def sharing_copy(network: nn.Module) -> nn.Module:
    """A copy whose tensors share their memory with `network`. Rewrites replace tensors, so that is safe."""
    shared = {id(buffer): buffer.detach() for buffer in network.buffers()}
    shared |= {id(weight): nn.Parameter(weight.detach(), False) for weight in network.parameters()}
    return copy.deepcopy(network, shared)


def simplify(network: nn.Module, example: Tensor) -> None:
    """Make, in place, the changes that help on every device and in every runtime."""
    for layer in network.modules():
        if type(layer) is densenet.DenseBlock:
            layer.__class__ = dense.DenseBlock
        elif type(layer) is densenet.DenseTransition and type(layer.pool) is nn.AvgPool2d:
            layer.__class__ = dense.Transition
    fold_batch_norms(network, example)
    dilated = [layer for layer in network.modules() if type(layer) is PDConv]
    replace_modules(network, {layer: FixedDilatedConv(layer.weight, layer.dilations) for layer in dilated})


def store_weights_as(dtype: torch.dtype, network: nn.Module, example: Tensor) -> None:
    """Cast, in place, the weights that autocast would otherwise cast on every call."""
    with torch.autocast(example.device.type, dtype):
        outputs = Dataflow(network, example[:1]).private_outputs()
    for layer, output in outputs.items():
        if type(layer) in (nn.Conv2d, Conv2dSame, nn.Linear) and output.dtype == dtype:
            layer.to(dtype)


def store_parameters_as(dtype: torch.dtype, network: nn.Module) -> None:
    """Cast, in place, all parameters but the norms'. Under autocast, a position embedding or a layer scale in
    float32 would widen every residual sum after it."""
    for layer in network.modules():
        if not isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.LayerNorm | nn.GroupNorm):
            for name, parameter in list(layer.named_parameters(recurse=False)):
                setattr(layer, name, nn.Parameter(parameter.to(dtype), False))
