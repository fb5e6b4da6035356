"""`train`: from a data set to a model folder and its report."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rszoo.cache import digest
from rszoo.data.conversion import Converter
from rszoo.data.scenes import SceneSet
from rszoo.data.sources import open_scenes
from rszoo.data.splits import Split, choose_ratio, make_split
from rszoo.data.survey import survey_scenes
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.models.factory import resolve, saved_folder
from rszoo.outputs.files import read_json
from rszoo.outputs.rows import write_csv
from rszoo.outputs.run_folders import REPORT, claimed, run_folder
from rszoo.progress import note
from rszoo.training.descent.checkpoint import CHECKPOINTS, drop_checkpoints
from rszoo.training.frozen.pool import Pool
from rszoo.training.plan import TrainingPlan, default_recipe
from rszoo.training.recipes import get_recipe
from rszoo.training.resolution import coarsest_pixels
from rszoo.training.scoring import report_scenes
from rszoo.training.trainer import Trainer
from rszoo.weights.folder import CONFIG, set_scene_size


def train(
    model: Any,
    data: str | Path,
    out: str | Path,
    *,
    recipe: str | None = None,
    train_ratio: float | None = None,
    val_ratio: float = 0.0,
    shots: int | None = None,
    unlabelled: str | Path | None = None,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    tile: int | None = None,
    groups: str | None = None,
    block: float | None = None,
    nodata: float | None = None,
    multi_label: bool = False,
    band_names: Sequence[str] | None = None,
    seed: int = 0,
    pixel_size: float | None = None,
    model_args: dict[str, Any] | None = None,
    device: str | None = None,
    precision: str = "auto",
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train `model`, score it on the test part, and leave a model folder with its report in `out`.

    The same call resumes a run that was stopped, and returns the report of one that is finished.

    Args:
        model: What `create_model` takes; or your own network: ``mynet.py:MyNet``, ``package.module:name``,
            a module, or a function that builds one from `num_classes` and `in_chans`.
        recipe: By default ``finetune``; ``scratch`` for a model with no weights, ``probe`` for a forest.
        train_ratio: The training share of a random split. By default the data set's own split, or else 0.8.
        val_ratio: The share of the training part that is held out, for the learning curves.
        shots: Train on so many images of each class, drawn from the training part by the seed.
        unlabelled: A folder, pattern or data set of more images to learn from. Test images never enter.
        labels: Polygons, points or a label raster for a raster; a table, or a folder of them, for images.
        field: The field or column that holds the class, where several could.
        layer: That of `labels`, if they have several.
        tile: The side of a raster's chips, in pixels. By default about the width of a labelled patch.
        groups: The column of a label table whose groups stay on one side of a split. By default ``group``.
        block: The side in metres of squares that stay on one side.
        nodata: A mark of missing data that the files do not declare; NaN for none.
        multi_label: A table's labels are lists, or an image has a row for each.
        band_names: For images whose bands have none.
        pixel_size: In metres, for images without georeferencing. `map` sizes its tiles by it.
        model_args: For the model's constructor.
        overwrite: Replace another run in `out`, which stays whole until this one is finished.
        **settings: Changes to the recipe, such as `epochs`, `image_size` or `teacher`.

    Returns:
        The report: `oa`, `kappa` and the rest of `report.json`.

    Raises:
        RszooError: The model or data cannot be used, or `out` holds something else.
    """
    folder, source, arguments = run_folder(out, data, overwrite), resolve(model), model_args or {}
    if (start := saved_folder(source)) and start.resolve() == folder.resolve():
        raise RszooError(f"{folder} is also the model to start from. Choose another output folder.")
    chosen = get_recipe(recipe or default_recipe(source, arguments), source, **settings)
    if chosen.epochs and not chosen.name.endswith("-paper") and settings.get("hold_out") is None:
        chosen = chosen.model_copy(update={"hold_out": True})
    engine = Engine.start(device, precision)
    if pixel_size is not None and not 0 < pixel_size < float("inf"):
        raise RszooError(f"The pixel size must be a number of metres above 0, not {pixel_size:g}.")
    scenes = open_scenes(
        data,
        labels=labels,
        field=field,
        layer=layer,
        tile=tile,
        groups=groups,
        block=block,
        nodata=nodata,
        multi_label=multi_label,
        band_names=band_names,
    )
    scenes = replace(scenes, pixel_size=pixel_size or scenes.pixel_size)
    ratio, survey = choose_ratio(scenes, train_ratio), survey_scenes(scenes).readable_or_refused()
    split, plan = (
        make_split(survey, ratio, seed, val_ratio, shots),
        TrainingPlan.of(source, arguments, chosen, survey),
    )
    if pool := Pool(survey, unlabelled, engine) if unlabelled else None:
        pool.usable(split)  # before the folder is claimed
    trainer = Trainer(plan, survey, engine, pool)
    identity = {
        "model": plan.name,
        "data": survey.digest,
        "recipe": chosen.settings(),
        "seed": seed,
        "split": split.name(survey),
        "number of processes": engine.processes,
        "precision": engine.precision,
        "starting point": trainer.identity,
        "network code": trainer.code,
    }

    with claimed(folder, identity, overwrite) if engine.rank == 0 else contextlib.nullcontext() as claim:
        replaces = engine.on_main(lambda: bool(claim and claim.replaces))
        if not replaces and (finished := engine.on_main(lambda: _finished_report(folder))):
            note(f"{folder} already holds this run, finished.")
            if pixel_size:
                engine.on_main(lambda: set_scene_size(folder, survey.side, survey.side * pixel_size))
            return finished
        note(
            f"Training {plan.name} by the {chosen.name} recipe at {plan.size} px, "
            f"on {len(split.train)} images of {plan.classes} classes."
        )
        trained = trainer.fit(split, seed, folder / CHECKPOINTS / (digest(identity) if replaces else ""))
        trained = trainer.calibrate(trained, seed)
        probabilities, used_precision = trainer.test(trained)
        if trained.description.scene_metres:
            limit = coarsest_pixels(trained.model, trained.description, scenes, trained.split.test, engine)
            trained = replace(trained, description=replace(trained.description, coarsest=limit))
        facts = trainer.facts(trained, ratio, seed, used_precision) | ({"shots": shots} if shots else {})

        def write() -> dict[str, Any]:
            assert claim is not None
            test, converter = trained.split.test, Converter(trained.description.preprocessing)
            with claim.writing():
                _write_split(folder / "split.csv", scenes, trained.split)
                report = report_scenes(
                    folder, survey, test, scenes.class_names, probabilities, converter, facts, trained.history
                )
                trainer.save(
                    folder, trained, {key: report[key] for key in ("map", "oa") if key in report} | facts
                )
            drop_checkpoints(folder)
            return report

        return engine.on_main(write)


def _finished_report(folder: Path) -> dict[str, Any] | None:
    if not (folder / CONFIG).exists():
        return None
    drop_checkpoints(folder)
    return read_json(folder / REPORT)


def _write_split(path: Path, scenes: SceneSet, split: Split) -> None:
    parts = {"train": split.train, "val": split.val, "test": split.test, "left out": split.left_out}
    rows = (
        (scenes.names[index], scenes.label_text(index), part)
        for part, indices in parts.items()
        for index in sorted(indices.tolist())
    )
    write_csv(path, ("path", "label", "split"), rows)
