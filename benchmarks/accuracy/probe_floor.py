"""Validation accuracy of the probe for several floors on the deviations of sparse features.

    python benchmarks/accuracy/probe_floor.py DATA:PIXELS... [--models NAME...] [--out FILE]

A data set with a validation part is scored on that. Any other is scored inside the training half of seed 0.
No image of those splits' test parts is scored.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import numpy as np
from torch import Tensor

from benchmarks.speed.processes import write_record
from rszoo.data.sources import open_scenes
from rszoo.data.splits import Split, make_split
from rszoo.data.survey import survey_scenes
from rszoo.engine import Engine
from rszoo.models.factory import create_model
from rszoo.runtime.optimized import with_size
from rszoo.training.frozen.features import extract
from rszoo.training.frozen.linear import fit_linear
from rszoo.weights.description import describe

FLOORS = (0.0, 0.01, 0.1, 1.0)
MODELS = ("densenet121.tv_in1k", "resnet50", "mobilenetv3_large_100", "rszoo_fast")
DRAWS, FEW = 5, 5


def folds(split: Split, labels: np.ndarray, few: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of images to fit on and to score: up to 200 of each class, or `FEW`."""
    pairs = []
    for draw in range(DRAWS):
        order = np.random.default_rng(draw).permutation(split.train)
        classes = [order[labels[order] == label] for label in np.unique(labels)]
        fitted = np.concatenate([each[: FEW if few else min(200, len(each) * 3 // 4)] for each in classes])
        pairs.append((fitted, split.val if len(split.val) else np.setdiff1d(order, fitted)))
    return pairs


def accuracy(
    features: Tensor, labels: np.ndarray, fitted: np.ndarray, scored: np.ndarray, floor: float
) -> float:
    weight, bias = fit_linear(features[fitted], labels[fitted], floor)
    return float(np.mean((features[scored] @ weight.T + bias).argmax(1).numpy() == labels[scored]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+", metavar="DATA:PIXELS")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--out", type=Path, help="where to write the record")
    options, rows = parser.parse_args(), []
    for data, _, size in (each.rpartition(":") for each in options.data):
        scenes = open_scenes(data)
        found = survey_scenes(scenes)
        split = make_split(found, None if len(scenes.part("val")) else 0.5, 0)
        for name in options.models:
            model = create_model(name, pretrained=True).eval()
            preprocessing = with_size(describe(model), int(size)).preprocessing
            features, _ = extract(model, {}, preprocessing, found, Engine.start())
            for few in (False, True):
                pairs = folds(split, scenes.labels, few)
                scores = [np.mean([accuracy(features, scenes.labels, *p, f) for p in pairs]) for f in FLOORS]
                rows.append({"data": scenes.name, "model": name, "images": len(pairs[0][0]), "oa": scores})
                print(*list(rows[-1].values())[:3], *(f"{score:.2%}" for score in scores), flush=True)
    print("Mean", *(f"{score:.2%}" for score in np.mean([row["oa"] for row in rows], 0)))
    if options.out:
        write_record(options.out, {"floors": FLOORS, "rows": rows}, "scikit-learn")


if __name__ == "__main__":
    main()
