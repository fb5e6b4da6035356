"""Measure what rszoo does with few, wrong and uneven labels, through its public functions.

    python benchmarks/accuracy/few_labels.py data/ucm-jpeg 0.5 calibration unfamiliar --recipe finetune

The data is class folders, and the number is the share that `calibration` and `unfamiliar` train on.
Each figure is the mean of three draws, and goes into benchmarks/results/labels/.
"""

import argparse
import csv
import functools
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import rszoo
from rszoo import hardware

RESULTS = Path(__file__).parents[1] / "results" / "labels"
MODEL = "rszoo_fast"


class Draw:
    """One random order of each class's images. Its last 30% are the test part."""

    def __init__(self, options: argparse.Namespace, seed: int, work: Path) -> None:
        self.options, self.seed, self.work, self.random = options, seed, work, np.random.default_rng(seed)
        self.runs = 0

    @functools.cached_property
    def classes(self) -> dict[str, list[str]]:
        folders = sorted(path for path in Path(self.options.data).resolve().iterdir() if path.is_dir())
        return {f.name: self.random.permutation(sorted(map(str, f.iterdir()))).tolist() for f in folders}

    def rows(self, start: int, stop: int | None = None) -> list[tuple[str, str]]:
        return [(path, name) for name, paths in self.classes.items() for path in paths[start:stop]]

    @property
    def each(self) -> int:
        return min(map(len, self.classes.values()))

    def table(self, train: list, test: list = ()) -> Path:
        self.runs += 1
        with (path := self.work / f"{self.runs}.csv").open("w", newline="") as file:
            rows = [(*row, "train") for row in train] + [(*row, "test") for row in test]
            csv.writer(file).writerows([("path", "label", "split"), *rows])
        return path

    def train(self, train: list, test: list | None = None, **options: object) -> dict:
        data = self.table(train, test or self.rows(round(0.7 * self.each)))
        self.model = data.with_suffix("")
        return rszoo.train(MODEL, data, self.model, recipe=self.options.recipe, seed=self.seed, **options)

    def review(self, rows: list, name: str, **options: object) -> list[str]:
        rszoo.review(self.table(rows), out := self.work / f"review{self.runs}", **options)
        with (out / name).open() as file:
            return [row["path"] for row in csv.DictReader(file)]


def calibration(draw: Draw) -> dict:
    options = draw.options
    split = {"train_ratio": options.share} if options.share < 1 else {"shots": int(options.share)}
    report = rszoo.train(
        MODEL, options.data, draw.work / "run", recipe=options.recipe, seed=draw.seed, **split
    )
    return {key: report[key] for key in ("oa", "ece", "temperature")}


def unfamiliar(draw: Draw) -> dict:
    """A third of the classes are unseen. The images that scale the score are not those that judge it."""
    unseen = set(draw.random.permutation(list(draw.classes))[: len(draw.classes) // 3])
    count = round(draw.options.share * draw.each)
    parts = draw.rows(0, count), draw.rows(count, count + draw.each // 5)
    draw.train(*([row for row in part if row[1] not in unseen] for part in parts))
    paths, names = zip(*draw.rows(round(0.7 * draw.each)), strict=True)
    scores = np.array([row["unfamiliar"] for row in rszoo.predict(draw.model, paths)["predictions"]])
    new = np.isin(names, list(unseen))
    return {
        "auroc": roc_auc_score(new, scores),
        "known_flagged": (scores[~new] > 0.95).mean(),
        "unseen_flagged": (scores[new] > 0.95).mean(),
    }


def flips(draw: Draw) -> dict:
    rows, names = sorted(draw.rows(0)), list(draw.classes)
    flipped = draw.random.choice(len(rows), len(rows) // 10, replace=False)
    for index in flipped:
        path, name = rows[index]
        rows[index] = path, draw.random.choice([other for other in names if other != name])
    suspects = draw.review(rows, "suspects.csv")[: len(flipped)]
    return {"found": np.isin([rows[index][0] for index in flipped], suspects).mean()}


def pool(draw: Draw) -> dict:
    """Five labels a class, alone and with the rest of the training part as a pool; then five more a class."""
    few, rest = draw.rows(0, 5), draw.rows(5, round(0.7 * draw.each))
    unlabelled, truth = draw.table(sorted(rest)), dict(rest)
    figures = {"five": draw.train(few)["oa"], "with_pool": draw.train(few, unlabelled=unlabelled)["oa"]}
    chosen = {
        "suggested": draw.review(few, "next.csv", unlabelled=unlabelled),
        "random": draw.random.permutation(list(truth)).tolist(),
    }
    more = {key: [(path, truth[path]) for path in paths[: len(few)]] for key, paths in chosen.items()}
    return figures | {key: draw.train(few + rows)["oa"] for key, rows in more.items()}


def swelling(draw: Draw) -> dict:
    """Three images a class, and then sixty of one class."""
    few, name = draw.rows(0, 3), draw.random.choice(list(draw.classes))
    swollen = few + [(path, name) for path in draw.classes[name][3:60]]
    runs = {"even": (few, True), "swollen": (swollen, True), "unbalanced": (swollen, False)}
    return {
        key: draw.train(rows, balanced=balanced)["balanced_accuracy"]
        for key, (rows, balanced) in runs.items()
    }


TRIALS = {trial.__name__: trial for trial in (calibration, unfamiliar, flips, pool, swelling)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("share", type=float, help="or, from 1 up, images a class")
    parser.add_argument("trials", nargs="+", choices=TRIALS)
    parser.add_argument("--recipe", default="finetune")
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for trial in options.trials:
        draws = []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as work:
                draws.append(
                    {
                        key: float(value)
                        for key, value in TRIALS[trial](Draw(options, seed, Path(work))).items()
                    }
                )
        name, means = (
            Path(options.data).name,
            {key: np.mean([each[key] for each in draws]) for key in draws[0]},
        )
        record = {
            "command": f"python benchmarks/accuracy/few_labels.py {options.data} {options.share:g} {trial} "
            f"--recipe {options.recipe}",
            "trial": trial,
            "data": name,
            "recipe": options.recipe,
            "mean": means,
            "draws": draws,
            "hardware": hardware.describe_device(hardware.pick_device(None)),
            "date": time.strftime("%Y-%m-%d"),
        }
        (RESULTS / f"{trial}-{name}-{options.recipe}.json").write_text(json.dumps(record, indent=2) + "\n")
        print(
            trial,
            name,
            options.recipe,
            {key: round(float(value), 4) for key, value in means.items()},
            flush=True,
        )


if __name__ == "__main__":
    main()
