"""The residual dense network with CBAM: DenseNet121, with a shortcut around each block and a gate after it.

"Residual Dense Network Based on Channel-Spatial Attention for the Scene Classification of a High-Resolution
Remote Sensing Image". See docs/models/rdn.md.
"""

from typing import Any

from timm.layers import BatchNormAct2d
from timm.models import generate_default_cfgs, register_model
from torch import Tensor, nn

from rszoo.layers.dense import DenseBlock, Transition
from rszoo.layers.gates import CBAM, zeroed
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import backbone_cfg, build
from rszoo.weights.bundled import scene_weights

WIDTHS = (64, 128, 256, 512, 1024)  # of the stem, and of each block's output
DEPTHS = (6, 12, 24, 16)


def _densenet121(in_chans: int) -> nn.ModuleDict:
    """DenseNet121's layers, under the names that its weights have."""
    layers: dict[str, nn.Module] = {
        "conv0": nn.Conv2d(in_chans, WIDTHS[0], 7, stride=2, padding=3, bias=False),
        "norm0": BatchNormAct2d(WIDTHS[0]),
        "pool0": nn.MaxPool2d(3, stride=2, padding=1),
    }
    for block, depth in enumerate(DEPTHS, 1):
        layers[f"denseblock{block}"] = DenseBlock(depth, WIDTHS[block - 1], bn_size=4, growth_rate=32)
        if block < 4:
            layers[f"transition{block}"] = Transition(2 * WIDTHS[block], WIDTHS[block])
    features = nn.ModuleDict(layers | {"norm5": BatchNormAct2d(WIDTHS[-1])})
    for layer in features.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return features


def _shortcut(block: int) -> nn.Sequential:
    """Zero at first, so that the pretrained layers behind it see what they were trained on."""
    pool = nn.AvgPool2d(2) if block < 3 else nn.Identity()
    return nn.Sequential(pool, zeroed(nn.Conv2d(WIDTHS[block], WIDTHS[block + 1], 1, bias=False)))


class RDN(Network):
    """Each block is ``gate(shortcut(x) + transition(dense(x)))``. The last has no transition."""

    starts_as_backbone = True

    def __init__(
        self,
        shortcuts: bool,
        gates: bool,
        num_classes: int = 1000,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.features = _densenet121(in_chans)
        self.shortcuts = nn.ModuleList(_shortcut(block) for block in range(4) if shortcuts)
        self.gates = nn.ModuleList(CBAM(width) if gates else nn.Identity() for width in WIDTHS[1:])
        self.feature_info = feature_info(
            ("features.pool0", 64, 4),
            ("gates.0", 128, 8),
            ("gates.1", 256, 16),
            ("gates.2", 512, 32),
            ("features.norm5", 1024, 32),
        )
        self.num_features = WIDTHS[-1]
        self.add_head(num_classes, drop_rate, global_pool)

    def stages(self, x: Tensor) -> list[Tensor]:
        layers = self.features
        maps = [layers["pool0"](layers["norm0"](layers["conv0"](x)))]
        for block, gate in enumerate(self.gates):
            y = layers[f"denseblock{block + 1}"](maps[-1])
            if block < 3:
                y = layers[f"transition{block + 1}"](y)
            if len(self.shortcuts):
                y = y + self.shortcuts[block](maps[-1])
            maps.append(gate(y))
        return [*maps[:-1], layers["norm5"](maps[-1])]


_IMAGENET = backbone_cfg("densenet121.tv_in1k", "RDN + CBAM")
default_cfgs = generate_default_cfgs(
    {
        "rdn.tv_in1k": _IMAGENET,
        "rdn_cbam.tv_in1k": _IMAGENET,
        **scene_weights(_IMAGENET, "rdn_cbam.ucm", classes=21, size=192),
        "densenet121_cbam.tv_in1k": backbone_cfg("densenet121.tv_in1k", "RDN + CBAM, baseline"),
    }
)
_NEW = r"^(shortcuts|gates)\."


@register_model
def rdn(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """DenseNet121 with a shortcut around each dense block."""
    return build(RDN, "rdn", pretrained, new=_NEW, shortcuts=True, gates=False, **kwargs)


@register_model
def rdn_cbam(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """DenseNet121 with a shortcut around each dense block, and CBAM after it."""
    return build(RDN, "rdn_cbam", pretrained, new=_NEW, shortcuts=True, gates=True, **kwargs)


@register_model
def densenet121_cbam(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """DenseNet121 with CBAM after each dense block."""
    return build(RDN, "densenet121_cbam", pretrained, new=_NEW, shortcuts=False, gates=True, **kwargs)
