"""Score shipped weights on coarser pixels, and store the coarsest that they work on.

    python benchmarks/accuracy/ground_sizes.py rszoo_fast.eurosat data/eurosat

The test images are averaged as a coarser sensor would. The scores go to benchmarks/results/ground-sizes.
"""

import argparse
import dataclasses
import sys
from pathlib import Path

import numpy as np

BENCHMARKS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(BENCHMARKS.parent))

import rszoo  # noqa: E402
from benchmarks.speed.processes import write_record  # noqa: E402
from rszoo.data.sources import open_scenes  # noqa: E402
from rszoo.data.splits import Split, scored_part  # noqa: E402
from rszoo.data.survey import survey_scenes  # noqa: E402
from rszoo.engine import Engine  # noqa: E402
from rszoo.outputs.files import read_json, write_json, write_text  # noqa: E402
from rszoo.training.resolution import accuracy_by_factor, until_failing  # noqa: E402
from rszoo.weights.bundled import FOLDER  # noqa: E402
from rszoo.weights.card import model_card  # noqa: E402
from rszoo.weights.folder import CARD, CONFIG  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("data")
    options = parser.parse_args()

    model, scenes = rszoo.create_model(options.name, pretrained=True).eval(), open_scenes(options.data)
    own, description = scored_part(scenes), model.description
    test = (
        Split(own[:0], own if len(own) else np.arange(len(scenes)))
        .unseen_by(description, survey_scenes(scenes))
        .test
    )
    limit, scores = until_failing(accuracy_by_factor(model, description, scenes, test, Engine.start()))

    config = read_json(FOLDER / options.name / CONFIG)
    config["rszoo"]["coarsest"] = limit
    write_json(FOLDER / options.name / CONFIG, config)
    card = model_card(
        config["architecture"], dataclasses.replace(description, coarsest=limit), config["rszoo"]["facts"]
    )
    write_text(FOLDER / options.name / CARD, card)
    metres = description.scene_metres / description.scene_pixels
    record = {
        "model": options.name,
        "images": len(test),
        "oa_by_metres": {f"{f * metres:.3g}": oa for f, oa in scores.items()},
    }
    print(record)
    write_record(BENCHMARKS / f"results/ground-sizes/{options.name}.json", record)


if __name__ == "__main__":
    main()
