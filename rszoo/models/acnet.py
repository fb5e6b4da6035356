"""ACNet, the attention consistent network (Tang et al. 2021). See docs/models/baselines.md."""

from typing import Any

import torch
from timm.models import generate_default_cfgs, register_model
from torch import Tensor, nn

from rszoo.layers.gates import SqueezeExcite, zeroed
from rszoo.models._trunks import VGG_POOLS, VGG_WIDTHS, outputs_at, vgg16_trunk
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import backbone_cfg, build
from rszoo.weights.compact import State

WIDTH, HIDDEN = VGG_WIDTHS[-1], 4096


class ParallelAttention(nn.Module):
    """A channel gate and a spatial gate side by side. Returns their joined results, and the two gates."""

    def __init__(self) -> None:
        super().__init__()
        self.channel = SqueezeExcite(WIDTH)
        self.spatial = zeroed(nn.Conv2d(WIDTH, 1, 1))
        self.norm = nn.BatchNorm2d(2 * WIDTH)

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        gates = [self.channel.gate(x), 2 * self.spatial(x).sigmoid()]
        return self.norm(torch.cat([x * gate for gate in gates], 1)), gates


class TwoViewHead(nn.Module):
    """The hidden layers, averaged over the views. The classifier is linear, so this averages their logits."""

    def __init__(self, drop_rate: float) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(2 * WIDTH, HIDDEN), nn.Linear(HIDDEN, HIDDEN)
        self.drop = nn.Dropout(drop_rate)

    def forward(self, x: Tensor) -> Tensor:
        views = x.mean((2, 3)).unflatten(1, (2, -1))
        return self.fc2(self.drop(self.fc1(views).relu())).relu().mean(1)


class ACNet(Network):
    """One VGG16 sees an image and its half turn. The last map holds both views, along its channels."""

    def __init__(self, num_classes: int = 1000, in_chans: int = 3, drop_rate: float = 0.0) -> None:
        super().__init__()
        self.features = vgg16_trunk(in_chans)
        self.attention = ParallelAttention()
        self.num_features = 4 * WIDTH
        early = [(f"features.{VGG_POOLS[stage]}", VGG_WIDTHS[stage], 2 << stage) for stage in range(4)]
        self.feature_info = feature_info(*early, ("attention", self.num_features, 32))
        self.add_head(num_classes, drop_rate, TwoViewHead(drop_rate), HIDDEN)

    def _maps_and_gates(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        *early, last = outputs_at(self.features, torch.cat([x, x.flip(2, 3)]), VGG_POOLS)
        upright, turned = last.chunk(2)
        # Neither gate looks at neighbouring pixels, so the second view can be turned back before them.
        attended, gates = self.attention(torch.cat([upright, turned.flip(2, 3)]))
        return [*(both.chunk(2)[0] for both in early), torch.cat(attended.chunk(2), 1)], gates

    def stages(self, x: Tensor) -> list[Tensor]:
        return self._maps_and_gates(x)[0]

    def forward_with_penalty(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the consistency loss: the mean squared difference of the views' gates."""
        maps, gates = self._maps_and_gates(x)
        channel, spatial = (torch.sub(*gate.float().chunk(2)).square().mean() for gate in gates)
        return self.forward_head(maps[-1]), channel + spatial


def _from_vgg16(state: State) -> State:
    """VGG16's hidden layers, which then give what they would for a map that is the same everywhere."""
    first, second = "global_pool.fc1.weight", "global_pool.fc2.weight"
    if first in state and second in state:
        state[first], state[second] = state[first].sum((2, 3)).repeat(1, 2) / 2, state[second].flatten(1)
    return state


default_cfgs = generate_default_cfgs(
    {
        "acnet.tv_in1k": backbone_cfg(
            "vgg16.tv_in1k", "Lie Group, baseline", classifier="classifier", num_classes=0
        )
    }
)


@register_model
def acnet(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """VGG16 on two views of an image, with parallel attention and a loss that makes the views agree."""
    rename = {"pre_logits.": "global_pool.", "head.": None}
    return build(
        ACNet, "acnet", pretrained, new=r"^attention\.", rename=rename, convert=_from_vgg16, **kwargs
    )
