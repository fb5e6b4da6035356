"""Time every command and public function, on a small input and on one ten times the usual size.

    python benchmarks/speed/interfaces.py [PATTERN...] [--work DIR] [--out RECORD.json]

A command is timed as a whole process, and stands for its Python twin, which is all that it calls. A function
is timed on its first call. Each starts with an empty cache. The inputs are generated, and need 4 GB of disk.
With --work they are kept, and a PATTERN such as 'pixels*' can time some rows again.
"""

import argparse
import fnmatch
import multiprocessing
import os
import shlex
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from benchmarks.speed.processes import measure, write_record  # noqa: E402
from rszoo.cli._output import print_table  # noqa: E402
from tests.hub_server import TOKEN, serving  # noqa: E402

SIZES: dict[str, dict[str, Any]] = {
    "small": {"images": 120, "ortho": 900, "landsat": 300, "polygons": 60, "records": 3},
    "large": {"images": 21_000, "ortho": 16_000, "landsat": 7_900, "polygons": 2_000, "records": 500},
}
MODELS = {"small": "rszoo_fast.ucm", "large": "rdn_cbam.ucm"}
MISTYPED = "predict, to a mistyped path"
_LABELS = "--labels landsat/labels.gpkg"
# Name: (arguments, the input that grows). Later rows read what earlier ones wrote.
COMMANDS = {
    "--help": ("", ""),
    "models": ("", ""),
    MISTYPED: ("rszoo_fast.ucm sceens", ""),
    "check": ("scenes", "images"),
    "review": ("--data scenes --out review", "images"),
    "train": ("rszoo_fast --data scenes --epochs 1 --out run", "images"),
    "evaluate": ("run --data scenes --out report", "images"),
    "benchmark": ("rszoo_fast --data scenes --out results", "images"),
    "leaderboard": ("records --out board", "records"),
    "predict": ("rszoo_fast.ucm scenes --out labels.csv", "images"),
    "map": ("rszoo_fast.ucm ortho.tif --polygons map.gpkg --out map.tif", "ortho"),
    "explain": ("{model} scenes/class00/000000.jpg --out why.png", "model"),
    "export": ("{model} --out model.onnx", "model"),
    "publish": ("{model} someone/model", "model"),
    "pixels stack": ("landsat/bands --landsat 8 --dem landsat/dem.tif --ndvi --out stack.tif", "landsat"),
    "pixels analyze": (f"stack.tif {_LABELS} --out analysis", "landsat"),
    "pixels train": (f"stack.tif {_LABELS} --out cover", "landsat"),
    "pixels classify": ("cover stack.tif --out cover.tif", "landsat"),
    "pixels assess": (f"cover.tif {_LABELS} --out assessment", "landsat"),
    "pixels compare": (f"stack.tif {_LABELS} --out comparison", "landsat"),
}
# Name: (the case in speed/functions.py, small, large)
FUNCTIONS = {
    "list_models": ("list_models", "rdn*", ""),
    "create_model": ("create_model", "rszoo_fast.ucm", "rdn_cbam.ucm"),
    "torch.hub.load": ("hub_load", "rszoo_fast", "rdn_cbam"),
    "optimize": ("optimize", "rszoo_fast.ucm", "rdn_cbam.ucm"),
    "Classifier.predict": ("predict", 1, 10_000),
    "Classifier.embed": ("embed", 1, 10_000),
    "ops.cbam": ("cbam", 1, 320),
    "ops.parallel_dilated_conv": ("dilated", 1, 320),
    "ops.log_covariance": ("covariance", 1, 320),
    "optim.EDBD": ("edbd", 100, 10_000_000),
    "pixels.create_classifier": ("pixel_classifier", 300, 500_000),
}


def prepare(folder: Path, size: dict[str, Any]) -> None:
    from benchmarks.speed import inputs

    inputs.write_scenes(folder / "scenes", size["images"])
    inputs.write_ortho(folder / "ortho.tif", size["ortho"])
    inputs.write_landsat(folder / "landsat", size["landsat"], size["polygons"])
    inputs.write_records(folder / "records", size["records"])


def time_command(name: str, size: str, env: dict[str, str]) -> dict[str, Any]:
    arguments, grows = COMMANDS[name]
    words = shlex.split(f"{name.partition(',')[0]} {arguments}".format(model=MODELS[size]))
    if "--out" in words:  # or a second run would resume the first
        shutil.rmtree(words[-1], ignore_errors=True)
    given = (SIZES[size] | {"model": MODELS[size]}).get(grows, "")
    return {"input": given} | measure(
        sys.executable, "-m", "rszoo", *words, env=env, code=int(name == MISTYPED)
    )


def time_function(name: str, size: str, env: dict[str, str]) -> dict[str, Any]:
    case, *inputs = FUNCTIONS[name]
    given = inputs[size == "large"]
    code = f"from benchmarks.speed.functions import seconds; print(seconds({case!r}, {given!r}))"
    costs = measure(sys.executable, "-c", code, env=env, keep_output=True)
    return {"input": given, "seconds": float(costs["output"]), "peak_mb": costs["peak_mb"]}


def time_all(work: Path, patterns: list[str]) -> dict[str, dict[str, Any]]:
    names = [name for name in (*COMMANDS, *FUNCTIONS) if any(fnmatch.fnmatch(name, p) for p in patterns)]
    rows: dict[str, dict[str, Any]] = {name: {} for name in names}
    for size in SIZES:
        if not (work / size).exists():
            # A child's peak memory starts at its parent's, so this process stays small.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(prepare, work / size, SIZES[size]).result()
        os.chdir(work / size)
        for name in names:
            with tempfile.TemporaryDirectory() as cache, serving() as hub:
                env = {"RSZOO_CACHE": cache, "PYTHONPATH": str(ROOT)}
                env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN} if name == "publish" else {}
                env |= {"HF_HUB_DISABLE_XET": "1"}
                rows[name][size] = (time_command if name in COMMANDS else time_function)(name, size, env)
            print(f"{name}, {size}: {rows[name][size]}", file=sys.stderr)
    os.chdir(ROOT)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--work", type=Path, help="where to keep the inputs")
    parser.add_argument("--out", type=Path, help="where to write the record")
    options = parser.parse_args()
    out = options.out and options.out.resolve()
    with tempfile.TemporaryDirectory() as folder:
        rows = time_all((options.work or Path(folder)).resolve(), options.patterns)
    imports = measure(sys.executable, "-c", "import torch, timm")
    print_table(
        ["", *(f"{size}: {column}" for size in SIZES for column in ("input", "s", "MB"))],
        (
            [
                name,
                *(x for r in row.values() for x in (r["input"], f"{r['seconds']:.2f}", round(r["peak_mb"]))),
            ]
            for name, row in rows.items()
        ),
    )
    print(f"Importing torch and timm: {imports['seconds']:.2f} s, {imports['peak_mb']:.0f} MB")
    if out:
        write_record(out, {"sizes": SIZES, "rows": rows, "imports": imports}, "openvino", "rasterio")


if __name__ == "__main__":
    main()
