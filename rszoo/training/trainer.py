"""From a plan and a split to a trained model and its test probabilities. `train` and `benchmark` use this."""

import copy
import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rszoo.cache import digest
from rszoo.data.conversion import Converter
from rszoo.data.fingerprints import pack, unpack
from rszoo.data.splits import Split
from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.hardware import describe_device
from rszoo.imagery.places import pack_outlines, unpack_outlines
from rszoo.inference.heads import clear_head, head_layers, output_layers
from rszoo.labels.balance import sample_weights
from rszoo.models.factory import create_model, resolve
from rszoo.own_networks import OwnNetwork
from rszoo.progress import note
from rszoo.training.calibration import familiarity, fit_temperature, held_out, set_temperature
from rszoo.training.descent.batches import Batches
from rszoo.training.descent.freezing import freeze_early_layers
from rszoo.training.descent.loop import History, descend
from rszoo.training.descent.step import Step
from rszoo.training.describing import trained_description
from rszoo.training.frozen.features import weights_digest
from rszoo.training.frozen.pool import Learned, Pool
from rszoo.training.frozen.probe import Probe
from rszoo.training.network_code import code_digest
from rszoo.training.plan import TrainingPlan
from rszoo.training.recipes import get_recipe
from rszoo.training.scoring import UNKNOWN_HISTORY, score_scenes
from rszoo.training.teacher import as_teacher
from rszoo.weights.description import Description, describe
from rszoo.weights.folder import save_model

_WIDE_HEAD = 8192  # inputs. A head on covariances learns too slowly by gradients, so it starts from a probe.
_HELD_OUT = 0.1  # of the training images, for the first epochs
_PROBE_DRAWS, _ENOUGH = 4, 300  # heads, and held-out images, for a probe's temperature


@dataclass(frozen=True, eq=False)
class Trained:
    model: nn.Module
    description: Description
    split: Split  # without the test images that the starting weights, or the teacher, had seen
    learned: Learned
    history: History = field(default_factory=list)
    details: dict[str, float] = field(default_factory=dict)  # such as a forest's out-of-bag error


