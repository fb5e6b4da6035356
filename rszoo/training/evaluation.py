"""`evaluate`: scoring a trained model on images that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.cache import digest
from rszoo.data.conversion import Converter
from rszoo.data.fingerprints import fingerprint, has_copy_in, unpack
from rszoo.data.scenes import SceneSet
from rszoo.data.sources import open_scenes
from rszoo.data.splits import Split, scored_part
from rszoo.data.survey import Survey, survey_scenes
from rszoo.engine import Engine
from rszoo.errors import RszooError, unknown
from rszoo.hardware import describe_device
from rszoo.imagery.addresses import public
from rszoo.imagery.bands import COLOURS
from rszoo.inference.maps.tiling import natural_tile
from rszoo.models.factory import create_model, resolve, scene_classes, short_name
from rszoo.outputs.run_folders import refuse_another_report
from rszoo.outputs.targets import output_folder
from rszoo.own_networks import OwnNetwork, try_network
from rszoo.tasks import task_of
from rszoo.threads import threaded
from rszoo.training.class_matching import match_classes
from rszoo.training.frozen.features import weights_digest
from rszoo.training.scoring import UNKNOWN_HISTORY, VIEWS, report_scenes, score_scenes
from rszoo.weights.description import Description, describe

_SAMPLE = 64  # images that show a data set's range of values


def evaluate(
    model: Any,
    data: str | Path,
    out: str | Path | None = None,
    *,
    network: Any = None,
    class_map: str | Path | None = None,
    shared_classes: bool = False,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    tile: int | None = None,
    groups: str | None = None,
    multi_label: bool = False,
    band_names: Sequence[str] | None = None,
    part: str | None = None,
    tta: str = "none",
    bands: Sequence[int] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    any_range: bool = False,
    device: str | None = None,
    precision: str = "float32",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a trained model. Images that it was trained on, and their copies, are left out and counted.

    The options from `labels` to `band_names` are those of `train`, but a raster's chips have the ground size
    of the model's scenes by default. Those from `bands` to `device` are those of `Classifier`.

    Args:
        model: A name or a folder, with its `network` if that is your own; or a network as `train` takes it,
            with its weights. One that does not describe itself is given ImageNet's normalisation, and its
            outputs are its `class_names`, or else the data's classes in order.
        class_map: A table that pairs classes of the data with those of the model.
        shared_classes: Score only the classes that both have. The model chooses among those alone.
        out: A folder for `report.html` and `report.json`.
        part: ``train``, ``val``, ``test`` or ``all``. By default the data set's test part, or else all of it.
        tta: Test-time augmentation: ``none``, ``rotations`` (all eight) or ``grid`` (multi-scale patches).
        overwrite: Replace the report of another run in `out`.

    Returns:
        The report: `oa`, `kappa` and the rest of `report.json`.

    Raises:
        RszooError: The model names no classes, does not know one of the data's, or does not fit its images.
    """
    if tta not in VIEWS:
        raise unknown("test-time augmentation", tta, VIEWS)
    source, folder = resolve(model), None if out is None else output_folder(out, data)
    own = source if isinstance(source, OwnNetwork) else None
    trained = None if own else create_model(source, pretrained=True, network=network)
    stated: Any = getattr(trained or getattr(own, "maker", None), "description", None)

    def natural(grid: Any) -> int:
        return max(natural_tile(grid, stated, public(str(data))))

    if trained:
        scene_classes(trained, model)
    scenes = open_scenes(
        data,
        labels=labels,
        field=field,
        layer=layer,
        tile=natural if tile is None and stated else tile,
        groups=groups,
        nodata=nodata,
        band_names=band_names,
        multi_label=multi_label,
    )
    engine, (indices, part), assumed = Engine.start(device, precision), _choose(scenes, part), None
    if trained is None:
        assert own
        trained, assumed = _described(own, scenes)
    description = describe(trained := trained.eval())
    if description.multi_label != scenes.multi_label:
        kinds = description.task.name, task_of(scenes.multi_label).name
        raise RszooError("The model is {}, and the data {}.".format(*kinds))
    matching = match_classes(scenes, indices, scene_classes(trained, model), class_map, shared_classes)
    converter = Converter(description.preprocessing, bands, scale, offset, any_range)
    survey, others = survey_scenes(scenes).readable_or_refused(), len(indices) - len(matching.indices)
    survey, indices = replace(survey, scenes=(scenes := matching.scenes)), matching.indices
    sample = indices[:: max(len(indices) // _SAMPLE, 1)].tolist()
    converter.require_range(map(scenes.imagery, sample), scenes.name, varied=len(sample) >= 6)
    split = _unseen(survey, indices, converter, description)
    facts: dict[str, Any] = {
        "model": short_name(source),
        "data": scenes.title,
        "part": part,
        "test_time_augmentation": tta,
        "image_size": description.preprocessing.size,
        "test_images": len(split.test),
        "left_out": len(split.left_out),
        "inputs_digest": digest(
            weights_digest(trained, with_head=True), survey.digest, bands, scale, *filter(None, [offset])
        ),
    }
    if class_map or shared_classes:
        facts |= {"scored_classes": matching.class_names, "images_of_other_classes": others}
        facts["inputs_digest"] = digest(facts["inputs_digest"], scenes.class_names, matching.members)
    if folder is not None and not overwrite:
        refuse_another_report(folder, facts)

    probabilities, facts["precision"] = score_scenes(trained, converter, scenes, split.test, engine, tta)
    if len(matching.members) < probabilities.shape[1]:
        probabilities = description.task.merged(probabilities, matching.members)
    facts |= {
        "held_apart": "the training images, their copies and what overlaps those"
        + ", and the places of training" * bool(description.footprints),
        "hardware": describe_device(engine.device),
        "note": assumed or (None if description.history_known else UNKNOWN_HISTORY),
    }
    return engine.on_main(
        lambda: report_scenes(
            folder, survey, split.test, matching.class_names, probabilities, converter, facts
        )
    )


def _described(own: OwnNetwork, scenes: SceneSet) -> tuple[Any, str | None]:
    """A user's network with a description, and what had to be assumed for that."""
    first = scenes.imagery(0).pixels
    model = own.create(len(scenes.class_names), first.shape[2])
    if (description := describe(model)).class_names:
        return model, None
    if not own.has_weights:
        raise RszooError(
            f"{own} has random weights. Evaluate its model folder, with --network {own.address}."
        )
    names = tuple(getattr(model, "class_names", None) or scenes.class_names)
    size = model.pretrained_cfg.get("input_size", [max(first.shape[:2])])[-1]
    try_network(model, description.preprocessing.bands, size, len(names), train=False)
    inputs = replace(description.preprocessing, size=size)
    model.description = Description(inputs, names, history_known=False, multi_label=scenes.multi_label)
    order = (
        "" if hasattr(model, "class_names") else " Its outputs were taken for the data's classes in order."
    )
    given = f"The network was given {size} px, with mean {inputs.mean} and deviation {inputs.std}."
    return model, f"{given}{order} {UNKNOWN_HISTORY}"


def _choose(scenes: SceneSet, part: str | None) -> tuple[np.ndarray, str]:
    if part is None and len(own := scored_part(scenes)):
        return own, str(scenes.parts[own[0]])
    if part in (None, "all"):
        return np.arange(len(scenes)), "all"
    if not len(indices := scenes.part(part)):
        raise unknown(f"part of {scenes.name}", part, ["all", *sorted(set(scenes.parts.tolist()) - {""})])
    return indices, part


def _unseen(survey: Survey, indices: np.ndarray, converter: Converter, description: Description) -> Split:
    """A training image may come back with more bands, so what the model will see is looked up too."""
    scenes, split = survey.scenes, Split(indices[:0], indices).unseen_by(description, survey)
    by_name = converter.preprocessing.band_names not in (None, COLOURS) or survey.facts["bands"].max() > 3
    if description.trained_on and (converter.bands or by_name) and not scenes.label_unit:
        rest, seen = split.test.tolist(), np.zeros(len(scenes), bool)
        found = threaded(
            lambda i: fingerprint(converter.at_full_size(scenes.imagery(i), scenes.names[i])), rest
        )
        seen[rest] = has_copy_in(np.stack(list(found)), unpack(description.trained_on))
        split = split.leaving_out(seen)
    return split
