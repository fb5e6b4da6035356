"""Turn a trained model folder into weights that ship in the package, and score the file that ships.

    python benchmarks/accuracy/ship.py runs/fast rszoo_fast.ucm --data data/ucm-jpeg --source ucm

Then add the name to its model's `default_cfgs`, with `scene_weights`, and run `ground_sizes.py`.
After --average, run `calibrate.py` too.
"""

import argparse
import dataclasses
import shutil
import tempfile
from pathlib import Path

import rszoo
from rszoo.data.sources.catalogue import CATALOGUE
from rszoo.imagery.bands import COLOURS
from rszoo.models.factory import resolve, stored_arguments
from rszoo.weights.bundled import FOLDER
from rszoo.weights.compact import STORAGES
from rszoo.weights.description import describe
from rszoo.weights.folder import CONFIG, read_section, save_model

CREDITS = {
    "ucm": "UC Merced Land Use (Yang and Newsam 2010), public-domain USGS imagery, re-encoded as JPEG",
    "eurosat": "EuroSAT RGB (Helber et al. 2019), MIT licence, from Copernicus Sentinel-2 data",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    parser.add_argument("--data", required=True, help="what it was trained on")
    parser.add_argument("--source", choices=CREDITS, required=True, help="the data's name in the catalogue")
    parser.add_argument("--storage", choices=STORAGES, default="float16")
    parser.add_argument("--frozen", action="store_true", help="name the starting weights, and store the head")
    parser.add_argument(
        "--average", type=Path, help="an earlier stage of the run, to average the weights with"
    )
    parser.add_argument("--share", type=float, default=0.5, help="that stage's share of the average")
    parser.add_argument("--note", help="for the model card")
    options = parser.parse_args()

    model, facts = rszoo.create_model(options.run), read_section(options.run / CONFIG)["facts"]
    description = describe(model)
    metres = round(description.scene_pixels * CATALOGUE[options.source].pixel_size, 2)
    inputs = description.preprocessing
    if white := CATALOGUE[options.source].white:
        inputs = dataclasses.replace(inputs, band_names=COLOURS, reflectance=white)
    description = dataclasses.replace(description, scene_metres=metres, preprocessing=inputs)
    start = options.frozen and rszoo.create_model(facts["model"], pretrained=True)
    licence = "MIT"
    if description.recipe["pretrained"]:
        licence += f"; it starts from ImageNet weights under {model.pretrained_cfg.get('license')}"
    if options.average:
        own, other = model.state_dict(), rszoo.create_model(options.average).state_dict()
        model.load_state_dict(
            {
                key: own[key].lerp(other[key], options.share) if own[key].is_floating_point() else own[key]
                for key in own
            }
        )
    facts |= {"model": model.pretrained_cfg["architecture"], "note": options.note or facts["note"]}
    facts |= {"data_credit": CREDITS[options.source], "licence": licence, "storage": options.storage}

    with tempfile.TemporaryDirectory() as work:
        folder, arguments = Path(work, options.name), stored_arguments(resolve(options.run))

        def save() -> None:
            save_model(folder, model, arguments, description, facts, options.storage, start)

        save()
        report = rszoo.evaluate(folder, options.data, precision="float32")
        if report["samples"] != facts["test_images"]:
            raise SystemExit(
                f"It was scored on {report['samples']} images, not the run's {facts['test_images']}."
            )
        print(f"OA {report['oa']:.2%} in {options.storage}.")
        facts["oa"] = report["oa"]
        save()
        shutil.copytree(folder, FOLDER / options.name, dirs_exist_ok=True)
    print(f"{sum(file.stat().st_size for file in (FOLDER / options.name).iterdir()) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
