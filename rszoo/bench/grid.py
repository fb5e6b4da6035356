"""`benchmark`: models × data sets × ratios × seeds, to result records."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rszoo.bench.job import Job, Outcome
from rszoo.bench.records import Record, Run
from rszoo.bench.suites import LEAKY, Experiment, experiment, read_suite
from rszoo.data.sources import open_scenes
from rszoo.data.splits import DEFAULT_RATIO, choose_ratio, make_split
from rszoo.data.survey import Survey, survey_scenes
from rszoo.engine import Engine
from rszoo.errors import RszooError, unknown
from rszoo.models.factory import resolve
from rszoo.outputs.targets import output_folder
from rszoo.progress import note
from rszoo.training.frozen.pool import Pool
from rszoo.training.plan import TrainingPlan, default_recipe
from rszoo.training.recipes import get_recipe

DEFAULT_MODELS = ("rdn_cbam", "densenet121.tv_in1k", "resnet50")
_Path = str | Path


def benchmark(
    models: Any = None,
    data: _Path | Sequence[_Path] | None = None,
    *,
    train_ratio: float | Sequence[float] | None = None,
    shots: int | Sequence[int] | None = None,
    unlabelled: _Path | None = None,
    repeats: int | None = None,
    recipe: str | None = None,
    protocol: str | None = None,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    tile: int | None = None,
    groups: str | None = None,
    block: float | None = None,
    nodata: float | None = None,
    multi_label: bool = False,
    band_names: Sequence[str] | None = None,
    suite: _Path | None = None,
    only: str | Sequence[str] | None = None,
    out: _Path = "results",
    keep_models: bool = False,
    model_args: dict[str, Any] | None = None,
    device: str | None = None,
    precision: str = "auto",
    **settings: Any,
) -> dict[str, list[dict[str, Any]]]:
    """Measure accuracy, cost and speed, and write a record for each row under `out`.

    Finished runs are kept, so the same call resumes, and more `repeats` add to a record.
    The options from `labels` to `band_names`, and `unlabelled`, are those of `train`.

    Args:
        models: Each as `train` takes it. By default RDN + CBAM, DenseNet121 and ResNet50.
        data: By default ``demo``, generated scenes that are never ranked.
        train_ratio: By default the data set's own split, or else 0.8.
        shots: Train on so many images of each class, drawn anew for each seed.
        repeats: How many seeds, counted from 0. By default 3.
        recipe: By default ``probe``; for your own network, that of `train`.
        protocol: ``leaky-augment-then-split`` shows how much that order inflates a score.
        suite: A TOML file of experiments. Any of the arguments above replaces the file's value.
        only: The names of the suite's experiments to run.
        keep_models: Save each run that is trained now as a model folder, under ``out/kept-models``.
        **settings: Changes to the recipe, such as `epochs` or `image_size`.

    Returns:
        ``{"results": [...], "failures": [...]}``: the records, and the rows that failed with their reasons.

    Raises:
        RszooError: No row succeeded.
    """
    given = {"labels": labels and str(labels), "repeats": repeats, "recipe": recipe, "protocol": protocol}
    given["unlabelled"] = unlabelled and str(unlabelled)
    given_lists = {
        "models": _listed(models, lambda model: model if callable(model) else str(model)),
        "shots": _listed(shots, int),
        "data": _listed(data, str),
        "train_ratios": _listed(train_ratio, float),
    }
    changes = {k: v for k, v in given.items() if v is not None} | {k: v for k, v in given_lists.items() if v}
    tables: list[dict[str, Any]] = (
        read_suite(suite) if suite else [{"models": list(DEFAULT_MODELS), "data": ["demo"], "settings": {}}]
    )
    names, wanted = [table.get("name", "") for table in tables], _listed(only, str)
    if strangers := set(wanted) - set(names):
        raise unknown("experiment", min(strangers), names) if suite else RszooError("`only` needs a suite.")
    settings = {key: value for key, value in settings.items() if value is not None}
    experiments = [
        experiment(table | changes | {"settings": table["settings"] | settings})
        for name, table in zip(names, tables, strict=True)
        if not wanted or name in wanted
    ]
    options: dict[str, Any] = {
        "multi_label": multi_label or None,
        "band_names": band_names,
        "field": field,
        "layer": layer,
        "tile": tile,
        "groups": groups,
        "block": block,
        "nodata": nodata,
    }
    options = {key: value for key, value in options.items() if value is not None}
    grid = _Grid(Engine.start(device, precision), Path(out).expanduser(), options)
    return grid.run(grid.plan(experiments, model_args or {}, keep_models))


def _listed(value: Any, kind: Callable[[Any], Any]) -> list[Any]:
    several = isinstance(value, Sequence) and not isinstance(value, str)
    return [] if value is None else [kind(item) for item in (value if several else [value])]


class _Grid:
    def __init__(self, engine: Engine, out: Path, data_options: dict[str, Any]) -> None:
        self.engine, self.out, self.data_options = engine, out, data_options
        self.failures: list[dict[str, Any]] = []
        self._open = functools.cache(self._open_data)

    @contextlib.contextmanager
    def _surviving(self, model: str | None, data: str) -> Iterator[None]:
        """One row's failure, whatever it is, must not cost the others."""
        try:
            yield
        except Exception as error:
            message = (
                str(error) if isinstance(error, RszooError | OSError) else f"{type(error).__name__}: {error}"
            )
            self.failures.append({"model": model, "data": data, "error": message})

    def _open_data(self, data: str, labels: str | None, protocol: str) -> Survey:
        output_folder(self.out, data)
        scenes = open_scenes(data, labels=labels, **self.data_options)
        survey = survey_scenes(scenes.in_every_orientation() if protocol == LEAKY else scenes)
        survey.readable_or_refused().pixel_format()
        return survey

    def plan(self, experiments: list[Experiment], model_args: dict[str, Any], keep_models: bool) -> list[Job]:
        """Every name and image is checked here, before any long work."""
        jobs: dict[tuple[int, ...], Job] = {}
        for each in experiments:
            get_recipe(each.recipe or "finetune", **each.settings)
        for number, each in enumerate(experiments):
            own = DEFAULT_RATIO if each.protocol == LEAKY else None
            ratios: Sequence[float | None] = each.train_ratios
            counts: Sequence[int | None] = each.shots
            options = self.data_options | ({"labels": each.labels} if each.labels else {})
            for place, (data, asked, shots) in enumerate(
                itertools.product(each.data, ratios or (own,), counts or (None,))
            ):
                with self._surviving(None, data):
                    survey = self._open(data, each.labels, each.protocol)
                    ratio = choose_ratio(survey.scenes, asked)
                    make_split(survey, ratio, 0, shots=shots)
                    pool = Pool(survey, each.unlabelled, self.engine.alone()) if each.unlabelled else None
                    rest = (data, ratio, each.repeats, each.settings, self.out, self.engine.alone())
                    for row, entrant in enumerate(each.models):
                        with self._surviving(
                            str(getattr(entrant.name, "__name__", entrant.name))[:200], data
                        ):
                            source, arguments = resolve(entrant.name), entrant.args | model_args
                            usual = "probe" if isinstance(source, str) else default_recipe(source, arguments)
                            recipe = get_recipe(each.recipe or usual, source, **each.settings)
                            jobs[number, place, row] = Job(
                                TrainingPlan.of(source, arguments, recipe, survey),
                                survey,
                                *rest,
                                keep_models,
                                options,
                                shots,
                                pool,
                            )
        for message in self._messages() if jobs else ():
            note(f"Going on without a row: {message}")
        # Processes name jobs by position, so a row that one of them cannot open is dropped by all.
        everywhere = set.intersection(*self.engine.gather([set(jobs)]))
        return [job for key, job in jobs.items() if key in everywhere]

    def run(self, jobs: list[Job]) -> dict[str, list[dict[str, Any]]]:
        # Alone, each record is written as soon as it can be. Several processes train first, and then
        # measure the speeds.
        rounds = [[job] for job in jobs] if self.engine.processes == 1 else [jobs]
        records = [record for some in rounds for record in self._round(some)]
        self.failures = list({str(each): each for each in self.engine.gather(self.failures)}.values())
        if not records:
            raise RszooError("\n".join(self._messages()))
        return {"results": [record.model_dump(mode="json") for record in records], "failures": self.failures}

    def _messages(self) -> list[str]:
        return list(dict.fromkeys(failure["error"] for failure in self.failures))

    def _round(self, jobs: list[Job]) -> list[Record]:
        # A probe's seeds share their features, so they stay in one process.
        tasks = [
            (index, seeds)
            for index, job in enumerate(jobs)
            for seeds in ([[seed] for seed in job.seeds] if job.plan.recipe.epochs else [list(job.seeds)])
        ]
        done: list[tuple[int, Outcome | None]] = []
        for index, shared in itertools.groupby(self.engine.share(tasks), key=lambda task: task[0]):
            job = jobs[index]
            with self._surviving(job.label, job.data):
                for seed in (seed for _, seeds in shared for seed in seeds):
                    done.append((index, outcome := job.run(seed)))
                    if outcome and job.plan.recipe.epochs:
                        note(f"{job.label} on {job.data}, seed {seed}: {Run(**outcome['run']).score:.2%}")
            if len(jobs) > 1:
                job.release()
        mine = [(index, outcome) for index, outcome in done if outcome and outcome["run"]["seed"] == 0]
        outcomes: dict[int, list[Outcome | None]] = {}
        for index, outcome in self.engine.gather(done):
            outcomes.setdefault(index, []).append(outcome)
        complete = [index for index, job in enumerate(jobs) if len(outcomes.get(index, ())) == len(job.seeds)]
        measured = self._measure(jobs, [(index, outcome) for index, outcome in mine if index in complete])

        def finish() -> list[Record]:
            records = []
            for index in complete:
                job, new = jobs[index], list(filter(None, outcomes[index]))
                with self._surviving(job.label, job.data):
                    if index in measured or job.path.exists():  # or else its timing failed
                        records.append(job.finish(new, measured.get(index)))
                job.release()
            return records

        records = self.engine.on_main(finish)
        for job in jobs:
            job.release()
        return records

    def _measure(self, jobs: list[Job], mine: list[tuple[int, Outcome]]) -> dict[int, Record]:
        """Each process times the networks that it has trained, in turn, while the others are idle."""
        measured: dict[int, Record] = {}
        for turn in range(self.engine.processes):
            records = []
            for index, outcome in mine if turn == self.engine.rank else ():
                with self._surviving(jobs[index].label, jobs[index].data):
                    records.append((index, jobs[index].measure(outcome)))
                jobs[index].release()
            measured.update(self.engine.gather(records))
        return measured
