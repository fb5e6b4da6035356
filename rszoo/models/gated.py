"""The attention baselines: ResNet and VGG16 with SE, CBAM or EAM gates. See docs/models/baselines.md."""

from collections.abc import Callable
from typing import Any

from timm.layers import SelectAdaptivePool2d
from timm.models import generate_default_cfgs, register_model
from timm.models.resnet import Bottleneck, ResNet
from timm.models.vgg import ConvMlp
from torch import Tensor, nn

from rszoo.layers.gates import CBAM, EAM, SqueezeExcite
from rszoo.models._trunks import VGG_POOLS, VGG_WIDTHS, outputs_at, vgg16_trunk
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import backbone_cfg, build

Gate = Callable[[int], nn.Module]
RESNET50, RESNET101 = (3, 4, 6, 3), (3, 4, 23, 3)


class GatedResNet(ResNet):
    """A gate in each bottleneck, before the skip."""

    starts_as_backbone = True

    def __init__(self, gate: Gate, **kwargs: Any) -> None:
        super().__init__(Bottleneck, **kwargs)  # type: ignore[arg-type]
        # After timm's initialisation, which would overwrite the gates' own.
        for block in [module for module in self.modules() if isinstance(module, Bottleneck)]:
            block.se = gate(block.conv3.out_channels)


class GatedVGG(Network):
    """VGG16 with a gate after each stage's pooling."""

    starts_as_backbone = True

    def __init__(
        self, gate: Gate, num_classes: int = 1000, in_chans: int = 3, drop_rate: float = 0.0
    ) -> None:
        super().__init__()
        self.features = vgg16_trunk(in_chans)
        for index, width in zip(VGG_POOLS, VGG_WIDTHS, strict=True):
            self.features[index] = nn.Sequential(self.features[index])
            self.features[index].add_module("gate", gate(width))
        self.feature_info = feature_info(
            *((f"features.{index}", VGG_WIDTHS[stage], 2 << stage) for stage, index in enumerate(VGG_POOLS))
        )
        self.num_features = VGG_WIDTHS[-1]
        hidden = nn.Sequential(ConvMlp(drop_rate=drop_rate), SelectAdaptivePool2d(flatten=True))
        self.add_head(num_classes, drop_rate, hidden, 4096)

    def stages(self, x: Tensor) -> list[Tensor]:
        return outputs_at(self.features, x, VGG_POOLS)


def _resnet(
    name: str, layers: tuple[int, ...], gate: Gate, pretrained: bool, kwargs: dict[str, Any]
) -> nn.Module:
    return build(GatedResNet, name, pretrained, new=r"\.se\.", layers=layers, gate=gate, **kwargs)


def _vgg(name: str, gate: Gate, pretrained: bool, kwargs: dict[str, Any]) -> nn.Module:
    rename = {"pre_logits.": "global_pool.0.", "head.fc.": "classifier."}
    return build(GatedVGG, name, pretrained, new=r"\.gate\.", rename=rename, gate=gate, **kwargs)


# Each default is the one that timm gives the plain backbone, so that the two compare.
_BACKBONES = {
    "resnet50.a1_in1k": ("se", "cbam", "eam"),
    "resnet50.tv_in1k": ("se", "cbam", "eam"),
    "resnet101.a1h_in1k": ("se", "cbam"),
    "vgg16.tv_in1k": ("se", "cbam"),
}
default_cfgs = generate_default_cfgs(
    {
        backbone.replace(".", f"_{gate}."): backbone_cfg(
            backbone, "Lie Group, baseline", classifier="classifier" if "vgg" in backbone else "fc"
        )
        for backbone, gates in _BACKBONES.items()
        for gate in gates
    }
)


@register_model
def resnet50_se(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet50 with squeeze-and-excitation in each bottleneck."""
    return _resnet("resnet50_se", RESNET50, SqueezeExcite, pretrained, kwargs)


@register_model
def resnet50_cbam(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet50 with CBAM in each bottleneck."""
    return _resnet("resnet50_cbam", RESNET50, CBAM, pretrained, kwargs)


@register_model
def resnet50_eam(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet50 with the enhanced attention module in each bottleneck."""
    return _resnet("resnet50_eam", RESNET50, EAM, pretrained, kwargs)


@register_model
def resnet101_se(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet101 with squeeze-and-excitation in each bottleneck."""
    return _resnet("resnet101_se", RESNET101, SqueezeExcite, pretrained, kwargs)


@register_model
def resnet101_cbam(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet101 with CBAM in each bottleneck."""
    return _resnet("resnet101_cbam", RESNET101, CBAM, pretrained, kwargs)


@register_model
def vgg16_se(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """VGG16 with squeeze-and-excitation after each stage."""
    return _vgg("vgg16_se", SqueezeExcite, pretrained, kwargs)


@register_model
def vgg16_cbam(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """VGG16 with CBAM after each stage."""
    return _vgg("vgg16_cbam", CBAM, pretrained, kwargs)
