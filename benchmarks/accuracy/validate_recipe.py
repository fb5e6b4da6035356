"""Score changes to the finetune recipe on validation data.

    python benchmarks/accuracy/validate_recipe.py rdn_cbam data/aid150 0.3 '{}' '{"epochs": 16}'

It trains on that share of the training half of seed 0, and scores the rest of that half.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from rszoo.data.sources import open_scenes
from rszoo.data.splits import Split, make_split
from rszoo.data.survey import survey_scenes
from rszoo.engine import Engine
from rszoo.training.plan import TrainingPlan
from rszoo.training.recipes import get_recipe
from rszoo.training.trainer import Trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("share", type=float)
    parser.add_argument("settings", type=json.loads, nargs="+")
    options = parser.parse_args()

    survey = survey_scenes(open_scenes(options.data))
    half = make_split(survey, 0.5, 0, val_ratio=1 - options.share)
    for settings in options.settings:
        plan = TrainingPlan.of(options.model, {}, get_recipe("finetune", options.model, **settings), survey)
        trainer, start = Trainer(plan, survey, Engine.start()), time.process_time()
        with tempfile.TemporaryDirectory() as work:
            probabilities, _ = trainer.test(trainer.fit(Split(half.train, half.val), 0, Path(work)))
        right = probabilities.argmax(1) == survey.scenes.labels[half.val]
        print(
            f"{options.model} on {options.data} with {json.dumps(settings)}: {right.mean():.2%} of "
            f"{len(right)}, in {time.process_time() - start:.0f} s of CPU",
            flush=True,
        )


if __name__ == "__main__":
    main()
