"""Nothing opens a connection but a download that was asked for.

One fresh process runs every command, so that imports are watched too. Its audit hook sees Python's sockets,
and not those that a C library might open by itself.
"""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.geodata import write_product, write_raster
from tests.scenes import texture, write_parquet

WATCHER = """
import json, sys

EVENTS = {"connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo"}
attempts = []

def refuse(event, arguments):
    if event.startswith("socket.") and event.removeprefix("socket.") in EVENTS:
        attempts.append(f"{event} {arguments}")
        raise ConnectionRefusedError("refused by the test")

sys.addaudithook(refuse)
sys.modules.update(onnxscript=None, onnx_ir=None)  # no extra installs them

import huggingface_hub.constants  # before rszoo, as in a program that begins with `import timm`
from rszoo.bench import job
from rszoo.cli import main

measure = job.measure_speed
job.measure_speed = lambda *arguments: measure(*arguments, seconds=0.01)
outcomes = []
for command in json.loads(sys.argv[1]):
    try:
        main(command)
    except SystemExit as stop:
        outcomes.append([stop.code, attempts.copy()])
        attempts.clear()
assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
print(json.dumps(outcomes))
"""
HUB = "127.0.0.1"  # the hook refuses before anything is sent


def test_only_a_download_opens_a_connection(backbone, tints, tmp_path):
    write_parquet(tmp_path / "parquet", tints)
    write_raster(tmp_path / "scene.tif", texture(0, (64, 64)).transpose(2, 0, 1))
    write_raster(tmp_path / "labels.tif", np.array([[1, 1, 2, 2] * 4], np.uint8))
    write_product(tmp_path / "product", quality=(21824,) * 16)
    (tmp_path / "tints").symlink_to(tints)
    (tmp_path / "tiny").symlink_to(backbone)
    local = [
        "models rdn*",
        "check parquet",
        "train ./tiny --data tints --out run --epochs 1 --image-size 32",
        "evaluate ./run --data parquet",
        "benchmark ./tiny --data tints --repeats 1 --out results",
        "leaderboard results --out board",
        "predict rszoo_fast.ucm scene.tif",
        "map rszoo_fast.ucm scene.tif --tile 32 --out map.tif --polygons map.gpkg",
        "explain rszoo_fast.ucm scene.tif --out why.png",
        *["export ./run --out run.onnx"] * bool(importlib.util.find_spec("onnxruntime")),
        "pixels stack product --out stack.tif",
        "pixels train stack.tif --labels labels.tif --method min-distance --out pixels",
        "pixels classify pixels stack.tif --out cover.tif",
        "pixels assess cover.tif --labels labels.tif",
    ]
    download = "check ucm"
    environment = {
        **{k: v for k, v in os.environ.items() if not k.upper().startswith(("HF_", "ORT_"))},
        "HF_ENDPOINT": f"http://{HUB}:9",
        "HF_HOME": str(tmp_path / "hub"),
        "RSZOO_CACHE": str(tmp_path / "cache"),
        "no_proxy": HUB,
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    commands = json.dumps([command.split() for command in (*local, download)])
    result = subprocess.run(
        [sys.executable, "-c", WATCHER, commands],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    *outcomes, (code, attempts) = json.loads(result.stdout.splitlines()[-1])
    assert dict(zip(local, outcomes, strict=True)) == {command: [0, []] for command in local}, result.stderr
    assert code == 1 and attempts and all(HUB in attempt for attempt in attempts)
