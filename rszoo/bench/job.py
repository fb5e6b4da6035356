"""One row of a benchmark: a model, a data set, a ratio and a recipe, over several seeds."""

import datetime
import functools
import json
import math
import re
import shlex
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rszoo import hardware
from rszoo.bench.cost import count_cost
from rszoo.bench.records import FORMAT, MODELS, Protocol, Record, Run, read_record, write_record
from rszoo.bench.suites import LEAKY
from rszoo.bench.throughput import Speed, measure_speed
from rszoo.cache import digest
from rszoo.data.conversion import Converter
from rszoo.data.splits import Split, make_split
from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.imagery.addresses import public
from rszoo.models.factory import create_model
from rszoo.outputs.files import read_json, write_json
from rszoo.outputs.run_folders import locked
from rszoo.own_networks import OwnNetwork
from rszoo.runtime.optimized import Optimized
from rszoo.runtime.optimizing import optimize
from rszoo.training.descent.checkpoint import CHECKPOINTS, drop_checkpoints
from rszoo.training.frozen.pool import Pool
from rszoo.training.plan import TrainingPlan
from rszoo.training.scoring import UNKNOWN_HISTORY
from rszoo.training.trainer import Trainer
from rszoo.weights.description import Preprocessing, describe
from rszoo.weights.folder import CONFIG

_SPEED_BATCH = {"cpu": 16, "cuda": 256}
Outcome = dict[str, Any]  # a `Run`, with what the record takes from it


