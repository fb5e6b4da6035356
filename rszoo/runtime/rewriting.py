"""Changes to a network's layers that keep its function and lower its cost."""

import copy

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from timm.models import densenet
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.layers import dense
from rszoo.layers.global_local import PDConv
from rszoo.layers.norms import scale_and_shift
from rszoo.ops.dilated import FixedDilatedConv
from rszoo.runtime.dataflow import Dataflow, replace_modules

# Exact types: a subclass may do anything, as timm's StdConv2d does by standardising its weights.
_CONVOLUTIONS = (nn.Conv2d, Conv2dSame)
_NORMS = (nn.BatchNorm2d, BatchNormAct2d)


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


def is_fixed_norm(layer: nn.Module) -> bool:
    """Whether `layer` is a batch norm that uses stored statistics."""
    return type(layer) in _NORMS and not layer.training and layer.running_var is not None


def is_pointwise(layer: nn.Module) -> bool:
    """Whether `layer` is a convolution that only mixes the channels of each pixel."""
    return (
        type(layer) is nn.Conv2d
        and layer.kernel_size == layer.stride == (1, 1)
        and layer.padding in ((0, 0), "same", "valid")
        and layer.groups == 1
    )


def _activation(norm: nn.Module) -> nn.Module:
    return norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity()


def _set_weights(conv: nn.Conv2d, weight: Tensor, bias: Tensor) -> None:
    old = conv.weight
    conv.weight = nn.Parameter(torch.empty_like(old).copy_(weight), old.requires_grad)
    conv.bias = nn.Parameter(bias.to(old.dtype), old.requires_grad)


@torch.no_grad()
def fold_batch_norms(module: nn.Module, example: Tensor) -> int:
    """Fold, in place, each batch norm that alone reads a convolution or alone feeds a 1×1 one.

    `module` must be in eval mode; it is run on the first image of `example` to find the pairs. Its
    state dict changes, so fold a copy of a model that will be saved. Returns the number folded.
    """
    chains = list(Dataflow(module, example[:1]).chains())
    folded: dict[nn.Module, nn.Module] = {}
    for conv, norm in chains:
        if type(conv) in _CONVOLUTIONS and is_fixed_norm(norm):
            scale, shift = scale_and_shift(norm)
            bias = shift if conv.bias is None else shift + scale * conv.bias
            _set_weights(conv, conv.weight * scale.view(-1, 1, 1, 1), bias)
            folded[norm] = _activation(norm)
    for norm, conv in chains:
        linear = is_fixed_norm(norm) and type(_activation(norm)) is nn.Identity
        if linear and is_pointwise(conv) and norm not in folded:
            scale, shift = scale_and_shift(norm)
            bias = conv.weight.flatten(1).to(shift.dtype) @ shift + (0 if conv.bias is None else conv.bias)
            _set_weights(conv, conv.weight * scale.view(1, -1, 1, 1), bias)
            folded[norm] = nn.Identity()
    replace_modules(module, folded)
    return len(folded)
