"""`rszoo train` and `rszoo predict` as processes, beside plain timm scripts, on generated JPEG files."""

import csv
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed.parts.race import Row, Setup, Work, alone
from rszoo.weights.bundled import FOLDER

BENCHMARKS = Path(__file__).resolve().parents[2]
RSZOO = (sys.executable, "-m", "rszoo")


def _write_scenes(folder: Path, classes: int, each: int) -> list[Path]:
    """256 px, with detail at every scale: a file then takes as many bytes, and as long, as an aerial one."""
    rng, paths = np.random.default_rng(0), []
    grain = rng.normal(0, 6, (256, 256, 1))
    for label, index in itertools.product(range(classes), range(each)):
        coarse = Image.fromarray(rng.integers(40, 215, (4 + 2 * label,) * 2 + (3,), np.uint8)).resize(
            (256, 256)
        )
        paths.append(folder / f"class-{label}" / f"{index}.jpg")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((coarse + grain).clip(0, 255).astype(np.uint8)).save(
            paths[-1], quality=93, subsampling=0
        )
    return paths


def _run(setup: Setup, *command: object) -> list[tuple[float, str]]:
    """Each line that the command prints, with the seconds since its start. The last is its exit."""
    roots = (BENCHMARKS.parent, BENCHMARKS.parent / "kernels", os.environ.get("PYTHONPATH", ""))
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, roots)))}
    env |= {} if setup.on_gpu else {"CUDA_VISIBLE_DEVICES": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), env=env, **pipes) as process:
        lines = [(time.perf_counter() - start, line) for line in process.stdout]
    output = "".join(line for _, line in lines)
    if process.returncode or "without CUDA graphs" in output:
        raise RuntimeError(output[-500:])
    return [*lines, (time.perf_counter() - start, "")]


def _row(case: str, batch: int, precision: str, ours: float, theirs: float, gap: float) -> Row:
    times = {"ms": 1000 * ours, "all_ms": {"rszoo": 1000 * ours, "timm script": 1000 * theirs}}
    ratios = {"rival": "timm script", "speedup": theirs / ours}
    return {"case": case, "batch": batch, "precision": precision, "error": gap, **times, **ratios}


def time_train(setup: Setup) -> Iterator[Work]:
    """The median time between the ends of epochs. Both train all of MobileNetV3, from random weights."""

    def epoch(*command: object) -> float:
        ends = [seconds for seconds, line in _run(setup, *command) if line.startswith("Epoch ")]
        return statistics.median(np.diff(ends).tolist())

    def measure() -> Row:
        classes, each, epochs, size = (2, 5, 2, 32) if setup.tiny else (21, 100, 6, 160)
        with tempfile.TemporaryDirectory() as work:
            data, out, shared = (
                Path(work, "data"),
                Path(work, "run"),
                ("--epochs", epochs, "--image-size", size),
            )
            _write_scenes(data, classes, each)
            settings = ("--recipe", "finetune", "--set", "pretrained=false", "--set", "crop=1")
            ours = epoch(
                *RSZOO, "train", "mobilenetv3_large_100", "--data", data, "--out", out, *shared, *settings
            )
            theirs = epoch(
                sys.executable,
                BENCHMARKS / "baselines/timm_train.py",
                data,
                out / "split.csv",
                *shared,
                "--untrained",
            )
        row = _row(
            f"an epoch of {classes * each * 4 // 5:,} images at {size} px",
            32,
            setup.precision,
            ours,
            theirs,
            0,
        )
        return {key: value for key, value in row.items() if key != "error"} | {"passed": True}

    yield alone(measure)


def time_predict(setup: Setup) -> Iterator[Work]:
    """Whole processes, start-up included. The error is the share of labels that differ."""

    def measure() -> Row:
        count, model = 8 if setup.tiny else 20_000, FOLDER / "rszoo_fast.ucm"
        with tempfile.TemporaryDirectory() as work:
            sources, folder = _write_scenes(Path(work, "sources"), 8, 1 + count // 400), Path(work, "images")
            folder.mkdir()
            for number, source in zip(range(count), itertools.cycle(sources)):
                shutil.copyfile(source, folder / f"{number:07}.jpg")
            tables = Path(work, "ours.csv"), Path(work, "theirs.csv")
            commands = [
                (*RSZOO, "predict", model, folder, "--out", tables[0]),
                (sys.executable, BENCHMARKS / "baselines/timm_predict.py", model, folder, tables[1]),
            ]
            rounds = [
                [_run(setup, *command)[-1][0] for command in commands] for _ in range(1 if setup.tiny else 2)
            ]
            labels = [[row["label"] for row in csv.DictReader(t.read_text().splitlines())] for t in tables]
        gap = statistics.fmean(a != b for a, b in zip(*labels, strict=True))
        return _row(f"{count:,} files", count, "float32", *map(min, zip(*rounds, strict=True)), gap)

    yield alone(measure)