def _time(
    model: nn.Module, images: torch.Tensor, device: torch.device, precision: str
) -> tuple[Optimized, Speed]:
    """At the largest batch, from all of `images` down by halves, that the device has room for."""
    try:
        example = images.to(device)
        try:
            fast = optimize(model, example, device=device, precision=precision)
        except RszooError as error:
            fast = optimize(model, example, device=device, precision=precision, tolerance=math.inf)
            fast.notes.append(f"It is timed in the precision of its score, unchecked. {error}")
        return fast, measure_speed(fast, example)
    except torch.OutOfMemoryError:
        if len(images) == 1:
            raise
    example = fast = None  # type: ignore[assignment]
    return _time(model, images[: len(images) // 2], device, precision)


@dataclass(eq=False)
class Job:
    plan: TrainingPlan
    survey: Survey
    data: str  # as the user gave it
    ratio: float | None
    repeats: int
    settings: dict[str, Any]  # the user's changes to the recipe
    out: Path
    engine: Engine
    keep_models: bool = False
    data_options: dict[str, Any] = field(default_factory=dict)  # for `open_scenes`
    shots: int | None = None
    pool: Pool | None = None

    @property
    def label(self) -> str:
        arguments = ", ".join(f"{key}={value}" for key, value in self.plan.model_args.items())
        return self.plan.name + (f" ({arguments})" if arguments else "")

    @property
    def protocol(self) -> Protocol:
        if self.survey.scenes.orientations is not None:
            return LEAKY
        return "given-split" if self.ratio is None else "split-first"

    @property
    def seeds(self) -> range:
        """A probe of one fixed split is one result: its repeats would claim a deviation of zero."""
        return range(
            1 if self.ratio is None and not (self.plan.recipe.epochs or self.shots) else self.repeats
        )

    @functools.cached_property
    def _trainer(self) -> Trainer:
        return Trainer(self.plan, self.survey, self.engine, self.pool)

    def release(self) -> None:
        """Free the weights and features. A grid can hold hundreds of jobs."""
        self.__dict__.pop("_trainer", None)

    @functools.cached_property
    def path(self) -> Path:
        """The record's file. Its name changes with anything that could change the result."""
        plan = self.plan
        own_split = None
        if self.ratio is None:
            own_split = sorted(zip(self.survey.contents, self.survey.scenes.parts.tolist(), strict=True))
        machine = hardware.describe_device(self.engine.device)
        key = digest(
            self._trainer.identity,
            self._trainer.code,
            self.label,
            self.ratio,
            own_split,
            machine,
            *filter(None, [self.shots]),
        )
        share = "given" if self.ratio is None else f"{100 * self.ratio:g}"
        name = f"{plan.name}-{plan.recipe.name}-{share}" + (f"-{self.shots}-shot" if self.shots else "")
        folder, stem = (re.sub(r"[^\w.-]|^\.", "_", text) for text in (self.survey.scenes.name, name))
        return self.out / f"{folder}-{self.survey.digest[:4]}" / f"{stem}-{key[:10]}.json"

    @property
    def _pending(self) -> Path:
        """Holds finished runs until they are in the record, and the checkpoints of unfinished ones."""
        return self.out / ".pending" / self.path.stem

    @property
    def _first_model(self) -> Path:
        """The trained network of seed 0 waits here to be timed."""
        return self._pending / "0" / "model"

    def _split(self, seed: int) -> Split:
        return make_split(self.survey, self.ratio, seed, shots=self.shots)

    def _stored(self) -> Record | None:
        return read_record(self.path) if self.path.exists() else None

    def run(self, seed: int) -> Outcome | None:
        """Train and score one split, unless that was done before. None if the record already has it."""
        if (stored := self._stored()) and any(run.seed == seed for run in stored.runs):
            return None
        folder = self._pending / str(seed)
        with locked(folder):
            if not (folder / "run.json").exists():
                write_json(folder / "run.json", self._train(seed, folder / CHECKPOINTS))
            drop_checkpoints(folder)
            return read_json(folder / "run.json")

    def _train(self, seed: int, checkpoints: Path) -> Outcome:
        scenes, survey, start = self.survey.scenes, self.survey, time.perf_counter()
        split = self._split(seed)
        trained = self._trainer.fit(split, seed, checkpoints)
        trained = self._trainer.calibrate(trained, seed) if self.keep_models else trained
        probabilities, precision = self._trainer.test(trained)
        scored = trained.split
        scores = trained.description.task.scores(
            scenes.class_names, scenes.targets[scored.test], probabilities
        )
        unranked = None if trained.description.history_known else UNKNOWN_HISTORY
        if len(scored.test) < len(split.test):
            unranked = "The weights were trained on some of the test images, so it is scored on fewer."
        run = Run(
            seed=seed,
            split=scored.name(survey),
            **scores,
            train_images=len(scored.train),
            test_images=len(scored.test),
            left_out=len(scored.left_out),
            seconds=round(time.perf_counter() - start, 2),
            details=trained.details,
        )
        facts = {"map": run.map, "oa": run.oa, **self._trainer.facts(trained, self.ratio, seed, precision)}
        if seed == 0 and self.plan.recipe.epochs:
            self._trainer.save(self._first_model, trained, facts)
        if self.keep_models:
            self._trainer.save(self.out / MODELS / f"{self.path.stem}-{seed}", trained, facts)
        return {
            "run": run.model_dump(),
            "precision": precision,
            "notes": self._trainer.notes,
            "unranked": unranked,
        }

    def finish(self, outcomes: list[Outcome], measured: Record | None) -> Record:
        """Add the outcomes to the stored record, or to a new one from `measure`. Returns this job's seeds."""
        record = self._stored() or measured
        assert record is not None
        if outcomes:
            runs = {run.seed: run for run in (Run(**outcome["run"]) for outcome in outcomes)}
            runs |= {run.seed: run for run in record.runs}
            record.runs = [runs[seed] for seed in sorted(runs)]
            record.unranked = record.unranked or next(filter(None, (o["unranked"] for o in outcomes)), None)
            record.command = self._command(len(runs))
            write_record(self.path, record)
        for run in record.runs:
            shutil.rmtree(self._pending / str(run.seed), ignore_errors=True)
        if self._pending.exists() and not any(self._pending.iterdir()):
            self._pending.rmdir()
        return record.model_copy(update={"runs": [run for run in record.runs if run.seed in self.seeds]})

    def _scored_model(self) -> tuple[nn.Module, Preprocessing]:
        """That of seed 0. The weights decide which runtimes agree with a network, and a forest's size."""
        if (self._first_model / CONFIG).exists():
            own = self.plan.source if isinstance(self.plan.source, OwnNetwork) else None
            model = create_model(self._first_model, network=own)
            return model.eval(), describe(model).preprocessing
        trained = self._trainer.fit(self._split(0), 0, self._pending / "0" / CHECKPOINTS)
        return trained.model, trained.description.preprocessing

    def measure(self, outcome: Outcome) -> Record:
        """The record of seed 0's `outcome`, with the cost of its network and its speed on its test images."""
        plan, device, size = self.plan, self.engine.device, self.plan.size
        (model, preprocessing), count = self._scored_model(), _SPEED_BATCH.get(device.type, 16)
        cost = count_cost(model, size, plan.bands)
        chosen = np.resize(np.random.default_rng(0).permutation(self._split(0).test), count)
        (images,) = Converter(preprocessing).batches(self.survey.scenes, chosen, count)
        fast, speed = _time(model, preprocessing.normalize(images.contiguous()), device, outcome["precision"])
        grouping = self.survey.grouping
        return Record(
            format=FORMAT if self.shots or self.pool or self.survey.scenes.multi_label else 1,
            shots=self.shots,
            model=plan.name,
            model_args=plan.model_args,
            label=self.label,
            data=self.survey.scenes.name,
            data_fingerprint=self.survey.digest,
            synthetic=self.survey.scenes.synthetic,
            classes=plan.classes,
            protocol=self.protocol,
            train_ratio=self.ratio,
            grouping=self.survey.grouping.digest,
            held_apart=None if self.protocol == LEAKY else grouping.held_apart,
            track="semi-supervised" if self.pool else plan.track,
            recipe=plan.recipe.settings(),
            runs=[Run(**outcome["run"])],
            params=cost.params,
            gmacs=cost.gmacs,
            image_size=size,
            precision=fast.precision,
            runtime=fast.runtime,
            device=device.type,
            hardware=hardware.describe_device(device),
            batch_size=speed.batch_size,
            samples_per_s=speed.samples_per_s,
            samples_per_s_quartiles=speed.quartiles,
            latency_ms=speed.latency_ms,
            peak_memory_mb=speed.peak_memory_mb,
            notes=[*outcome["notes"], *cost.notes, *fast.notes],
            command="",
            versions=hardware.versions(
                fast.runtime, "scikit-learn", *(["triton"] if device.type == "cuda" else [])
            ),
            commit=hardware.commit(),
            date=datetime.date.today().isoformat(),
        )

    def _command(self, repeats: int) -> str:
        """What measures this record again."""
        plan = self.plan
        words = [
            "rszoo",
            "benchmark",
            getattr(plan.source, "address", plan.name),
            "--data",
            public(self.data),
        ]
        for key, value in self.data_options.items():
            text = ",".join(value) if isinstance(value, list | tuple) else public(str(value))
            words += ["--" + key.replace("_", "-"), *([] if value is True else [text])]
        words += ["--recipe", plan.recipe.name, "--repeats", str(repeats)]
        words += ["--train-ratio", f"{self.ratio:g}"] if self.ratio else []
        words += ["--shots", str(self.shots)] if self.shots else []
        words += ["--unlabelled", public(self.pool.address)] if self.pool else []
        words += ["--protocol", LEAKY] if self.protocol == LEAKY else []
        words += ["--precision", self.engine.precision] if self.engine.requested_precision != "auto" else []
        for flag, pairs in (("--set", self.settings), ("--arg", plan.model_args)):
            words += [word for key, value in pairs.items() for word in (flag, f"{key}={json.dumps(value)}")]
        return shlex.join(words)
