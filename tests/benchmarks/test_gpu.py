import json
import subprocess
import sys

import pytest
import torch

from benchmarks import gpu
from benchmarks.speed import cases
from rszoo.ops import dilated_forms

# What a machine that has only torch, triton and timm lacks.
ABSENT = (
    "psutil pydantic fvcore datasets accelerate sklearn scipy onnx onnxruntime openvino rasterio matplotlib"
)


def test_every_part_runs_with_only_torch_and_timm(tmp_path):
    arguments = [*gpu.PARTS, "--device", "cpu", "--tiny", "--no-compile", "--json", "--out", str(tmp_path)]
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT!r}.split())); "
        f"runpy.run_path({gpu.__file__!r}, run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    records = json.loads(done.stdout)["records"]
    assert [record["part"] for record in records] == list(gpu.PARTS)
    assert all(record["rows"] and record["summary"].get("met") is None for record in records)
    assert len(list(tmp_path.glob("*-trial.json"))) == len(gpu.PARTS)


@pytest.mark.slow
def test_the_compiled_rival(tmp_path, capsys):
    assert gpu.main(["dilated-backward", "--device", "cpu", "--tiny", "--json", "--out", str(tmp_path)]) == 0
    assert "torch.compile" in json.loads(capsys.readouterr().out)["records"][0]["rows"][0]["all_ms"]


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
