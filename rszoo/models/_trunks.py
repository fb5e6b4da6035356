"""The convolutional parts of AlexNet and VGG16, which several families share."""

from collections.abc import Container, Iterable
from typing import Any

import torchvision
from timm.models import PretrainedCfg
from torch import Tensor, nn

VGG_WIDTHS = (64, 128, 256, 512, 512)
VGG_POOLS = (4, 9, 16, 23, 30)  # the index of each stage's last layer


def torchvision_cfg(weights: torchvision.models.WeightsEnum, paper: str, **fields: Any) -> PretrainedCfg:
    fields.setdefault("first_conv", "features.0")
    return PretrainedCfg(
        url=weights.url,
        interpolation="bilinear",
        crop_pct=1.0,
        classifier="classifier",
        paper_name=paper,
        **fields,
    )


def with_inputs(conv: Any, in_chans: int) -> nn.Conv2d:
    """A fresh convolution like `conv`, for `in_chans` bands."""
    shape = conv.out_channels, conv.kernel_size, conv.stride, conv.padding
    return nn.Conv2d(in_chans, *shape, bias=conv.bias is not None)


def initialized(module: nn.Module) -> Any:
    """He's initialisation. With PyTorch's own, the signal fades in a deep network without normalisation."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return module


def alexnet_trunk(in_chans: int) -> nn.Sequential:
    """torchvision's layers. Its class would also build 59 million weights of a head."""
    return initialized(
        nn.Sequential(
            *(nn.Conv2d(in_chans, 64, 11, stride=4, padding=2), nn.ReLU(True), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU(True)),
            *(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU(True)),
            *(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(3, 2)),
        )
    )


def vgg16_trunk(in_chans: int) -> nn.Sequential:
    layers = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    layers[0] = with_inputs(layers[0], in_chans)
    return initialized(layers)


def outputs_at(layers: Iterable[nn.Module], x: Tensor, indices: Container[int]) -> list[Tensor]:
    """Run `layers` in turn, and keep the outputs of some."""
    kept = []
    for index, layer in enumerate(layers):
        x = layer(x)
        if index in indices:
            kept.append(x)
    return kept
