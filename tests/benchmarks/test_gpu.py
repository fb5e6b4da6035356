import json
import os
import subprocess
import sys

import pytest
import torch

from benchmarks import gpu
from benchmarks.speed.parts import cases
from benchmarks.speed.table import speed_tables
from rszoo.ops import dilated_forms

# What a machine that has only torch, triton and timm lacks.
ABSENT = (
    "psutil pydantic fvcore datasets accelerate sklearn scipy onnx onnxruntime openvino rasterio matplotlib"
)


def run_without(packages, parts, folder):
    """The packages cannot be imported, in child processes either."""
    (folder / "absent").mkdir()
    hide = f"import sys; sys.modules.update(dict.fromkeys({packages.split()!r}))"
    (folder / "absent/sitecustomize.py").write_text(hide)
    command = [
        sys.executable,
        gpu.__file__,
        *parts,
        "--device",
        "cpu",
        "--tiny",
        "--no-compile",
        "--json",
        "--out",
        folder,
    ]
    env = os.environ | {"PYTHONPATH": str(folder / "absent")}
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)
    assert done.returncode == 0, done.stderr
    records = json.loads(done.stdout)["records"]
    assert [record["part"] for record in records] == parts
    assert all(record["rows"] and record["summary"].get("met") is None for record in records)
    assert len(list(folder.glob("*-trial.json"))) == len(parts)


def test_kernels_and_models_need_only_torch_and_timm(tmp_path):
    run_without(ABSENT, [name for name, part in gpu.PARTS.items() if part.group != "commands"], tmp_path)


@pytest.mark.slow
def test_the_commands_need_no_geospatial_package(tmp_path):
    run_without("fvcore datasets rasterio pyogrio shapely captum openvino", ["train", "predict"], tmp_path)


def test_the_manuals_table_is_that_of_the_records():
    for path, expected in gpu.pages().items():
        assert path.read_text(encoding="utf-8") == expected, "Run python benchmarks/gpu.py --table"


def test_only_whole_and_right_records_reach_the_table(tmp_path):
    rows = [{"batch": 16, "speedup": s, "precision": "bfloat16", "passed": True} for s in (1, 4)]
    record = {
        "hardware": "A GPU",
        "device": "cuda",
        "complete": True,
        "rows": rows,
        "summary": gpu.summarize(rows, 2),
    }
    wrong = {"summary": record["summary"] | {"passed": False}}
    for name, change in {"a": {}, "b-trial": {}, "c": {"complete": False}, "d": wrong}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(record | {"part": name[0]} | change))
    table = speed_tables(tmp_path, dict.fromkeys("abcd", "Work")).splitlines()
    assert (table[0], table[4:]) == ("On A GPU:", ["| Work | `a` | bfloat16 | 2.00× at 16 | 1.00× |"])


@pytest.mark.slow
def test_the_compiled_rival(tmp_path, capsys):
    flags = ["--device", "cpu", "--tiny", "--processes", "2", "--json", "--out", str(tmp_path)]
    assert gpu.main(["dilated-backward", *flags]) == 0
    out, err = capsys.readouterr()
    assert any("torch.compile" in name for name in json.loads(out)["records"][0]["rows"][0]["all_ms"])
    assert "Prepared 1 rows" in err


def test_a_wrong_result_fails_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(dilated_forms, "weight_gradient", lambda *arguments: arguments[-1].fill_(torch.nan))
    assert gpu.main(["check-dilated", "--device", "cpu", "--tiny", "--out", str(tmp_path)]) == 1


def test_a_target_needs_the_mean_at_16_and_no_slow_row():
    def met(*speedups):
        rows = [
            {"batch": b, "speedup": s, "passed": True} for b, s in zip([16, 16, 1], speedups, strict=True)
        ]
        return gpu.summarize(rows, 2)["met"]

    assert [met(1, 4.1, 0.9), met(1, 3.9, 9), met(9, 9, 0.89)] == [True, False, False]


def test_the_floor_counts_each_offset_that_lands_on_the_map_once():
    def macs(side):
        return cases.Case("parallel_dilated_conv", (1, side, side), ((1, 1, 7, 7),)).macs

    assert (macs(1), macs(2)) == (1, 16)
    assert macs(10_000) / 10_000**2 == pytest.approx(121, abs=0.2)
