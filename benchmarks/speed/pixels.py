"""Time `rszoo pixels classify` beside a rasterio and scikit-learn window loop, on a generated scene.

python benchmarks/speed/pixels.py [--size 7800] [--repeats 3] [--compress] [--statlog DIR] [--out FILE]

Each side is a whole process, start-up included, and they take turns. Peak memory needs Linux.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.speed.processes import measure, write_record
from rszoo.cli._output import print_table

METHODS = ("bpn-edbd", "max-likelihood")
RSZOO = (sys.executable, "-m", "rszoo", "pixels")
BASELINE = (sys.executable, Path(__file__).parents[1] / "baselines/sklearn_pixels.py")
# Red, near and short-wave infrared reflectance of water, forest, crops, bare ground and town.
SPECTRA = ((0.03, 0.02, 0.01), (0.03, 0.28, 0.12), (0.06, 0.38, 0.20), (0.18, 0.26, 0.32), (0.13, 0.20, 0.22))


def prepare(folder: Path, size: int, compress: bool) -> None:
    """Write a stack like a real one, and a model for each method.

    It is a tilted square with fill in the corners, and has patches of five classes whose spectra overlap,
    in three bands with a sensor's noise and steps, a DEM and NDVI. So it compresses as badly as a real one.
    """
    import numpy as np
    from affine import Affine
    from rasterio.crs import CRS

    from rszoo import pixels
    from rszoo.imagery.grid import Grid
    from rszoo.imagery.products.derived import ndvi
    from rszoo.imagery.rasters import BLOCK
    from rszoo.imagery.sources import ImagerySource
    from rszoo.outputs.class_map import write_class_map
    from rszoo.outputs.geotiff import create_geotiff
    from rszoo.pixels.samples import sample_stack
    from rszoo.threads import cores

    random = np.random.default_rng(0)
    grid = Grid(CRS.from_epsg(32650), Affine(30, 0, 380_000, 0, -30, 3_000_000), size, size)
    fields = random.integers(len(SPECTRA), size=(size // 24 + 1,) * 2, dtype=np.uint8)
    truth, spectra = [], np.array(SPECTRA, np.float32).T
    with create_geotiff(
        folder / "stack.tif",
        "stack",
        grid,
        compress,
        count=5,
        dtype="float32",
        nodata=np.nan,
        num_threads=cores(),
    ) as dataset:
        dataset.descriptions = "red", "nir", "swir1", "dem", "ndvi"
        for window in grid.windows(BLOCK):
            rows, columns = np.ogrid[window.toslices()]
            classes = fields[rows // 24, columns // 24]
            light, *noise = random.standard_normal((4, *classes.shape), np.float32)
            bands = spectra[:, classes] * (1 + 0.15 * light) + 0.012 * np.array(noise)
            bands = np.round((bands + 0.2) / 2.75e-5) * 2.75e-5 - 0.2
            heights = 400 + 300 * np.sin(rows / 170) * np.cos(columns / 230) + 3 * light
            values = np.array([*bands, heights, ndvi(*bands[:2])], np.float32)
            down, across = rows / size - 0.5, columns / size - 0.5
            inside = np.maximum(abs(0.98 * down - 0.2 * across), abs(0.2 * down + 0.98 * across)) < 0.42
            dataset.write(np.where(inside, values, np.nan), window=window)
            if window.row_off == size // 2 // BLOCK * BLOCK:
                truth.append((window, classes + 1))
    write_class_map(folder / "labels.tif", grid, ["water", "forest", "crops", "bare", "town"], truth)
    source, options = folder / "stack.tif", {"labels": folder / "labels.tif", "max_pixels": 10_000}
    samples = sample_stack(ImagerySource(source), **options)
    for method in METHODS:
        pixels.train(source, folder / method, method=method, test_ratio=0, **options)
        arrays = pixels.load_model(folder / method).classifier.arrays_
        np.savez(folder / f"{method}.npz", features=samples.features, labels=samples.labels, **arrays)


def summarize(runs: list[dict[str, float]]) -> dict[str, Any]:
    medians = {key: statistics.median(run[key] for run in runs) for key in ("seconds", "cpu_seconds")}
    return {
        **medians,
        "peak_mb": max(run["peak_mb"] for run in runs),
        "runs": [run["seconds"] for run in runs],
    }


def agreement(first: Path, second: Path) -> float:
    """The share of the pixels with data in either map on which the two agree."""
    import rasterio

    with rasterio.open(first) as a, rasterio.open(second) as b:
        ours, theirs = a.read(1), b.read(1)
    return 1 - float((ours != theirs).sum() / ((ours != 255) | (theirs != 255)).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=7800, help="the scene's side, in pixels")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--compress", action="store_true", help="write the scene as `stack --compress` does")
    parser.add_argument("--statlog", type=Path, help="a folder with sat.trn, to time training on it")
    parser.add_argument("--out", type=Path, help="where to write the record")
    options = parser.parse_args()
    record: dict[str, Any] = {"size": options.size, "compressed": options.compress, "classify": {}}
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), record["classify"]
        # A child's peak memory starts at its parent's, so this process stays small until the timing is over.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(prepare, folder, options.size, options.compress).result()
        stack = folder / "stack.tif"
        record["stack_mb"] = stack.stat().st_size / 2**20
        maps = {method: (folder / f"{method}.tif", folder / f"{method}-loop.tif") for method in METHODS}
        for method, (ours, theirs) in maps.items():
            commands = {
                "rszoo": (*RSZOO, "classify", folder / method, stack, "--out", ours),
                "smoothed": (
                    *RSZOO,
                    "classify",
                    folder / method,
                    stack,
                    "--smooth",
                    2,
                    "--out",
                    folder / "s.tif",
                ),
                "loop": (*BASELINE, method, folder / f"{method}.npz", stack, theirs),
            }
            turns = [{side: measure(*commands[side]) for side in commands} for _ in range(options.repeats)]
            results[method] = {side: summarize([turn[side] for turn in turns]) for side in commands}
            results[method]["speedup"] = (
                results[method]["loop"]["seconds"] / results[method]["rszoo"]["seconds"]
            )
        if options.statlog:
            record["statlog_training"] = measure(
                *RSZOO, "train", options.statlog / "sat.trn", "--test-ratio", "0", "--out", folder / "statlog"
            )
        for method, pair in maps.items():
            results[method]["agreement"] = agreement(*pair)
    report(record, options.out)


def report(record: dict[str, Any], out: Path | None) -> None:
    def cost(side: dict[str, Any]) -> str:
        return f"{side['seconds']:.1f} s ({side['cpu_seconds']:.1f} s of CPU), {side['peak_mb']:.0f} MB"

    print_table(
        ["Method", "rszoo", "With --smooth 2", "rasterio + scikit-learn", "Speed-up", "Equal pixels"],
        (
            [
                method,
                cost(row["rszoo"]),
                cost(row["smoothed"]),
                cost(row["loop"]),
                f"{row['speedup']:.1f}×",
                f"{row['agreement']:.4%}",
            ]
            for method, row in record["classify"].items()
        ),
    )
    if "statlog_training" in record:
        print(f"Training BPN-EDBD on Statlog: {cost(record['statlog_training'])}")
    if out:
        write_record(out, record, "numpy", "rasterio", "scikit-learn", device="cpu")


if __name__ == "__main__":
    main()
