"""rszoo's own model for speed: the first 11 of MobileNetV3's 15 blocks, pooled into second moments.

See docs/models/rszoo.md.
"""

from typing import Any

import timm
from timm.models import generate_default_cfgs, register_model
from torch import Tensor, nn

from rszoo.layers.covariance import SecondMoments, WideNorm
from rszoo.models._trunks import outputs_at
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import backbone_cfg, build, finetuned_with
from rszoo.weights.bundled import scene_weights

SIZE = 144
_MAPS = ((0, 16, 2), (1, 24, 4), (2, 40, 8), (4, 112, 16))  # (stage, channels, stride)


class Fast(Network):
    second_order = True

    def __init__(self, num_classes: int = 0, in_chans: int = 3, drop_rate: float = 0.0) -> None:
        super().__init__()
        whole: Any = timm.create_model("mobilenetv3_large_100", in_chans=in_chans, num_classes=0)
        last, self.num_features, _ = _MAPS[-1]
        self.conv_stem, self.bn1, self.blocks = whole.conv_stem, whole.bn1, whole.blocks[: last + 1]
        del self.blocks[last][1:]
        self.feature_info = feature_info(*((f"blocks.{stage}", *rest) for stage, *rest in _MAPS))  # type: ignore[arg-type]
        pool = SecondMoments(self.num_features)
        self.add_head(num_classes, drop_rate, pool, len(pool.upper))
        self.head_norm = WideNorm(self.head_hidden_size)

    def stages(self, x: Tensor) -> list[Tensor]:
        return outputs_at(self.blocks, self.bn1(self.conv_stem(x)), [stage for stage, _, _ in _MAPS])


_IMAGENET = backbone_cfg(
    "mobilenetv3_large_100.ra_in1k", "rszoo", num_classes=0, input_size=(3, SIZE, SIZE), pool_size=(9, 9)
)
default_cfgs = generate_default_cfgs(
    {
        "rszoo_fast.ra_in1k": _IMAGENET,
        **scene_weights(_IMAGENET, "rszoo_fast.ucm", classes=21, size=SIZE),
        **scene_weights(_IMAGENET, "rszoo_fast.eurosat", classes=10, size=128),
    }
)


@register_model
@finetuned_with(image_size=SIZE, crop=1.0, epochs=10, frozen_stride=4)
def rszoo_fast(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """MobileNetV3-Large up to stride 16, with bilinear pooling. The most images a second."""
    dropped = dict.fromkeys(["blocks.4.1.", "blocks.5.", "blocks.6.", "conv_head.", "classifier."])
    return build(Fast, "rszoo_fast", pretrained, new=r"^head_norm\.", rename=dropped, **kwargs)
