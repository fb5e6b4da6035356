"""Calibrate weights that ship, and let them tell what is unfamiliar, as `rszoo train` does for a new model.

    python benchmarks/accuracy/calibrate.py rszoo_fast.eurosat data/eurosat

The temperature is fitted on the data set's validation part. Without one, it is that which the recipe leads
one to expect. Weights that have a temperature keep it.
"""

import argparse
import dataclasses

import numpy as np
import torch

import rszoo
from rszoo.data.conversion import Converter
from rszoo.data.fingerprints import has_copy_in, unpack
from rszoo.data.sources import open_scenes
from rszoo.data.survey import survey_scenes
from rszoo.engine import Engine
from rszoo.models.factory import stored_arguments
from rszoo.training.calibration import expected_temperature, familiarity, fit_temperature, set_temperature
from rszoo.training.recipes import Recipe
from rszoo.training.scoring import score_scenes
from rszoo.weights.bundled import FOLDER
from rszoo.weights.folder import CONFIG, read_section, save_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("data")
    options = parser.parse_args()

    folder, survey, engine = FOLDER / options.name, survey_scenes(open_scenes(options.data)), Engine.start()
    model, stored, scenes = rszoo.create_model(folder).eval(), read_section(folder / CONFIG), survey.scenes
    description, facts = model.description, stored["facts"]
    seen = has_copy_in(survey.fingerprints, unpack(description.trained_on))
    val = np.setdiff1d(scenes.part("val"), np.flatnonzero(seen))
    if "temperature" not in facts and description.recipe.get("epochs"):
        temperature = expected_temperature(Recipe(**description.recipe), description.task)
        if len(val):
            logits = np.log(score_scenes(model, Converter(description.preprocessing), scenes, val, engine)[0])
            labels = torch.from_numpy(scenes.labels_among(description.class_names, val))
            temperature = fit_temperature(description.task, torch.from_numpy(logits), labels, temperature)
        set_temperature(model, description, temperature)
        facts["temperature"] = round(temperature, 4)
    others = val if len(val) else np.flatnonzero(~seen)
    index = familiarity(model, description, survey, np.flatnonzero(seen), others, engine)
    description = dataclasses.replace(description, familiarity=index)
    start = "backbone" in stored and rszoo.create_model(stored["backbone"]["model"], pretrained=True)
    arguments = stored_arguments(f"local-dir:{folder}")
    save_model(folder, model, arguments, description, facts, facts["storage"], start)
    report = rszoo.evaluate(folder, options.data)
    print(f"OA {report['oa']:.2%} (the card has {facts['oa']:.2%}), calibration error {report['ece']:.4f}.")


if __name__ == "__main__":
    main()
