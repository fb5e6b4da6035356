"""Real processes: killed at random moments, and two at once under torchrun."""

import json
import multiprocessing
import random
import time

import pytest
import safetensors.torch
import torch

import rszoo
from rszoo.bench.records import read_record
from rszoo.cli import main
from rszoo.training.descent import checkpoint
from tests.processes import torchrun
from tests.scenes import class_folders

SETTINGS = {"image_size": 32, "epochs": 25, "batch_size": 6, "crop": 1, "model_args": {"drop_rate": 0.2}}


def command_line(*words):
    """A command with `SETTINGS`, but for the epochs."""
    options = "--image-size 32 --set batch_size=6 --set crop=1 --arg drop_rate=0.2 --device cpu"
    return lambda: main([*map(str, words), *options.split()])


def kill_ten_times(work, progress, monkeypatch):
    """Each kill comes a random moment after `progress` has changed, so that all ten meet a live run."""
    monkeypatch.setattr(checkpoint, "MIN_SECONDS", 0)
    rng = random.Random(0)
    for _ in range(10):
        before, child = progress(), multiprocessing.get_context("fork").Process(target=work)
        child.start()
        while child.is_alive() and progress() == before:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.05))
        child.kill()
        child.join()
        assert child.exitcode == -9
        yield
    monkeypatch.undo()


def stamps(folder):
    try:
        return sorted(path.stat().st_mtime_ns for path in folder.rglob("checkpoint.safetensors"))
    except FileNotFoundError:
        return None


@pytest.fixture(autouse=True)
def one_thread():
    """A forked child cannot use its parent's pool of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_a_killed_run_reaches_the_same_weights(backbone, tints, tmp_path, monkeypatch, capsys):
    def train(name="killed"):
        return rszoo.train(backbone, tints, tmp_path / name, device="cpu", **SETTINGS)

    command = command_line("train", backbone, "--data", tints, "--epochs", 25, "--out", tmp_path / "killed")
    expected = train("whole")
    for _ in kill_ten_times(command, lambda: stamps(tmp_path / "killed"), monkeypatch):
        assert safetensors.torch.load_file(tmp_path / "killed/.checkpoints/checkpoint.safetensors")
    assert train() == expected
    assert "Resuming at step" in capsys.readouterr().err
    whole, killed = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "killed"))
    assert whole == killed
    assert not list(tmp_path.rglob(".partial*"))


@pytest.mark.slow
def test_a_killed_benchmark_loses_no_finished_run(backbone, tints, tmp_path, monkeypatch):
    def run(name="killed"):
        settings = SETTINGS | {"epochs": 1}
        return rszoo.benchmark(
            backbone, tints, repeats=18, recipe="finetune", out=tmp_path / name, device="cpu", **settings
        )

    def finished():
        return {path: path.read_text() for path in (tmp_path / "killed").glob(".pending/*/*/run.json")}

    options = ("--repeats", 18, "--recipe", "finetune", "--epochs", 1, "--out", tmp_path / "killed")
    command = command_line("benchmark", backbone, "--data", tints, *options)
    (expected,), kept = run("whole")["results"], {}
    for _ in kill_ten_times(command, lambda: len(finished()), monkeypatch):
        assert kept.items() <= finished().items()
        kept = finished()
    (result,) = run()["results"]
    assert all(json.loads(text)["run"] in result["runs"] for text in kept.values())
    assert [r["oa"] for r in result["runs"]] == [r["oa"] for r in expected["runs"]]


def test_two_processes_count_each_test_image_once(backbone, tmp_path):
    data = class_folders(tmp_path / "data", 15)
    options = ["--epochs", 8, "--image-size", 32, "--set", "batch_size=4", "--set", "learning_rate=0.005"]
    report = torchrun(
        "train", backbone, "--data", data, "--out", tmp_path / "out", "--val-ratio", 0.25, *options
    )
    assert (report["samples"], [row["reference"] for row in report["per_class"]]) == (9, [3, 3, 3])
    assert report["oa"] >= 8 / 9
    alone = rszoo.evaluate(tmp_path / "out", data, device="cpu")
    assert (alone["samples"], alone["left_out"]) == (18, 27)


@pytest.mark.slow
def test_two_processes_share_a_benchmark(backbone, tints, tmp_path):
    options = ["--recipe", "finetune", "--epochs", 1, "--image-size", 32, "--repeats", 3]
    (result,) = torchrun("benchmark", backbone, "--data", tints, "--out", tmp_path, *options)["results"]
    (path,) = tmp_path.glob("tints*/*.json")
    assert (
        [run.seed for run in read_record(path).runs] == [run["seed"] for run in result["runs"]] == [0, 1, 2]
    )
