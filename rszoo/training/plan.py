"""What is to be trained: a model and a recipe, with the input and head that the data calls for."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import timm
import torch
from torch import nn

from rszoo.data.survey import PixelFormat, Survey
from rszoo.errors import RszooError
from rszoo.models.factory import create_model, has_weights, registered_config, short_name, stored_arguments
from rszoo.training.heads import fits_itself
from rszoo.training.recipes import Recipe


def default_recipe(source: str, model_args: dict[str, Any]) -> str:
    if not has_weights(source):
        return "scratch"
    with torch.device("meta" if timm.is_model(source) else "cpu"):
        return "probe" if fits_itself(_create(source, False, num_classes=2, **model_args)) else "finetune"


def _create(source: str, pretrained: bool, **arguments: Any) -> nn.Module:
    try:
        return create_model(source, pretrained, **arguments)
    except TypeError as error:
        if "unexpected keyword" not in str(error):
            raise
        raise RszooError(f"{source} does not take the argument {str(error).rpartition(' ')[2]}.") from error


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """It holds neither images nor weights, and serves every split."""

    source: str  # as `resolve` gives it
    model_args: dict[str, Any]
    recipe: Recipe
    pixel_format: PixelFormat
    scene_side: int
    classes: int

    @classmethod
    def of(cls, source: str, model_args: dict[str, Any], recipe: Recipe, survey: Survey) -> "TrainingPlan":
        if recipe.pretrained and not has_weights(source):
            raise RszooError(
                f"{source} has no pretrained weights, which the {recipe.name} recipe starts from. "
                "Use the scratch recipe."
            )
        if recipe.pretrained is False and not timm.is_model(source):
            raise RszooError(f"The {recipe.name} recipe takes an architecture's name, not saved weights.")
        return cls(
            source, model_args, recipe, survey.pixel_format(), survey.side, len(survey.scenes.class_names)
        )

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
        if timm.is_model(self.source):
            return registered_config(self.source)
        return getattr(create_model(self.source), "pretrained_cfg")  # noqa: B009

    @property
    def fixed_size(self) -> bool:
        """Whether the model takes only the size it was built for, as most transformers do."""
        return bool(self._config.get("fixed_input_size"))

    @functools.cached_property
    def size(self) -> int:
        own, enlargement = self._config.get("input_size", (224,))[-1], self.recipe.max_enlargement
        if enlargement is None or self.recipe.image_size is None:
            return self.recipe.image_size or own
        if self.fixed_size:
            return own
        return min(self.recipe.image_size, max(64, 32 * round(self.scene_side * enlargement / 32)))

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """What timm needs to build this model again."""
        size = {"img_size": self.size} if self.fixed_size else {}
        return {
            **stored_arguments(self.source),
            **self.model_args,
            "in_chans": self.pixel_format.bands,
            **size,
        }

    def create(self, seed: int) -> nn.Module:
        """The starting weights, which depend on `seed` alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            model = _create(self.source, self.pretrained, **self.arguments | {"num_classes": self.classes})
        if self.recipe.epochs and fits_itself(model):
            raise RszooError(f"{self.source} does not learn by gradients. Use the probe recipe.")
        return model.eval()
