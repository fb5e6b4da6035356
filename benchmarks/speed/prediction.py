"""Time `rszoo predict` and `rszoo map` as whole processes, in turns with their baselines.

    python benchmarks/speed/prediction.py predict DATA [--images 10000]  # beside baselines/timm_predict.py
    python benchmarks/speed/prediction.py one DATA  # one file, beside `import torch, timm`
    python benchmarks/speed/prediction.py map DATA [--side 20000]  # beside baselines/torchgeo_map.py

`map` needs torchgeo 0.10.

DATA is a folder of class folders of 256 px JPEG files, which are repeated to the size of the job. Each run of
rszoo starts with an empty cache.
"""

import argparse
import csv
import itertools
import math
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(BENCHMARKS.parent))

from benchmarks.speed.processes import measure, write_record  # noqa: E402

RSZOO, TILE = (sys.executable, "-m", "rszoo"), 256
PIXEL = 0.3125  # metres, exact in binary: with 0.3, rounding gives torchgeo a row of tiles outside the raster


def race(ours: tuple, theirs: tuple, rounds: int, work: Path) -> dict[str, Any]:
    runs: dict[str, list[dict[str, Any]]] = {"rszoo": [], "baseline": []}
    for turn in range(rounds):
        runs["rszoo"].append(measure(*RSZOO, *ours, env={"RSZOO_CACHE": str(work / f"cache-{turn}")}))
        runs["baseline"].append(measure(*theirs))
    medians = {
        side: {key: statistics.median(run[key] for run in done) for key in done[0]}
        for side, done in runs.items()
    }
    for side, median in medians.items():
        print(f"{side}: {median['seconds']:.2f} s, {median['peak_mb']:.0f} MB")
    speedup = medians["baseline"]["seconds"] / medians["rszoo"]["seconds"]
    print(f"rszoo is {speedup:.2f}× as fast")
    return {"speedup": speedup, "medians": medians, "runs": runs}


def pictures(data: Path) -> list[Path]:
    return sorted(data.glob("[!.]*/[!.]*.jpg"))


def predict(options: argparse.Namespace, work: Path) -> dict[str, Any]:
    (folder := work / "images").mkdir()
    for number, path in zip(range(options.images), itertools.cycle(pictures(options.data)), strict=False):
        shutil.copyfile(path, folder / f"{number:07}.jpg")
    outputs = work / "ours.csv", work / "theirs.csv"
    baseline = (sys.executable, BENCHMARKS / "baselines/timm_predict.py", options.model, folder, outputs[1])
    record = race(("predict", options.model, folder, "--out", outputs[0]), baseline, options.rounds, work)
    ours, theirs = (
        [row["label"] for row in csv.DictReader(path.read_text().splitlines())] for path in outputs
    )
    same = sum(a == b for a, b in zip(ours, theirs, strict=True))
    print(f"{same:,} of {len(ours):,} labels are the same")
    return record | {"images": len(ours), "same_labels": same}


def one(options: argparse.Namespace, work: Path) -> dict[str, Any]:
    ours, imports = ("predict", options.model, pictures(options.data)[0]), "import torch, timm"
    return race(ours, (sys.executable, "-c", imports), options.rounds, work)


def write_mosaic(data: Path, side: int, path: Path) -> None:
    """8-bit RGB, tiled and compressed, with a border of one tile that is nodata."""
    import numpy as np
    import rasterio
    from PIL import Image

    tiles = [
        np.asarray(Image.open(file).resize((TILE, TILE))).transpose(2, 0, 1) for file in pictures(data)[::10]
    ]
    place = {"crs": "EPSG:32611", "transform": rasterio.Affine(PIXEL, 0, 500_000, 0, -PIXEL, 4_000_000)}
    layout = {
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "num_threads": "all_cpus",
        "bigtiff": "if_safer",
    }
    shape = {"width": side, "height": side, "count": 3, "dtype": "uint8", "nodata": 0}
    order = np.random.default_rng(0)
    with rasterio.Env(GDAL_CACHEMAX=2**26), rasterio.open(path, "w", **shape, **place, **layout) as raster:
        for row, column in itertools.product(range(TILE, side - TILE, TILE), repeat=2):
            raster.write(
                tiles[order.integers(len(tiles))], window=((row, row + TILE), (column, column + TILE))
            )


def map_(options: argparse.Namespace, work: Path) -> dict[str, Any]:
    import rasterio

    side = TILE * math.ceil(options.side / TILE)  # whole tiles, since torchgeo lays its grid from the bottom
    write_mosaic(options.data, side, raster := work / "mosaic.tif")
    outputs = work / "ours.tif", work / "theirs.tif"
    baseline = (
        sys.executable,
        BENCHMARKS / "baselines/torchgeo_map.py",
        options.model,
        raster,
        outputs[1],
        TILE,
    )
    record = race(("map", options.model, raster, "--out", outputs[0]), baseline, options.rounds, work)
    with rasterio.open(outputs[0]) as a, rasterio.open(outputs[1]) as b:
        same = a.read(1, out_shape=(side // TILE,) * 2) == b.read(1, out_shape=(side // TILE,) * 2)
    print(f"{same.sum():,} of {same.size:,} tiles are the same")
    return record | {"side": side, "tiles": same.size, "same_tiles": int(same.sum())}


def main() -> None:
    parts: dict[str, Callable[..., dict[str, Any]]] = {"predict": predict, "one": one, "map": map_}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--model", default=BENCHMARKS.parent / "rszoo/weights/trained/rszoo_fast.ucm", help="a folder"
    )
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--side", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="where to write the record")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        record = parts[options.part](options, Path(work))
    if options.out:
        write_record(options.out, {"model": Path(options.model).name} | record, "openvino", "torchgeo")


if __name__ == "__main__":
    main()
