"""What is to be trained: a model and a recipe, with the input and head that the data calls for."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import timm
import torch
from torch import nn

from rszoo.data.survey import PixelFormat, Survey
from rszoo.errors import RszooError
from rszoo.inference.heads import fits_itself
from rszoo.models.factory import (
    Source,
    create_model,
    declared_inputs,
    has_weights,
    needs_network,
    registered_config,
    short_name,
    stored_arguments,
)
from rszoo.own_networks import OwnNetwork, takes_size, try_network
from rszoo.training.bands import SharedBands, shared_bands
from rszoo.training.recipes import Recipe


def default_recipe(source: Source, model_args: dict[str, Any]) -> str:
    if isinstance(source, OwnNetwork):
        return "finetune" if source.has_weights and not isinstance(source.maker, nn.Module) else "scratch"
    if not has_weights(source):
        return "scratch"
    with torch.device("meta" if timm.is_model(source) else "cpu"):
        return "probe" if fits_itself(_create(source, False, num_classes=2, **model_args)) else "finetune"


def _create(source: Source, pretrained: bool, **arguments: Any) -> nn.Module:
    try:
        return create_model(source, pretrained, **arguments)
    except TypeError as error:
        if "unexpected keyword" not in str(error):
            raise
        raise RszooError(f"{source} does not take the argument {str(error).rpartition(' ')[2]}.") from error


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """It holds neither images nor weights, and serves every split."""

    source: Source
    model_args: dict[str, Any]
    recipe: Recipe
    pixel_format: PixelFormat
    scene_side: int
    classes: int
    shared: SharedBands | None = None

    @classmethod
    def of(cls, source: Source, model_args: dict[str, Any], recipe: Recipe, survey: Survey) -> "TrainingPlan":
        if stored := needs_network(source):
            raise RszooError(
                f"To train {stored} further, give a function that builds it and loads those weights."
            )
        if (
            isinstance(source, OwnNetwork)
            and recipe.probe
            and not (source.has_weights and hasattr(source.create(**model_args), "forward_head"))
        ):
            raise RszooError(
                f"{source} cannot be probed: that needs pretrained weights, and timm's forward_features, "
                "forward_head and get_classifier. Use the scratch or the finetune recipe."
            )
        if recipe.pretrained and not has_weights(source) and not isinstance(source, OwnNetwork):
            raise RszooError(
                f"{source} has no pretrained weights, which the {recipe.name} recipe starts from. "
                "Use the scratch recipe."
            )
        if recipe.pretrained is False and isinstance(source, str) and not timm.is_model(source):
            raise RszooError(f"The {recipe.name} recipe takes an architecture's name, not saved weights.")
        shared = (
            None
            if recipe.pretrained is False
            else shared_bands(declared_inputs(source), short_name(source), survey)
        )
        classes = len(survey.scenes.class_names)
        plan = cls(source, model_args, recipe, survey.pixel_format(), survey.side, classes, shared)
        if isinstance(source, OwnNetwork):
            plan.create(0)
        return plan

    @property
    def bands(self) -> int:
        return len(self.shared.names) if self.shared else self.pixel_format.bands

    @property
    def name(self) -> str:
        return short_name(self.source)

    @property
    def pretrained(self) -> bool:
        return self.recipe.pretrained is not False and has_weights(self.source)

    @property
    def track(self) -> Literal["probe", "finetune", "scratch"]:
        return "probe" if not self.recipe.epochs else "finetune" if self.pretrained else "scratch"

    @functools.cached_property
    def _config(self) -> dict[str, Any]:
        if isinstance(self.source, OwnNetwork):
            return self._own_config()
        if timm.is_model(self.source):
            return registered_config(self.source)
        return getattr(create_model(self.source), "pretrained_cfg")  # noqa: B009

    def _own_config(self) -> dict[str, Any]:
        """Found by trial: the first size that a user's network takes, and whether it takes no smaller one."""
        model = self._built(0)

        def takes(size: int) -> bool:
            return takes_size(model, self.bands, size)

        usual = self._size_for(224)
        sizes = (
            [usual, self.scene_side, 224] if self.recipe.max_enlargement or not self.recipe.image_size else []
        )
        size = next(filter(takes, sizes), usual)
        fixed = size != usual or not takes(max(16 * round(size * 0.75 / 16), 32)) or not takes(size + 16)
        return {"input_size": (self.bands, size, size), "fixed_input_size": fixed}

    @property
    def fixed_size(self) -> bool:
        """Whether the model takes only the size it was built for, as most transformers do."""
        return bool(self._config.get("fixed_input_size"))

    @functools.cached_property
    def size(self) -> int:
        own = self._config.get("input_size", (224,))[-1]
        return own if self.fixed_size and self.recipe.max_enlargement else self._size_for(own)

    def _size_for(self, own: int) -> int:
        if (enlargement := self.recipe.max_enlargement) is None or self.recipe.image_size is None:
            return self.recipe.image_size or own
        return min(self.recipe.image_size, max(64, 32 * round(self.scene_side * enlargement / 32)))

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """What timm needs to build this model again."""
        size = {"img_size": self.size} if isinstance(self.source, str) and self.fixed_size else {}
        return {
            **stored_arguments(self.source),
            **self.model_args,
            "in_chans": self.bands,
            **size,
        }

    def _built(self, seed: int) -> nn.Module:
        bands = self.shared.inputs.bands if self.shared else self.bands
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return _create(
                self.source,
                self.pretrained,
                **self.arguments | {"num_classes": self.classes, "in_chans": bands},
            )

    def create(self, seed: int) -> nn.Module:
        """The starting weights, which depend on `seed` alone."""
        model = self._built(seed)
        if self.shared:
            self.shared.adapt(model)
        if isinstance(self.source, OwnNetwork):
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                try_network(model, self.bands, self.size, self.classes)
        if self.recipe.epochs and fits_itself(model):
            raise RszooError(f"{self.source} does not learn by gradients. Use the probe recipe.")
        return model.eval()
