"""From a plan and a split to a trained model and its test probabilities. `train` and `benchmark` use this."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from rszoo.cache import digest
from rszoo.data.conversion import Converter
from rszoo.data.fingerprints import pack, unpack
from rszoo.data.splits import Split
from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.hardware import describe_device
from rszoo.imagery.places import pack_outlines, unpack_outlines
from rszoo.models.factory import create_model, resolve
from rszoo.own_networks import OwnNetwork
from rszoo.progress import note
from rszoo.training.descent.batches import Batches
from rszoo.training.descent.freezing import freeze_early_layers
from rszoo.training.descent.loop import History, descend
from rszoo.training.descent.step import Step
from rszoo.training.describing import trained_description
from rszoo.training.features import weights_digest
from rszoo.training.heads import clear_head, head_layers
from rszoo.training.network_code import code_digest
from rszoo.training.plan import TrainingPlan
from rszoo.training.probe import Probe
from rszoo.training.recipes import get_recipe
from rszoo.training.scoring import UNKNOWN_HISTORY, score_scenes
from rszoo.training.teacher import as_teacher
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
    """A run calls `fit`, `test`, `facts` and `save`, in that order."""

    def __init__(self, plan: TrainingPlan, survey: Survey, engine: Engine) -> None:
        self.plan, self.survey, self.engine = plan, survey, engine

    @functools.cached_property
    def identity(self) -> str:
        """Changes with anything but the split and the seed that can change a result."""
        plan, name, own = self.plan, self.plan.recipe.teacher, isinstance(self.plan.source, OwnNetwork)
        teacher = create_model(name, pretrained=True) if name else None
        taught = None if teacher is None else describe(teacher)
        return digest(
            (weights_digest(self._start), describe(self._start)) if plan.pretrained or own else plan.source,
            taught and (weights_digest(teacher, with_head=bool(taught.trained_on)), taught),
            plan.arguments,
            plan.recipe.settings(),
            self.survey.digest,
            self.engine.precision,
            *([plan.recipe.deviation_floor] if self._starts_from_probe else []),
            *filter(None, [self.survey.grouping.digest]),
        )

    @functools.cached_property
    def code(self) -> str:
        """Changes with the code of the network, which `identity` leaves out."""
        return code_digest(self._start, getattr(self.plan.source, "maker", None))

    def fit(self, split: Split, seed: int, checkpoints: Path) -> Trained:
        """Train on `split.train`, resuming from what the folder `checkpoints` holds."""
        plan, recipe, survey, engine = self.plan, self.plan.recipe, self.survey, self.engine
        model = plan.create(seed) if recipe.epochs else self._start
        description = trained_description(describe(model), plan, survey, split.train)
        preprocessing, split = description.preprocessing, split.unseen_by(describe(model), survey)
        if not recipe.epochs:
            details = self._probe.fit(preprocessing, split.train, recipe.deviation_floor, seed)
            return Trained(model, description, split, details=details)

        teacher = None
        if recipe.teacher:
            taught = self._fit_teacher(recipe.teacher, split, seed, checkpoints / "teacher")
            teacher = as_teacher(taught.model, taught.description, survey.scenes, plan.size, engine)
            seen = pack(
                np.concatenate([unpack(each.trained_on) for each in (description, taught.description)])
            )
            known = description.history_known and taught.description.history_known
            places = [unpack_outlines(each.footprints) for each in (description, taught.description)]
            description, split = (
                replace(
                    description,
                    trained_on=seen,
                    footprints=pack_outlines(np.concatenate(places)),
                    history_known=known,
                ),
                taught.split,
            )
        if self._starts_from_probe:
            self._new_probe(model).fit(preprocessing, split.train, recipe.deviation_floor, seed)
        elif plan.pretrained:  # a random head's first gradients would scramble the layers below
            clear_head(model, description.task.first_logits(survey.scenes.targets[split.train]))

        batches = Batches(
            survey.scenes, split, preprocessing, recipe, not plan.fixed_size, seed, engine, plan.scene_side
        )
        frozen = []
        if plan.pretrained and preprocessing.is_rgb:  # for other bands or depths, the early layers must learn
            frozen = freeze_early_layers(model, batches.side, recipe.frozen_stride)
        step = Step(model, recipe, preprocessing, engine, teacher, frozen, description.task)
        return Trained(
            model, description, split, descend(step, batches, checkpoints / "checkpoint.safetensors")
        )

    def test(self, trained: Trained) -> tuple[np.ndarray, str]:
        """The probabilities of the test images for the latest `fit`, and the precision behind them."""
        if not self.plan.recipe.epochs:
            return self._probe.probabilities(trained.split.test), self._probe.precision
        converter = Converter(trained.description.preprocessing)
        tta = "grid" if self.plan.recipe.grid_sampling else "none"
        return score_scenes(
            trained.model, converter, self.survey.scenes, trained.split.test, self.engine, tta
        )

    def facts(self, trained: Trained, ratio: float | None, seed: int, precision: str) -> dict[str, Any]:
        """What a report and a model card say of a run."""
        split, notes = (
            trained.split,
            self.notes if trained.description.history_known else [*self.notes, UNKNOWN_HISTORY],
        )
        return {
            "model": self.plan.name,
            "data": self.survey.scenes.title,
            "recipe": self.plan.recipe.name,
            "train_ratio": ratio,
            "seed": seed,
            "split": split.name(self.survey),
            "image_size": self.plan.size,
            "train_images": len(split.train),
            "test_images": len(split.test),
            "left_out": len(split.left_out),
            "held_apart": self.survey.grouping.held_apart,
            **trained.details,
            "precision": precision,
            "hardware": describe_device(self.engine.device),
            "note": " ".join(notes) or None,
        }

    def save(self, folder: Path, trained: Trained, facts: dict[str, Any]) -> None:
        rest = {key: value for key, value in facts.items() if key != "recipe"}  # it is in the description
        save_model(folder, trained.model, self.plan.arguments, trained.description, rest)

    @property
    def notes(self) -> list[str]:
        if isinstance(source := self.plan.source, OwnNetwork) and source.has_weights:
            return ["It starts from weights of its own, whose training images rszoo does not know."]
        if self.plan.recipe.grid_sampling:
            return ["The score is a vote over 14 patches of each image. Cost and speed are those of one."]
        return [] if self.plan.recipe.epochs else self._probe.notes

    @functools.cached_property
    def _start(self) -> nn.Module:
        """The starting weights of seed 0. A probe uses these for every split."""
        return self.plan.create(0)

    @property
    def _starts_from_probe(self) -> bool:
        layers = head_layers(self._start) if self.plan.pretrained else []
        return self.plan.recipe.probe or any(layer.weight[0].numel() > _WIDE_HEAD for layer in layers)

    @functools.cached_property
    def _probe(self) -> Probe:
        return self._new_probe(self._start)

    def _new_probe(self, model: nn.Module) -> Probe:
        return Probe(
            model,
            self.plan.model_args,
            self.plan.pretrained,
            self.plan.size,
            self.plan.bands,
            self.survey,
            self.engine,
        )

    def _fit_teacher(self, name: str, split: Split, seed: int, checkpoints: Path) -> Trained:
        """A model trained by rszoo teaches as it is. Any other is first fine-tuned on the same images."""
        recipe, source = self.plan.recipe, resolve(name)
        model = create_model(source, pretrained=True).eval()
        if (stored := describe(model)).trained_on:
            next(Converter(stored.preprocessing).images(self.survey.scenes, [0]))  # the images must fit it
            return Trained(model, stored, split.unseen_by(stored, self.survey))
        note(f"Fine-tuning the teacher, {name}.")
        shortened = {} if recipe.min_steps else {"epochs": min(recipe.epochs, 8)}
        recipe = get_recipe(
            "finetune", source, image_size=None if recipe.max_enlargement else self.plan.size, **shortened
        )
        plan = TrainingPlan.of(source, {}, recipe, self.survey)
        return Trainer(plan, self.survey, self.engine).fit(split, seed, checkpoints)
