"""timm's model interface, written once."""

from typing import Any

from timm.layers import SelectAdaptivePool2d
from timm.models._features import feature_take_indices
from torch import Tensor, nn

from rszoo.errors import RszooError


class Network(nn.Module):
    """A subclass computes its maps in `stages`, lists them in `feature_info`, and calls `add_head`."""

    feature_info: list[dict[str, Any]]
    num_features: int  # channels of `forward_features`
    classifier: nn.Module
    second_order = False  # whether the head pools products of channels, which changes how it is explained

    def stages(self, x: Tensor) -> list[Tensor]:
        """One map for each entry of `feature_info`."""
        raise NotImplementedError

    def add_head(self, num_classes: int, drop_rate: float, pool: str | nn.Module, width: int = 0) -> None:
        """`pool` is one of timm's poolings by name, or a module that turns a map into `width` numbers."""
        self.global_pool = SelectAdaptivePool2d() if isinstance(pool, str) else pool
        self.head_hidden_size = width
        self.head_norm: nn.Module = nn.Identity()
        self.head_drop = nn.Dropout(drop_rate)
        self.reset_classifier(num_classes, pool if isinstance(pool, str) else None)

    def get_classifier(self) -> nn.Module:
        return self.classifier

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        if global_pool is not None:
            if not isinstance(self.global_pool, SelectAdaptivePool2d):
                raise RszooError(f"{type(self).__name__} has its own pooling, and takes no global_pool.")
            if global_pool != self.global_pool.pool_type or not self.head_hidden_size:
                self.global_pool = SelectAdaptivePool2d(pool_type=global_pool, flatten=bool(global_pool))
                self.head_hidden_size = self.num_features * self.global_pool.feat_mult()
                self.head_norm = self._placed(self.new_head_norm() if global_pool else nn.Identity())
        self.num_classes = num_classes
        self.classifier = self._placed(self.new_classifier() if num_classes else nn.Identity())

    def _placed(self, layer: nn.Module) -> nn.Module:
        return layer.to(next(self.parameters())).train(self.training)

    def new_head_norm(self) -> nn.Module:
        return nn.Identity()

    def new_classifier(self) -> nn.Module:
        return nn.Linear(self.head_hidden_size, self.num_classes)

    def forward_intermediates(
        self,
        x: Tensor,
        indices: int | list[int] | None = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """As in timm. No model here has a norm after its last map, and all stages always run."""
        if output_fmt != "NCHW":
            raise RszooError(f"Feature maps are NCHW, not {output_fmt}.")
        maps = self.stages(x)
        chosen = [maps[index] for index in feature_take_indices(len(maps), indices)[0]]
        return chosen if intermediates_only else (self.last_map(maps), chosen)

    def prune_intermediate_layers(
        self, indices: int | list[int] = 1, prune_norm: bool = False, prune_head: bool = True
    ) -> list[int]:
        if prune_head:
            self.add_head(0, 0.0, "")
        return feature_take_indices(len(self.feature_info), indices)[0]

    def last_map(self, maps: list[Tensor]) -> Tensor:
        """What the head receives."""
        return maps[-1]

    def forward_features(self, x: Tensor) -> Tensor:
        return self.last_map(self.stages(x))

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = self.head_drop(self.head_norm(self.global_pool(x)))
        return x if pre_logits else self.classifier(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


def feature_info(*maps: tuple[str, int, int]) -> list[dict[str, Any]]:
    """From (the module that puts it out, channels, stride) of each map."""
    return [{"module": module, "num_chs": channels, "reduction": stride} for module, channels, stride in maps]
