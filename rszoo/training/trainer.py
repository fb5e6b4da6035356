"""From a blueprint and a split to a trained model and its answers. `train` and `benchmark` both use this."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rszoo.data import fingerprints
from rszoo.data.reading import Reader
from rszoo.data.scenes import labels_for
from rszoo.data.splits import Split
from rszoo.engine import Engine
from rszoo.files import digest
from rszoo.hardware import describe_device
from rszoo.inference.optimizing import optimize
from rszoo.models.factory import create_model, resolve, short_name
from rszoo.progress import note
from rszoo.training.blueprint import Blueprint
from rszoo.training.features import weights_digest
from rszoo.training.heads import head_layers
from rszoo.training.loop import History, Loop
from rszoo.training.probe import Probe
from rszoo.training.recipes import get_recipe
from rszoo.training.reporting import UNKNOWN_HISTORY
from rszoo.training.scoring import probabilities
from rszoo.training.step import Teacher
from rszoo.weights.description import Description, describe
from rszoo.weights.folder import save_model

_WIDE_HEAD = 8192  # inputs. A head on covariances learns too slowly by gradients, so it starts from a probe.


@dataclass(frozen=True, eq=False)
class Trained:
    model: nn.Module
    description: Description
    split: Split  # without the test images that the starting weights, or the teacher, had seen
    history: History = field(default_factory=list)
    details: dict[str, float] = field(default_factory=dict)  # such as a forest's out-of-bag error


class Trainer:
    def __init__(self, blueprint: Blueprint, engine: Engine) -> None:
        self.blueprint, self.engine = blueprint, engine

    @functools.cached_property
    def start(self) -> nn.Module:
        """The starting weights of seed 0. A probe uses these for every split."""
        return self.blueprint.create(0)

    @functools.cached_property
    def identity(self) -> str:
        """Changes with anything but the split and the seed that can change a result."""
        blueprint, name = self.blueprint, self.blueprint.recipe.teacher
        teacher = create_model(name, pretrained=True) if name else None
        taught = None if teacher is None else describe(teacher)
        return digest(
            (weights_digest(self.start), describe(self.start)) if blueprint.pretrained else blueprint.source,
            taught and (weights_digest(teacher, with_head=bool(taught.trained_on)), taught),
            blueprint.arguments,
            blueprint.recipe.settings(),
            blueprint.survey.fingerprint,
            self.engine.precision,
            *([blueprint.recipe.deviation_floor] if self._starts_from_probe else []),
        )

    @property
    def notes(self) -> list[str]:
        if self.blueprint.recipe.grid_sampling:
            return ["The score is a vote over 14 patches of each image. Cost and speed are those of one."]
        return [] if self.blueprint.recipe.epochs else self._probe.notes

    @property
    def _starts_from_probe(self) -> bool:
        layers = head_layers(self.start) if self.blueprint.pretrained else []
        return self.blueprint.recipe.probe or any(layer.weight[0].numel() > _WIDE_HEAD for layer in layers)

    @functools.cached_property
    def _probe(self) -> Probe:
        return Probe(self.blueprint, self.start, self.engine)

    def fit(self, split: Split, seed: int, checkpoints: Path) -> Trained:
        """Train on `split.train`, resuming from what the folder `checkpoints` holds."""
        blueprint, recipe = self.blueprint, self.blueprint.recipe
        model = blueprint.create(seed) if recipe.epochs else self.start
        description = blueprint.describe(model, split.train)
        split = split.unseen_by(describe(model).trained_on, blueprint.survey)
        if not recipe.epochs:
            details = self._probe.fit(description.preprocessing, split.train, seed)
            return Trained(model, description, split, details=details)

        teacher = None
        if recipe.teacher:
            teacher, taught = self._teacher(recipe.teacher, split, seed, checkpoints / "teacher")
            split = taught.split
            seen = np.concatenate(
                [fingerprints.unpack(d.trained_on) for d in (description, taught.description)]
            )
            known = description.history_known and taught.description.history_known
            description = replace(description, trained_on=fingerprints.pack(seen), history_known=known)
        if self._starts_from_probe:
            Probe(blueprint, model, self.engine).fit(description.preprocessing, split.train, seed)
        elif blueprint.pretrained:
            for layer in head_layers(
                model
            ):  # a random head's first gradients would scramble the layers below
                for parameter in layer.parameters():
                    nn.init.zeros_(parameter)
        loop = Loop(blueprint, model, description.preprocessing, split, seed, self.engine, teacher)
        return Trained(model, description, split, loop.run(checkpoints / "checkpoint.safetensors"))

    def answer(self, trained: Trained) -> tuple[np.ndarray, str]:
        """The probabilities of the test images for the latest `fit`, and the precision behind them."""
        if not self.blueprint.recipe.epochs:
            return self._probe.probabilities(trained.split.test), self._probe.precision
        reader = Reader(trained.description.preprocessing)
        tta = "grid" if self.blueprint.recipe.grid_sampling else "none"
        return probabilities(
            trained.model, reader, self.blueprint.scenes, trained.split.test, self.engine, tta
        )

    def facts(self, trained: Trained, ratio: float | None, seed: int, precision: str) -> dict[str, Any]:
        """What a report and a model card say of a run."""
        blueprint, split = self.blueprint, trained.split
        notes = self.notes + [UNKNOWN_HISTORY] * (not trained.description.history_known)
        return {
            "model": short_name(blueprint.source),
            "data": blueprint.scenes.name + " (synthetic)" * blueprint.scenes.synthetic,
            "recipe": blueprint.recipe.name,
            "train_ratio": ratio,
            "seed": seed,
            "split": split.name(blueprint.survey),
            "image_size": blueprint.size,
            "train_images": len(split.train),
            "test_images": len(split.test),
            "left_out": len(split.left_out),
            **trained.details,
            "precision": precision,
            "hardware": describe_device(self.engine.device),
            "note": " ".join(notes) or None,
        }

    def save(self, folder: Path, trained: Trained, facts: dict[str, Any]) -> None:
        rest = {key: value for key, value in facts.items() if key != "recipe"}  # it is in the description
        save_model(folder, trained.model, self.blueprint.arguments, trained.description, rest)

    def _teacher(self, name: str, split: Split, seed: int, checkpoints: Path) -> tuple[Teacher, Trained]:
        """A model trained by rszoo teaches as it is. Any other is first fine-tuned on the same images."""
        blueprint, source = self.blueprint, resolve(name)
        model = create_model(source, pretrained=True)
        if (stored := describe(model)).trained_on:
            Reader(stored.preprocessing)(blueprint.scenes.picture(0), blueprint.scenes.names[0])  # must fit
            taught = Trained(model, stored, split.unseen_by(stored.trained_on, blueprint.survey))
        else:
            note(f"Fine-tuning the teacher, {name}.")
            shortened = {} if blueprint.recipe.min_steps else {"epochs": min(blueprint.recipe.epochs, 8)}
            size = None if blueprint.recipe.max_enlargement else blueprint.size
            recipe = get_recipe("finetune", source, image_size=size, **shortened)
            plan = replace(blueprint, source=source, model_args={}, recipe=recipe)
            taught = Trainer(plan, self.engine).fit(split, seed, checkpoints)

        preprocessing = taught.description.preprocessing
        _, firsts = np.unique(blueprint.scenes.labels, return_index=True)
        labels = labels_for(blueprint.scenes, firsts, taught.description.class_names or ())
        columns = torch.from_numpy(labels).to(self.engine.device)
        normalize = preprocessing.normalizer(self.engine.device)
        fixed_size = getattr(taught.model, "pretrained_cfg").get("fixed_input_size")  # noqa: B009
        example = torch.randn(2, preprocessing.bands, *(preprocessing.size,) * 2, generator=torch.Generator())
        precision = self.engine.requested_precision
        fast: Any = optimize(
            taught.model, example, device=self.engine.device, precision=precision, runtime="torch"
        )

        def teach(images: Tensor) -> Tensor:
            side = (
                preprocessing.size
                if fixed_size
                else round(images.shape[-1] * preprocessing.size / blueprint.size)
            )
            resized = functional.interpolate(normalize(images), side, mode="bilinear", antialias=True)
            return fast(resized).index_select(1, columns).softmax(1)

        return teach, taught
