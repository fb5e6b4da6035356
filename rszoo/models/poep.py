"""POEP trained end to end: maps of three depths, pooled into a covariance, and a linear layer.

Kollapudi et al., "A New Method for Scene Classification from the Remote Sensing Images", which restates
SCCov (He et al. 2020). See docs/models/poep.md.
"""

from typing import Any

from timm.models import generate_default_cfgs, register_model
from timm.models.resnet import Bottleneck, ResNet
from torch import Tensor, nn
from torchvision.models import AlexNet_Weights

from rszoo.layers.covariance import CovariancePool, pass_over
from rszoo.models._trunks import alexnet_trunk, outputs_at, torchvision_cfg, vgg16_trunk
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import backbone_cfg, build

# For each map, taken before its ReLU: (index of its layer, channels, stride, channels averaged into one).
Taps = tuple[tuple[int, int, int, int], ...]
ALEXNET_TAPS = ((6, 384, 16, 6), (8, 256, 16, 4), (10, 256, 16, 2))
VGG16_TAPS = ((14, 256, 4, 2), (21, 512, 8, 4), (28, 512, 16, 4))
RESNET50_TAPS = ((5, 512, 8, 4), (7, 1024, 16, 8), (9, 2048, 32, 16))
_RESNET50_KEYS = {"conv1.": 0, "bn1.": 1, "layer1.": 4, "layer2.": 5, "layer3.": 7, "layer4.": 9}


def _resnet50_trunk(in_chans: int) -> nn.Sequential:
    """ResNet50 as one chain, with the last ReLU of layers 2 to 4 as a link of its own."""
    net: Any = ResNet(Bottleneck, (3, 4, 6, 3), num_classes=0, in_chans=in_chans)  # type: ignore[arg-type]
    chain = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1)
    for layer in (net.layer2, net.layer3, net.layer4):
        layer[-1].act3 = nn.Identity()
        chain.extend([layer, nn.ReLU()])
    return chain


class POEP(Network):
    second_order = True

    def __init__(
        self, trunk: Any, taps: Taps, num_classes: int = 0, in_chans: int = 3, drop_rate: float = 0.0
    ) -> None:
        super().__init__()
        self.ends, widths, _, self.runs = zip(*taps, strict=True)
        self.features = trunk(in_chans)[: self.ends[-1] + 1]
        for index in self.ends[:-1]:
            self.features[index + 1] = nn.ReLU()  # in place, it would change the map that is passed over
        self.feature_info = feature_info(
            *((f"features.{end}", width, stride) for end, width, stride, _ in taps)
        )
        self.num_features = sum(width // run for width, run in zip(widths, self.runs, strict=True))
        self.add_head(
            num_classes, drop_rate, CovariancePool(), self.num_features * (self.num_features + 1) // 2
        )

    def stages(self, x: Tensor) -> list[Tensor]:
        return outputs_at(self.features, x, self.ends)

    def last_map(self, maps: list[Tensor]) -> Tensor:
        return pass_over(maps, self.runs)

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        # The covariance is float32 even in a model that was cast to less.
        features = super().forward_head(x, pre_logits=True).to(next(self.parameters()).dtype)
        return features if pre_logits else self.classifier(features)


_HEADLESS: dict[str, Any] = {"num_classes": 0, "first_conv": "features.0"}
default_cfgs = generate_default_cfgs(
    {
        "poep_alexnet.tv_in1k": torchvision_cfg(AlexNet_Weights.IMAGENET1K_V1, "POEP", **_HEADLESS),
        "poep_vgg16.tv_in1k": backbone_cfg("vgg16.tv_in1k", "POEP", classifier="classifier", **_HEADLESS),
        "poep_resnet50.tv_in1k": backbone_cfg(
            "resnet50.tv_in1k", "POEP", classifier="classifier", **_HEADLESS
        ),
    }
)


@register_model
def poep_alexnet(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Covariance pooling over AlexNet's last three convolutions."""
    rename = dict.fromkeys(["classifier.1.", "classifier.4.", "classifier.6."])
    kwargs |= {"trunk": alexnet_trunk, "taps": ALEXNET_TAPS}
    return build(POEP, "poep_alexnet", pretrained, rename=rename, **kwargs)


@register_model
def poep_vgg16(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Covariance pooling over conv3_3, conv4_3 and conv5_3 of VGG16."""
    kwargs |= {"trunk": vgg16_trunk, "taps": VGG16_TAPS}
    return build(POEP, "poep_vgg16", pretrained, rename={"pre_logits.": None, "head.": None}, **kwargs)


@register_model
def poep_resnet50(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Covariance pooling over the last three stages of ResNet50."""
    rename = {"fc.": None} | {key: f"features.{index}." for key, index in _RESNET50_KEYS.items()}
    kwargs |= {"trunk": _resnet50_trunk, "taps": RESNET50_TAPS}
    return build(POEP, "poep_resnet50", pretrained, rename=rename, **kwargs)
