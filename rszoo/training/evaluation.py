"""`evaluate`: scoring a trained model on images that it has not seen."""

from collections.abc import Sequence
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
from rszoo.errors import unknown
from rszoo.hardware import describe_device
from rszoo.imagery.addresses import public
from rszoo.imagery.bands import COLOURS
from rszoo.inference.maps.tiling import natural_tile
from rszoo.models.factory import create_model, resolve, scene_classes, short_name
from rszoo.outputs.run_folders import refuse_another_report
from rszoo.outputs.targets import output_folder
from rszoo.threads import threaded
from rszoo.training.features import weights_digest
from rszoo.training.scoring import UNKNOWN_HISTORY, VIEWS, report_scenes, score_scenes
from rszoo.weights.description import Description, describe

_SAMPLE = 64  # images that show a data set's range of values


def evaluate(
    model: str | Path,
    data: str | Path,
    out: str | Path | None = None,
    *,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    tile: int | None = None,
    groups: str | None = None,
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

    The options from `labels` to `groups` are those of `train`, but that a raster's chips have the ground size
    of the model's scenes by default. Those from `bands` to `device` are those of `Classifier`.

    Args:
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
    network = create_model(source, pretrained=True).eval()
    description = describe(network)
    class_names = scene_classes(network, model)
    converter = Converter(description.preprocessing, bands, scale, offset, any_range)
    side = (lambda grid: max(natural_tile(grid, description, public(str(data))))) if tile is None else tile
    engine, scenes = (
        Engine.start(device, precision),
        open_scenes(data, labels=labels, field=field, layer=layer, tile=side, groups=groups, nodata=nodata),
    )
    indices, part = _choose(scenes, part)
    scenes.labels_among(class_names, indices)
    survey = survey_scenes(scenes).readable_or_refused()
    sample = indices[:: max(len(indices) // _SAMPLE, 1)].tolist()
    converter.require_range(map(scenes.imagery, sample), scenes.name, varied=len(sample) >= 6)
    split = _unseen(survey, indices, converter, description)
    facts = {
        "model": short_name(source),
        "data": scenes.title,
        "part": part,
        "test_time_augmentation": tta,
        "image_size": description.preprocessing.size,
        "test_images": len(split.test),
        "left_out": len(split.left_out),
        "inputs_digest": digest(
            weights_digest(network, with_head=True), survey.digest, bands, scale, *filter(None, [offset])
        ),
    }
    if folder is not None and not overwrite:
        refuse_another_report(folder, facts)

    probabilities, facts["precision"] = score_scenes(network, converter, scenes, split.test, engine, tta)
    facts |= {
        "held_apart": "the training images, their copies and what overlaps those"
        + ", and the places of training" * bool(description.footprints),
        "hardware": describe_device(engine.device),
        "note": None if description.history_known else UNKNOWN_HISTORY,
    }
    return engine.on_main(
        lambda: report_scenes(folder, survey, split.test, class_names, probabilities, converter, facts)
    )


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
