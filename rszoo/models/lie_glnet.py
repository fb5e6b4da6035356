"""A reconstruction of the Lie Group global-local network, whose paper gives no code, widths or depths.

"A Scene Classification Model Based on Global-Local Features and Attention in Lie Group Space".
See docs/models/lie_glnet.md.
"""

from collections.abc import Sequence
from typing import Any

import torch
from timm.models import PretrainedCfg, generate_default_cfgs, register_model
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.layers.global_local import ChannelGate, Fusion, GlobalBlock, LocalBlock, SpatialGate
from rszoo.models.base import Network, feature_info
from rszoo.models.builder import build
from rszoo.weights.bundled import scene_weights

BLOCKS = {"global": GlobalBlock, "local": LocalBlock}


@torch.no_grad()
def _start_on_texture(stem: Any) -> None:
    """Random filters would all see a patch's mean colour, which varies far more than its texture.

    So one in four starts on colour alone, and the rest blind to it. A batch norm follows, so their length
    only sets how slowly the first steps undo that.
    """
    filters = torch.randn_like(stem.weight)
    colour = filters.mean((2, 3), keepdim=True)
    filters -= colour
    filters[::4] = (colour - 0.8 * colour.mean(1, keepdim=True))[::4]  # brightness varies more than hue
    stem.weight.copy_(4 * filters / torch.linalg.vector_norm(filters, dim=(1, 2, 3), keepdim=True))


class Stage(nn.Module):
    """One step of each branch, and their sum or fusion. `gates` is keyed by branch."""

    def __init__(
        self,
        inputs: int,
        channels: int,
        stride: int,
        depth: int,
        gates: dict[str, nn.Module],
        has_previous: bool,
        fuses: bool,
        dilations: Sequence[int],
    ) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(inputs, channels, stride, stride, bias=False),
                nn.BatchNorm2d(channels),
                *(BLOCKS[branch](channels, dilations) for _ in range(depth)),
            )
            for branch in gates
        )
        self.gates = nn.ModuleList(gates.values())
        # Eq. 8 pools last. Pooling first gives the same for a quarter of the work.
        self.carry = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(inputs, channels, 1)) if has_previous else None
        self.fusion = Fusion(channels, len(gates), has_previous, dilations) if fuses else None

    def forward(self, features: list[Tensor], previous: Tensor) -> tuple[list[Tensor], Tensor]:
        features = [branch(x) for branch, x in zip(self.branches, features, strict=True)]
        gated = [gate(x) for gate, x in zip(self.gates, features, strict=True)]
        carried = [] if self.carry is None else [self.carry(previous)]
        terms = gated if self.fusion is None else [self.fusion(features + carried, gated)]
        return features, sum(terms[1:] + carried, terms[0])


class LieGLNet(Network):
    """Global and local branches over four stages, and a third branch that fuses them.

    Args:
        global_branch, local_branch, channel_attention, spatial_attention: The components of the paper's
            Table 6. Channel attention acts on the global branch, spatial attention on the local one.
        fusion_stages: The stages, from 1 to 4, that have a fusion module, as in its Table 7.
    """

    def __init__(
        self,
        num_classes: int = 1000,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
        global_branch: bool = True,
        local_branch: bool = True,
        channel_attention: bool = True,
        spatial_attention: bool = True,
        fusion_stages: Sequence[int] = (1, 2, 3, 4),
        widths: Sequence[int] = (64, 128, 256, 512),
        depths: Sequence[int] = (2, 2, 2, 2),
        dilations: Sequence[int] = (1, 2, 3),
    ) -> None:
        super().__init__()
        if not (global_branch or local_branch):
            raise RszooError("lie_glnet needs its global branch, its local branch, or both.")
        if not set(fusion_stages) <= {1, 2, 3, 4}:
            raise RszooError(f"fusion_stages are numbered 1 to 4, not {list(fusion_stages)}.")
        if len(widths) != 4 or len(depths) != 4 or any(width < 4 or width % 4 for width in widths):
            raise RszooError("lie_glnet needs four depths, and four widths that are multiples of 4.")
        self.layers = nn.ModuleList()
        for index, (inputs, width, depth) in enumerate(
            zip([in_chans, *widths], widths, depths, strict=False)
        ):
            fuses, has_previous = index + 1 in fusion_stages, min(fusion_stages, default=4) <= index
            used = fuses or has_previous or index == 3  # otherwise no gate would reach the head
            gates: dict[str, nn.Module] = {}
            if global_branch:
                gates["global"] = ChannelGate(width) if used and channel_attention else nn.Identity()
            if local_branch:
                gates["local"] = (
                    SpatialGate(width, dilations) if used and spatial_attention else nn.Identity()
                )
            stride = 2 if index else 4
            self.layers.append(Stage(inputs, width, stride, depth, gates, has_previous, fuses, dilations))
        self.branch_count = global_branch + local_branch
        for branch in range(self.branch_count):
            _start_on_texture(self.get_submodule(f"layers.0.branches.{branch}.0"))
        self.feature_info = feature_info(*((f"layers.{i}", w, 4 << i) for i, w in enumerate(widths)))
        self.num_features = widths[-1]
        self.add_head(num_classes, drop_rate, global_pool)

    def stages(self, x: Tensor) -> list[Tensor]:
        # Nearly all the work is 1×1 convolutions and attention, which want the channels of a pixel together.
        x = x.contiguous(memory_format=torch.channels_last)
        features, maps = [x] * self.branch_count, [x]
        for stage in self.layers:
            features, fused = stage(features, maps[-1])
            maps.append(fused)
        return maps[1:]

    def new_head_norm(self) -> nn.Module:
        return nn.BatchNorm1d(self.head_hidden_size)


_UNTRAINED = PretrainedCfg(
    crop_pct=1.0,
    pool_size=(7, 7),
    first_conv=("layers.0.branches.0.0", "layers.0.branches.1.0"),  # type: ignore[arg-type]
    classifier="classifier",
    paper_name="Lie Group",
)
default_cfgs = generate_default_cfgs(
    {
        **scene_weights(_UNTRAINED, "lie_glnet.eurosat", classes=10, size=64),
        "lie_glnet.*": _UNTRAINED,  # last and starred, or timm makes the first entry with weights the default
    }
)


@register_model
def lie_glnet(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """A reconstruction of the Lie Group global-local network. It has no ImageNet weights."""
    return build(LieGLNet, "lie_glnet", pretrained, **kwargs)
