"""What a model will say of itself once it has been trained on some scenes."""

from dataclasses import replace

import numpy as np

from rszoo.data.conversion import Converter
from rszoo.data.fingerprints import pack, unpack
from rszoo.data.survey import Survey
from rszoo.imagery.bands import COLOURS, colour_bands, find_bands
from rszoo.imagery.places import pack_outlines, unpack_outlines
from rszoo.models.factory import resolve, short_name
from rszoo.training.plan import TrainingPlan
from rszoo.weights.description import Description, Preprocessing

_STATISTICS_SAMPLE = 2000  # images; their mean and deviation are as good as those of millions


_MAP_STEP, _LEAST_STEP = 0.25, 4  # of a chip's side, and in pixels


def trained_description(
    before: Description, plan: TrainingPlan, survey: Survey, train: np.ndarray
) -> Description:
    """`before` is that of the starting weights, and `train` the images that they are trained on."""
    recipe, inputs = plan.recipe, before.preprocessing
    if plan.shared:
        inputs = replace(inputs, band_names=plan.shared.names)
    teacher = {"teacher": short_name(resolve(recipe.teacher))} if recipe.teacher else {}  # not its path
    return Description(
        (plan.shared and plan.shared.preprocessing(plan.size, survey))
        or _preprocessing(inputs, plan, survey, train),
        survey.scenes.class_names,
        recipe.settings() | teacher,
        pack(np.concatenate([unpack(before.trained_on), survey.fingerprints[train]])),
        before.history_known,
        survey.side,
        survey.scene_metres,
        pack_outlines(
            np.concatenate([unpack_outlines(before.footprints), survey.grouping.footprints[train]])
        ),
        multi_label=survey.scenes.multi_label,
        map_step=max(_MAP_STEP, _LEAST_STEP / survey.side) if survey.scenes.label_unit else None,
        class_codes=tuple(codes) if (codes := survey.scenes.class_codes) else None,
    )


def _preprocessing(
    before: Preprocessing, plan: TrainingPlan, survey: Survey, train: np.ndarray
) -> Preprocessing:
    """Pretrained weights keep their own normalisation of RGB. All else is measured on `train`."""
    facts, bands, dtype, size = survey.facts[train], plan.bands, plan.pixel_format.dtype, plan.size
    if (bands, dtype) == (3, "uint8") and before.is_rgb:
        before = replace(before, reflectance=survey.scenes.white)
        before = replace(before, band_names=None) if before.band_names == COLOURS else before
        try:
            colour_bands(own := survey.scenes.imagery(int(train[0])).band_names or ())
        except LookupError:  # false colour, which the model then asks for by name
            return replace(before, size=size, band_names=before.band_names or tuple(own[:3]))
        return replace(before, size=size)
    value_range = (float(facts["low"].min()), float(facts["high"].max()))
    first = survey.scenes.imagery(int(train[0]))
    inherited = before.band_names if plan.shared or (before.bands == bands and not before.is_rgb) else None
    names = inherited or (first.band_names and first.band_names[:bands])
    value_max = max(map(abs, value_range)) or 1.0
    raw = Preprocessing(size, (0.0,) * bands, (1.0,) * bands, dtype, value_max, value_range, names)
    sample = train[:: -(-len(train) // _STATISTICS_SAMPLE)]
    scaled = (image.astype(np.float64) / value_max for image in Converter(raw).images(survey.scenes, sample))
    mean, square = np.mean([(image.mean((0, 1)), (image**2).mean((0, 1))) for image in scaled], axis=0)
    std = np.sqrt(np.maximum(square - mean**2, 0))
    std[std < 1e-6] = 1  # a constant band
    units = None
    if first.units and any(first.units) and names and first.band_names:
        units = tuple(first.units[index] for index in find_bands(names, first.band_names))
    return replace(raw, mean=tuple(mean.tolist()), std=tuple(std.tolist()), band_units=units)
