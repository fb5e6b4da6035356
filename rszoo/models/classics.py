"""AlexNet (Krizhevsky et al. 2012) and GoogLeNet (Szegedy et al. 2015) with torchvision's weights.

timm has neither. See docs/models/baselines.md.
"""

from typing import Any

from timm.models import generate_default_cfgs, register_model
from torch import Tensor, nn
from torchvision import models

from rszoo.models._trunks import alexnet_trunk, initialized, outputs_at, torchvision_cfg, with_inputs
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import build


class AlexNet(Network):
    def __init__(self, num_classes: int = 1000, in_chans: int = 3, drop_rate: float = 0.5) -> None:
        super().__init__()
        self.features = alexnet_trunk(in_chans)
        self.feature_info = feature_info(
            ("features.1", 64, 4), ("features.4", 192, 8), ("features.11", 256, 16), ("features.12", 256, 32)
        )
        self.num_features = 256
        hidden = nn.Sequential(
            *(nn.AdaptiveAvgPool2d(6), nn.Flatten()),
            *(nn.Dropout(drop_rate), nn.Linear(256 * 6 * 6, 4096), nn.ReLU(True)),
            *(nn.Dropout(drop_rate), nn.Linear(4096, 4096), nn.ReLU(True)),
        )
        self.add_head(num_classes, 0.0, hidden, 4096)

    def stages(self, x: Tensor) -> list[Tensor]:
        return outputs_at(self.features, x, (1, 4, 11, 12))


class GoogLeNet(Network):
    """Without the auxiliary heads, whose ImageNet weights torchvision did not train."""

    def __init__(
        self, num_classes: int = 1000, in_chans: int = 3, global_pool: str = "avg", drop_rate: float = 0.2
    ) -> None:
        super().__init__()
        whole = models.GoogLeNet(aux_logits=False, init_weights=False)
        whole.conv1.conv = with_inputs(whole.conv1.conv, in_chans)
        layers = [
            (name, layer) for name, layer in whole.named_children() if name.startswith(_GOOGLENET_TRUNK)
        ]
        self.features = initialized(nn.ModuleDict(dict(layers)))
        ends = {"conv1": 64, "conv3": 192, "inception3b": 480, "inception4e": 832, "inception5b": 1024}
        self.ends = [list(self.features).index(name) for name in ends]
        self.feature_info = feature_info(
            *((f"features.{name}", width, 2 << stage) for stage, (name, width) in enumerate(ends.items()))
        )
        self.num_features = 1024
        self.add_head(num_classes, drop_rate, global_pool)

    def stages(self, x: Tensor) -> list[Tensor]:
        return outputs_at(self.features.values(), x, self.ends)


_GOOGLENET_TRUNK = ("conv", "maxpool", "inception")
_GOOGLENET_KEYS = {"aux": None, "fc.": "classifier."} | {key: f"features.{key}" for key in _GOOGLENET_TRUNK}
_ALEXNET_KEYS = {
    "classifier.1.": "global_pool.3.",
    "classifier.4.": "global_pool.6.",
    "classifier.6.": "classifier.",
}

default_cfgs = generate_default_cfgs(
    {
        "alexnet.tv_in1k": torchvision_cfg(models.AlexNet_Weights.IMAGENET1K_V1, "POEP, baseline"),
        # torchvision converts its usual normalisation to this one inside the network.
        "googlenet.tv_in1k": torchvision_cfg(
            models.GoogLeNet_Weights.IMAGENET1K_V1,
            "Lie Group, baseline",
            first_conv="features.conv1.conv",
            mean=(0.5, 0.5, 0.5),
            std=(0.5, 0.5, 0.5),
        ),
    }
)


@register_model
def alexnet(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """torchvision's AlexNet."""
    return build(AlexNet, "alexnet", pretrained, rename=_ALEXNET_KEYS, **kwargs)


@register_model
def googlenet(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """torchvision's GoogLeNet."""
    return build(GoogLeNet, "googlenet", pretrained, rename=_GOOGLENET_KEYS, **kwargs)
