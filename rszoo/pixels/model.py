"""A trained pixel model, and its folder: ``config.json`` and ``model.safetensors``."""

import dataclasses
from pathlib import Path

import numpy as np
import safetensors.numpy

from rszoo.errors import RszooError
from rszoo.outputs.files import read_json, write_bytes, write_json
from rszoo.pixels.methods import create_classifier
from rszoo.pixels.methods.base import PixelClassifier

FORMAT = 2  # adds `scaled` and `class_codes`. A model of a table has neither, and is written as format 1.


@dataclasses.dataclass(frozen=True)
class PixelModel:
    """`classifier.predict` takes the columns `band_names`, and gives positions in `class_names`."""

    classifier: PixelClassifier
    method: str
    preset: str
    class_names: list[str]
    band_names: list[str]
    band_units: list[str] | None  # None for a table, which does not say
    trained_on: str | None  # see rszoo.imagery.footprints
    scaled: bool = False  # whether it takes values with a raster's scale and offset applied, or as stored
    class_codes: list[int] | None = None  # those of its label raster, which its maps keep

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in self.classifier.arrays_.items()}
        write_bytes(folder / "model.safetensors", safetensors.numpy.save(arrays))
        described = {name: value for name, value in vars(self).items() if name != "classifier"}
        settings = self.classifier.get_params()
        if not self.scaled:
            del described["scaled"], described["class_codes"]
        write_json(
            folder / "config.json", {"rszoo_pixels": 1 + self.scaled, "settings": settings, **described}
        )


def load_model(folder: str | Path) -> PixelModel:
    """The model that `rszoo.pixels.train` wrote to `folder`."""
    path = Path(folder, "config.json")
    config = read_json(path) if path.is_file() else None
    if not isinstance(config, dict) or "rszoo_pixels" not in config:
        raise RszooError(f"{folder} is not a pixel model: name the --out folder of 'rszoo pixels train'.")
    if (version := config.pop("rszoo_pixels")) not in (1, FORMAT):
        raise RszooError(f"{folder} has model format {version}; this rszoo reads up to {FORMAT}. Upgrade it.")
    try:
        classifier = create_classifier(config["method"], config["preset"], **config.pop("settings"))
        arrays = safetensors.numpy.load(Path(folder, "model.safetensors").read_bytes())
        classifier.restore(arrays, len(config["class_names"]))
        if classifier.n_features_in_ != len(config["band_names"]):
            raise ValueError("its two files differ in the number of bands")
        return PixelModel(classifier, **config)
    except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise RszooError(f"The model in {folder} is damaged ({error}). Train it again.") from error
