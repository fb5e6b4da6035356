"""Fitting pretrained weights to a data set's bands, by name."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import nn

from rszoo.data.survey import Survey
from rszoo.errors import RszooError, first_few
from rszoo.imagery.bands import COLOURS, common_names, is_reflectance
from rszoo.progress import note
from rszoo.weights.description import Preprocessing

_WHITE = 0.275  # the reflectance that 8-bit RGB is taken to end at, as EuroSAT's does


@dataclasses.dataclass(frozen=True)
class SharedBands:
    """Those of a data set that the starting weights know, in the data's order."""

    names: tuple[str, ...]
    places: tuple[int, ...]  # of each, among the weights' bands
    inputs: Preprocessing  # of the weights

    @torch.no_grad()
    def adapt(self, model: nn.Module) -> None:
        """Keep those bands' filters in the first layer, scaled so that its sums stay about as large."""
        layer = next(each for each in model.modules() if isinstance(each, nn.Conv2d))
        layer.weight = nn.Parameter(layer.weight[:, self.places] * (self.inputs.bands / len(self.places)))
        layer.in_channels = len(self.places)

    def preprocessing(self, size: int, survey: Survey) -> Preprocessing | None:
        """The weights' own normalisation of reflectance, for values as the data stores them."""
        if not (own := self.inputs).reflectance:
            return None
        dtype, facts = survey.pixel_format().dtype, survey.facts
        calibrated = any(map(is_reflectance, survey.scenes.imagery(0).units or ()))
        stored = 1 if calibrated or (dtype.startswith("float") and facts["high"].max() < 10) else 10_000
        unit = 255 / (survey.scenes.white or _WHITE) if dtype == "uint8" else stored
        mean, std = (tuple(values[place] for place in self.places) for values in (own.mean, own.std))
        white, span = own.reflectance, (0.0, 255.0 if dtype == "uint8" else float(unit))
        return Preprocessing(size, mean, std, dtype, unit * white, span, self.names, reflectance=white)


def shared_bands(inputs: Preprocessing | None, model: str, survey: Survey) -> SharedBands | None:
    """None for weights of plain RGB or of unnamed bands, which timm adapts."""
    if not (inputs and inputs.band_names) or (inputs.is_rgb and inputs.band_names == COLOURS):
        return None
    known, kind, scenes = common_names(inputs.band_names), survey.pixel_format(), survey.scenes
    offered: Sequence[str] | None = scenes.imagery(0).band_names
    if not offered and kind.bands == 3 and (kind.dtype == "uint8" or inputs.band_names == COLOURS):
        offered = COLOURS
    if not offered and not inputs.reflectance and kind.bands == inputs.bands:
        return None
    shared = [
        (name, key)
        for name, key in zip(offered or (), common_names(offered or ()), strict=True)
        if key in known
    ]
    if not shared:
        raise RszooError(
            f"{model} takes bands by name, from {first_few(inputs.band_names, 13)}, and {scenes.name} has "
            f"{first_few(offered or ['no names'], 13)}. Name them in order with --band-names."
        )
    if others := [name for name in offered or () if name not in dict(shared)]:
        note(f"{model} does not know the bands {first_few(others, 13)}, which are left out.")
    return SharedBands(
        tuple(name for name, _ in shared), tuple(known.index(key) for _, key in shared), inputs
    )
