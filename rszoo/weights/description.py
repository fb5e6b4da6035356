"""What a model says about itself: its input, its classes and what it was trained on."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rszoo.tasks import Task, task_of


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized, never cropped, then mapped to ``(value / value_max - mean) / std``."""

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: str = "uint8"  # of the training images
    value_max: float = 255.0
    value_range: tuple[float, float] = (0.0, 255.0)
    band_names: tuple[str, ...] | None = None
    # These change no result of training, so they stay out of the repr, by which a run is known.
    band_units: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    reflectance: float | None = dataclasses.field(default=None, repr=False)  # that `value_max` stands for

    @property
    def bands(self) -> int:
        return len(self.mean)

    @property
    def is_rgb(self) -> bool:
        return (self.bands, self.dtype) == (3, "uint8")

    def normalize(self, images: Tensor) -> Tensor:
        """(B, C, H, W) in stored values, of any type, to float32 model input."""
        return self.normalizer(images.device)(images)

    def normalizer(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        """`normalize` for many batches. Copying its constants makes the host wait, so that is done once."""
        mean, std = (
            torch.tensor(v, device=device).view(1, -1, 1, 1) * self.value_max for v in (self.mean, self.std)
        )
        return lambda images: images.float().sub(mean).div_(std)


@dataclasses.dataclass(frozen=True)
class Description:
    preprocessing: Preprocessing
    class_names: tuple[str, ...] | None = None
    recipe: dict[str, Any] | None = None
    trained_on: str = ""  # packed fingerprints of the training images; see rszoo.data.fingerprints
    history_known: bool = True  # false if the weights may have seen scenes beyond `trained_on`
    # The side of a training scene, in its own pixels and on the ground. They change no result of training,
    # so they stay out of the repr, by which a run is known.
    scene_pixels: int | None = dataclasses.field(default=None, repr=False)
    scene_metres: float | None = dataclasses.field(default=None, repr=False)
    footprints: str = dataclasses.field(default="", repr=False)  # of the training images; see imagery.places

    coarsest: float | None = dataclasses.field(default=None, repr=False)  # see training.resolution
    # For a model that names the centre of a tile: the side of a map's cell, as a share of the tile's.
    map_step: float | None = dataclasses.field(default=None, repr=False)
    class_codes: tuple[int, ...] | None = dataclasses.field(default=None, repr=False)  # of a label raster
    multi_label: bool = dataclasses.field(default=False, repr=False)
    familiarity: dict[str, Any] | None = dataclasses.field(
        default=None, repr=False
    )  # see inference.familiarity

    @property
    def task(self) -> Task:
        return task_of(self.multi_label)

    def after_changes(self, model: nn.Module) -> "Description":
        """What still holds for `model`, which has these weights but may have other bands or a new head."""
        preprocessing, names = _implied(model).preprocessing, self.class_names
        same_bands = preprocessing.bands == self.preprocessing.bands
        same_head = getattr(model, "num_classes", None) == len(names or ())
        return dataclasses.replace(
            self,
            preprocessing=self.preprocessing if same_bands else preprocessing,
            class_names=names if same_head else None,
            familiarity=self.familiarity if same_bands and same_head else None,
        )


def describe(model: nn.Module) -> Description:
    """The description that a model was loaded with, or else the one that timm's config implies."""
    stored = getattr(model, "description", None)
    return stored if isinstance(stored, Description) else _implied(model)


def _implied(model: nn.Module) -> Description:
    config: dict[str, Any] = getattr(model, "pretrained_cfg", {})
    mean, std = config.get("mean", (0.485, 0.456, 0.406)), config.get("std", (0.229, 0.224, 0.225))
    # The config describes the source weights, and is stale once `in_chans` or `num_classes` has changed.
    bands = next((m.in_channels for m in model.modules() if isinstance(m, nn.Conv2d)), len(mean))
    if bands != len(mean):
        mean, std = ([sum(values) / len(values)] * bands for values in (mean, std))
    names = config.get("label_names")
    named = isinstance(names, list | tuple) and len(names) == getattr(model, "num_classes", None)
    size = config.get("input_size", (3, 224, 224))[-1]
    # Registered weights, and those in timm's own repositories, come from general photographs.
    known = not config.get("source") or config.get("hf_hub_id", "").startswith("timm/")
    class_names = tuple(map(str, names)) if names and named else None
    return Description(Preprocessing(size, tuple(mean), tuple(std)), class_names, history_known=known)
