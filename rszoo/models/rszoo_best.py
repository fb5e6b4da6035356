"""rszoo's own model for accuracy: two copies of ConvNeXt-T's third stage, each pooled into second moments.

See docs/models/rszoo.md.
"""

import copy
from typing import Any

import timm
import torch
from timm.models import generate_default_cfgs, register_model
from torch import Tensor, nn

from rszoo.layers.covariance import SecondMoments, WideNorm
from rszoo.models._trunks import outputs_at
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import backbone_cfg, build, finetuned_with
from rszoo.weights.compact import State

SIZE = 160
_CHANNELS, _REDUCED = 384, 88
_MOMENTS = _REDUCED * (_REDUCED + 1) // 2
# New layers should learn five times as fast as pretrained ones. Under Adam, a layer does so if its weights
# are smaller, as the reduction's are, or its inputs larger, as the classifier's are.
_REDUCTION_GAIN, _HEAD_LENGTH = 0.2, 30


def _upside_down(x: Tensor) -> Tensor:
    return x.flip(2, 3)


def _pooling() -> nn.Module:
    reduction = nn.Conv2d(_CHANNELS, _REDUCED, 1, bias=False)
    # In float32 the last bits depend on the number of threads, and a run would not know its own start.
    directions = torch.linalg.qr(torch.randn(_CHANNELS, _REDUCED).double()).Q.T
    with torch.no_grad():
        reduction.weight.copy_(_REDUCTION_GAIN * directions[..., None, None])
    norm = nn.BatchNorm2d(_CHANNELS, affine=False)  # a few of ConvNeXt's channels dwarf the rest
    return nn.Sequential(norm, reduction, SecondMoments(_REDUCED), WideNorm(_MOMENTS, _HEAD_LENGTH))


class _EachHalf(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([pool(half) for pool, half in zip(self, x.chunk(2, 1), strict=True)], 1)


class Best(Network):
    """The twins share the early stages. The second sees the image upside down, and their scores add up."""

    second_order = True
    global_pool: Any

    def __init__(self, num_classes: int = 0, in_chans: int = 3, drop_rate: float = 0.0) -> None:
        super().__init__()
        whole: Any = timm.create_model("convnext_tiny", in_chans=in_chans, num_classes=0, depths=(3, 3, 9, 1))
        self.stem, self.early = whole.stem, whole.stages[:2]
        self.twins = nn.ModuleList([whole.stages[2], copy.deepcopy(whole.stages[2])])
        self.num_features = 2 * _CHANNELS
        self.feature_info = feature_info(("early.0", 96, 4), ("early.1", 192, 8), ("twins", 768, 16))
        self.add_head(num_classes, drop_rate, _EachHalf([_pooling(), _pooling()]), 2 * _MOMENTS)

    def stages(self, x: Tensor) -> list[Tensor]:
        maps = outputs_at(self.early, self.stem(x), (0, 1))
        second = self.twins[1](self.early(self.stem(_upside_down(x))))
        return [*maps, torch.cat([self.twins[0](maps[-1]), _upside_down(second)], 1)]

    def forward(self, x: Tensor) -> Tensor:
        """In training, the twins take turns at the images, so that each learns alone."""
        if not self.training or len(x) < 4:  # a batch norm needs two images
            return super().forward(x)
        features = []
        for turn, images in enumerate((x[0::2], _upside_down(x[1::2]))):
            features.append(self.global_pool[turn](self.twins[turn](self.early(self.stem(images)))))
        joined = features[0].new_zeros(len(x), 2, _MOMENTS)
        joined[0::2, 0], joined[1::2, 1] = features
        return self.classifier(self.head_drop(2 * joined.flatten(1)))


def _twinned(state: State) -> State:
    third = {key.removeprefix("twins.0."): value for key, value in state.items() if key.startswith("twins.")}
    return state | {f"twins.1.{key}": value for key, value in third.items()}


default_cfgs = generate_default_cfgs(
    {
        "rszoo_best.in12k_ft_in1k": backbone_cfg(
            "convnext_tiny.in12k_ft_in1k",
            "rszoo",
            num_classes=0,
            classifier="classifier",
            input_size=(3, SIZE, SIZE),
            pool_size=(10, 10),
        )
    }
)


@register_model
@finetuned_with(image_size=SIZE, crop=1.0, min_steps=450, learning_rate=2e-4, scale_rate=False)
def rszoo_best(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Twin ConvNeXt-T trunks up to stride 16, with bilinear pooling. For the highest accuracy."""
    rename = {"stages.2.": "twins.0.", "stages.3.": None, "stages.": "early.", "head.": None}
    return build(
        Best, "rszoo_best", pretrained, new=r"^global_pool\.", rename=rename, convert=_twinned, **kwargs
    )
