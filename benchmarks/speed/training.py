"""Time `rszoo train` as a whole process, from empty caches but for the downloaded weights.

    python benchmarks/speed/training.py race DATA [--train-ratio 0.5] [--seeds 3]  # beside a timm script
    python benchmarks/speed/training.py scale DATA [--times 10] [--cache-mb 256]  # on DATA, and on more

DATA is a folder of class folders.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.speed.processes import measure, write_record

TRAIN = (sys.executable, "-m", "rszoo", "train", "mobilenetv3_large_100", "--json")
BASELINE = (sys.executable, Path(__file__).parents[1] / "baselines/timm_train.py")


def scored(*command: object, env: dict[str, str] | None = None) -> dict[str, Any]:
    costs = measure(*command, env=env, keep_output=True)
    report = json.loads(costs.pop("output"))
    return costs | {key: report[key] for key in ("oa", "samples", "train_images") if key in report}


def race(options: argparse.Namespace, work: Path) -> dict[str, Any]:
    runs: dict[str, list[dict[str, Any]]] = {"rszoo": [], "baseline": []}
    for seed in range(options.seeds):
        out, cache = work / f"run-{seed}", {"RSZOO_CACHE": str(work / f"cache-{seed}")}
        flags = ("--data", options.data, "--out", out, "--train-ratio", options.train_ratio, "--seed", seed)
        runs["rszoo"].append(scored(*TRAIN, *flags, env=cache))
        runs["baseline"].append(scored(*BASELINE, options.data, out / "split.csv", "--seed", seed))
    means = {
        side: {key: statistics.fmean(run[key] for run in done) for key in ("oa", "seconds", "peak_mb")}
        for side, done in runs.items()
    }
    for side, mean in means.items():
        each = ", ".join(f"{run['oa']:.2%}" for run in runs[side])
        print(f"{side}: OA {mean['oa']:.2%} ({each}) in {mean['seconds']:.1f} s, {mean['peak_mb']:.0f} MB")
    speedup = means["baseline"]["seconds"] / means["rszoo"]["seconds"]
    print(f"rszoo is {speedup:.2f}× as fast")
    return {"train_ratio": options.train_ratio, "speedup": speedup, "means": means, "runs": runs}


def enlarge(data: Path, times: int, folder: Path) -> Path:
    """A label table of `times` different images for each of `data`'s: it, rolled round by various amounts."""
    from PIL import Image, ImageChops

    folder.mkdir()
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("path", "label"))
        for number, path in enumerate(sorted(data.glob("[!.]*/[!.]*"))):
            with Image.open(path) as image:
                for step in range(times):
                    rolled = ImageChops.offset(
                        image, image.width * step // times, image.height * step // times
                    )
                    rolled.save(folder / f"{number}-{step}.jpg", quality=93, subsampling=0)
                    table.writerow((f"{number}-{step}.jpg", path.parent.name))
    return folder / "labels.csv"


def scale(options: argparse.Namespace, work: Path) -> dict[str, Any]:
    runs = []
    for times in (1, options.times):
        data = enlarge(options.data, times, work / f"data-{times}")
        env = {"RSZOO_CACHE": str(work / f"cache-{times}"), "RSZOO_IMAGE_CACHE_MB": str(options.cache_mb)}
        run = scored(*TRAIN, "--data", data, "--out", work / f"run-{times}", "--epochs", 1, env=env)
        del run["oa"]  # rolled copies lie on both sides, so it means nothing
        images = run["train_images"] + run["samples"]
        runs.append(run | {"images": images, "ms_per_image": 1000 * run["seconds"] / images})
        print(f"{images} images: {runs[-1]['ms_per_image']:.1f} ms each, peak {run['peak_mb']:.0f} MB")
    return {"cache_mb": options.cache_mb, "runs": runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("race", "scale"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--train-ratio", type=float, default=0.5)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--cache-mb", type=int, default=256)
    parser.add_argument("--out", type=Path, help="where to write the record")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        record = {"race": race, "scale": scale}[options.part](options, Path(work))
    if options.out:
        write_record(options.out, record)


if __name__ == "__main__":
    main()
