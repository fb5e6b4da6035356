"""Recipes are data. Add one by adding a row to `RECIPES`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rszoo.errors import RszooError, unknown
from rszoo.models.factory import Source, finetune_settings


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    pretrained: bool | None = True  # None: if the model has weights
    probe: bool = False  # first fit the head on frozen features
    # A probe adds this share of the mean deviation to that of a sparse feature. See `fit_linear`.
    deviation_floor: float = Field(default=1.0, ge=0)
    epochs: int = Field(default=0, ge=0)  # of gradient descent
    min_steps: int = Field(
        default=0, ge=0
    )  # a small data set gets more epochs, until it has had this many steps

    image_size: int | None = Field(default=None, ge=16, le=4096)  # None: the model's own
    max_enlargement: float | None = Field(default=None, gt=0)  # lowers `image_size` for small images
    crop: float = Field(default=1.0, gt=0, le=1)  # train on random squares with this share of the side
    quick_start: float = Field(default=0.0, ge=0, lt=1)  # the share of steps on squares of half that side
    rotations: bool = True  # the eight rotations and mirrors
    saturation: float = Field(default=1.0, ge=1)
    grid_sampling: bool = False  # train on random multi-scale patches, and let all of them vote at test

    haze: bool = False  # add or remove it, so that a model of RGB reflectance takes any processing level
    coarsest: float = Field(default=1.0, ge=1)  # show some images with pixels up to so many times larger
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    batch_size: int = Field(default=32, ge=2)  # for each process
    learning_rate: float = Field(default=1e-3, gt=0)
    scale_rate: bool = False  # lower the rate of pretrained layers by the size of their weights
    schedule: Literal["cosine", "step", "constant"] = "cosine"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0.05, ge=0)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    clip_gradients: float | None = Field(default=None, gt=0)
    frozen_stride: int = Field(default=0, ge=0)  # pretrained layers up to this stride do not train
    teacher: str | None = None
    balanced: bool = True  # let classes of very different sizes count alike
    hold_out: bool = False  # keep some images out of the first epochs, to calibrate on. `train` sets it.

    def settings(self) -> dict[str, Any]:
        """The fields that have an effect, for records and model cards."""
        if not self.epochs:
            used = {"name", "pretrained", "image_size", "deviation_floor"}
            return self.model_dump(include=used if self.balanced else {*used, "balanced"})
        unused = {"quick_start": not self.quick_start, "deviation_floor": not self.probe}
        unused |= {"haze": not self.haze, "coarsest": self.coarsest == 1}
        unused |= {"balanced": self.balanced, "hold_out": not self.hold_out}
        return self.model_dump(exclude={field for field, idle in unused.items() if idle})


_FINETUNE: dict[str, Any] = {
    "min_steps": 150,
    "image_size": 192,
    "max_enlargement": 2,
    "crop": 0.75,
    "scale_rate": True,
    "frozen_stride": 8,
}
_PAPER: dict[str, Any] = {"image_size": 224, "label_smoothing": 0.0}

RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(name="probe", probe=True),
        Recipe(name="finetune", **_FINETUNE, epochs=8),
        Recipe(
            name="scratch",
            pretrained=False,
            epochs=60,
            min_steps=1000,
            image_size=224,
            max_enlargement=1,
            clip_gradients=1.0,
        ),
        Recipe(name="distill", **_FINETUNE, epochs=16, teacher="densenet121.tv_in1k"),
        Recipe(
            name="rdn-paper",
            **_PAPER,
            epochs=300,
            optimizer="adam",
            batch_size=64,
            learning_rate=0.01,
            schedule="step",
            weight_decay=2e-4,
        ),
        Recipe(
            name="lie-paper",
            **_PAPER,
            pretrained=None,
            epochs=100,
            saturation=1.7,
            grid_sampling=True,
            optimizer="sgd",
            batch_size=16,
            schedule="constant",
            momentum=0.73,
            weight_decay=5e-4,
        ),
        Recipe(
            name="poep-paper",
            **_PAPER,
            probe=True,
            epochs=10,
            optimizer="adam",
            batch_size=64,
            learning_rate=1e-5,
            schedule="constant",
            weight_decay=5e-4,
        ),
    )
}


def require_settings(changes: dict[str, Any]) -> None:
    known = [field for field in Recipe.model_fields if field != "name"]
    if strangers := changes.keys() - set(known):
        raise unknown("setting", min(strangers), known)


def get_recipe(name: str, source: Source | None = None, /, **settings: Any) -> Recipe:
    """The named recipe, for the model `source`, with some fields changed. A setting of None is no change."""
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    changes = {key: value for key, value in settings.items() if value is not None}
    require_settings(changes)
    if not RECIPES[name].epochs and (idle := changes.keys() - {*RECIPES[name].settings(), "balanced"}):
        raise RszooError(f"The {name} recipe takes no gradient steps, so it has no {min(idle)} to set.")
    # A number that the user gives is used as it is.
    exact = {"epochs": ("min_steps", 0), "image_size": ("max_enlargement", None)}
    exact |= {"learning_rate": ("scale_rate", False)}
    changes = dict(rule for key, rule in exact.items() if key in changes) | changes
    if source and name in ("finetune", "distill"):
        changes = finetune_settings(source) | changes
    try:
        recipe = Recipe(**RECIPES[name].model_dump() | changes)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RszooError(f"{problem['loc'][0]} cannot be {problem['input']!r}: {problem['msg']}.") from error
    if not (recipe.epochs or recipe.probe):
        raise RszooError(f"The {name} recipe needs at least one epoch.")
    return recipe