class Trainer:
    """A run calls `fit`, `calibrate` if the model is kept, `test`, `facts` and `save`, in that order."""

    def __init__(self, plan: TrainingPlan, survey: Survey, engine: Engine, pool: Pool | None = None) -> None:
        self.plan, self.survey, self.engine, self.pool = plan, survey, engine, pool

    @functools.cached_property
    def identity(self) -> str:
        """Changes with anything but the split and the seed that can change a result."""
        plan, name, own = self.plan, self.plan.recipe.teacher, isinstance(self.plan.source, OwnNetwork)
        teacher = create_model(name, pretrained=True) if name else None
        taught = None if teacher is None else describe(teacher)
        balanced = plan.recipe.balanced and sample_weights(self.survey.scenes.targets) is not None
        return digest(
            (weights_digest(self._start), describe(self._start)) if plan.pretrained or own else plan.source,
            taught and (weights_digest(teacher, with_head=bool(taught.trained_on)), taught),
            plan.arguments,
            plan.recipe.settings(),
            self.survey.digest,
            self.engine.precision,
            *([plan.recipe.deviation_floor] if self._starts_from_probe else []),
            *filter(None, [self.survey.grouping.digest, self.pool and self.pool.digest, balanced]),
        )

    @functools.cached_property
    def code(self) -> str:
        """Changes with the code of the network, which `identity` leaves out."""
        return code_digest(self._start, getattr(self.plan.source, "maker", None))

    def fit(self, split: Split, seed: int, checkpoints: Path) -> Trained:
        """Train on `split.train`, resuming from what the folder `checkpoints` holds."""
        plan, recipe, engine = self.plan, self.plan.recipe, self.engine
        model = plan.create(seed) if recipe.epochs else self._start
        survey, train = learned = self.pool.learned(split) if self.pool else Learned(self.survey, split.train)
        details: dict[str, float] = {"pool_images": len(train) - len(split.train)} if self.pool else {}
        description = trained_description(describe(model), plan, survey, train)
        preprocessing, split = description.preprocessing, split.unseen_by(describe(model), self.survey)
        if not recipe.epochs:
            details |= self._probe.fit(preprocessing, train, survey.scenes.targets, recipe, seed)
            return Trained(model, description, split, learned, details=details)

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
            self._new_probe(model).fit(preprocessing, train, survey.scenes.targets, recipe, seed)
        elif plan.pretrained:  # a random head's first gradients would scramble the layers below
            clear_head(model, description.task.first_logits(survey.scenes.targets[train]))

        held = (
            held_out(self.survey, split.train, _HELD_OUT, seed)
            if recipe.hold_out and not len(split.val)
            else None
        )
        batches = Batches(
            survey.scenes,
            replace(split, train=train),
            preprocessing,
            recipe,
            not plan.fixed_size,
            seed,
            engine,
            plan.scene_side,
            held,
        )
        frozen = []
        if plan.pretrained and preprocessing.is_rgb:  # for other bands or depths, the early layers must learn
            frozen = freeze_early_layers(model, batches.side, recipe.frozen_stride)
        step = Step(model, recipe, preprocessing, engine, teacher, frozen, description.task)
        history = descend(step, batches, checkpoints / "checkpoint.safetensors")
        return Trained(model, description, split, learned, history, details)

    def calibrate(self, trained: Trained, seed: int) -> Trained:
        """Calibrate the latest `fit`, and let it tell how unfamiliar an image is. No label changes."""
        model, description, split, probe = trained.model, trained.description, trained.split, None
        if self.plan.recipe.epochs:
            temperature = next((row["temperature"] for row in trained.history if "temperature" in row), 1.0)
        else:
            temperature, probe = self._probe_temperature(trained, seed), self._probe
        details = {"temperature": temperature} if set_temperature(model, description, temperature) else {}
        others = np.concatenate([split.val, split.test])  # their labels are not read
        stored = familiarity(model, description, *trained.learned, others, self.engine, probe)
        return replace(
            trained, description=replace(description, familiarity=stored), details=trained.details | details
        )

    def _probe_temperature(self, trained: Trained, seed: int) -> float:
        """By heads that are fitted without a fifth of the labelled images. The first is then put back."""
        (survey, train), description, head = (
            trained.learned,
            trained.description,
            output_layers(trained.model, self.plan.classes),
        )
        whole, targets = [copy.deepcopy(layer.state_dict()) for layer in head], survey.scenes.targets
        scored, logits = np.empty(0, np.int64), []
        for draw in range(_PROBE_DRAWS):
            held = held_out(self.survey, trained.split.train, 0.2, seed + draw)
            if not len(held) or len(scored) >= _ENOUGH:
                break
            self._probe.fit(
                description.preprocessing, train[~np.isin(train, held)], targets, self.plan.recipe, seed
            )
            scored = np.append(scored, held)
            logits.append(self._probe.logits(held))
        for layer, state in zip(head, whole, strict=True):
            layer.load_state_dict(state)
        return (
            fit_temperature(description.task, torch.cat(logits), torch.from_numpy(targets[scored]))
            if logits
            else 1.0
        )

    def test(self, trained: Trained) -> tuple[np.ndarray, str]:
        """The probabilities of the test images for the latest `fit`, and the precision behind them."""
        if not self.plan.recipe.epochs:
            logits = self._probe.logits(trained.split.test)
            return trained.description.task.probabilities(logits).numpy(), self._probe.precision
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
            self.pool.survey if self.pool else self.survey,
            self.engine,
        )

    def _fit_teacher(self, name: str, split: Split, seed: int, checkpoints: Path) -> Trained:
        """A model trained by rszoo teaches as it is. Any other is first fine-tuned on the same images."""
        recipe, source = self.plan.recipe, resolve(name)
        model = create_model(source, pretrained=True).eval()
        if (stored := describe(model)).trained_on:
            next(Converter(stored.preprocessing).images(self.survey.scenes, [0]))  # the images must fit it
            return Trained(
                model, stored, split.unseen_by(stored, self.survey), Learned(self.survey, split.train)
            )
        note(f"Fine-tuning the teacher, {name}.")
        shortened = {} if recipe.min_steps else {"epochs": min(recipe.epochs, 8)}
        recipe = get_recipe(
            "finetune", source, image_size=None if recipe.max_enlargement else self.plan.size, **shortened
        )
        plan = TrainingPlan.of(source, {}, recipe, self.survey)
        return Trainer(plan, self.survey, self.engine, self.pool).fit(split, seed, checkpoints)
