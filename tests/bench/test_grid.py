import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from timm.models._hub import save_for_hf
from torch import nn

import rszoo
from rszoo import RszooError
from rszoo.bench import job
from rszoo.bench.suites import LEAKY
from rszoo.runtime import optimizing
from rszoo.training.frozen import features
from tests.scenes import class_folders, texture, tiny_weights, write

pytestmark = pytest.mark.usefixtures("brief_timings")


@pytest.fixture
def extractions(monkeypatch, tmp_path):
    """How many images each extraction of features covered."""
    monkeypatch.setenv("RSZOO_CACHE", str(tmp_path / "cache"))
    counts = []

    class Counting(features.Runner):
        def expect(self, images):
            counts.append(images)

    monkeypatch.setattr(features, "Runner", Counting)
    return counts


def test_a_grid_becomes_records_and_a_leaderboard(backbone, tints, tmp_path, cli):
    command = [
        "benchmark",
        backbone,
        "--data",
        tints,
        "--train-ratio",
        0.5,
        "--train-ratio",
        0.8,
        "--out",
        tmp_path,
    ]
    results = json.loads(cli(*command, "--json").out)["results"]
    assert [(row["train_ratio"], len(row["runs"]), row["oa"]) for row in results] == [
        (0.5, 3, 1),
        (0.8, 3, 1),
    ]
    model = rszoo.create_model(backbone, num_classes=3)
    assert results[0]["params"] == sum(p.numel() for p in model.parameters())
    assert all(results[0][key] > 0 for key in ("gmacs", "samples_per_s", "latency_ms", "peak_memory_mb"))
    assert "100.00 ± 0.00" in cli(*command).out
    assert len(rszoo.leaderboard(tmp_path)["groups"]) == 2


def test_features_are_extracted_once_and_runs_are_kept(backbone, tints, tmp_path, extractions):
    def runs(out, repeats):
        return rszoo.benchmark(backbone, tints, repeats=repeats, out=tmp_path / out)["results"][0]["runs"]

    two, four = runs("a", 2), runs("a", 4)
    assert (four[:2], runs("a", 1), runs("a", 4)) == (two, two[:1], four)
    assert [run["split"] for run in runs("b", 2)] == [run["split"] for run in two]
    assert extractions == [30]


def test_a_changed_image_size_or_weight_is_never_served_from_a_cache(tmp_path, extractions):
    import safetensors.torch

    data, model = class_folders(tmp_path / "data", 4), tiny_weights(tmp_path / "tiny")

    def records(**settings):
        rszoo.benchmark(model, data, repeats=1, out=tmp_path / "out", **settings)
        return len(list((tmp_path / "out").glob("data*/*.json")))

    assert (records(), records(), records(image_size=48)) == (1, 1, 2)
    write(data / "red/0.png", texture(99))
    assert records() == 3
    state = safetensors.torch.load((model / "model.safetensors").read_bytes())
    safetensors.torch.save_file(state | {"bn1.bias": state["bn1.bias"] + 1}, model / "model.safetensors")
    assert (records(), len(extractions)) == (4, 4)


def test_weights_that_round_badly_are_still_timed_in_the_scored_precision():
    model = nn.Sequential(nn.Conv2d(3, 4, 8), nn.Flatten(), nn.Linear(4, 4))
    nn.init.constant_(
        model[0].bias, 1000
    )  # bfloat16 then loses the image, and the next layer cancels the rest
    model[2].bias.data = -1000 * model[2].weight.data.sum(1)
    with pytest.raises(RszooError, match="cannot run in bfloat16"):
        rszoo.optimize(model, torch.randn(2, 3, 8, 8), device="cpu", precision="bfloat16")
    fast, speed = job._time(model, torch.randn(2, 3, 8, 8), torch.device("cpu"), "bfloat16")
    assert fast.precision == "bfloat16" and speed.samples_per_s > 0
    assert "unchecked" in fast.notes[-1]


@pytest.mark.parametrize("settings", [{}, {"recipe": "finetune", "epochs": 1}])
def test_the_scored_network_is_timed_on_test_images(settings, backbone, tints, tmp_path, monkeypatch):
    timed, time = [], job._time
    monkeypatch.setattr(job, "_time", lambda *arguments: timed.append(arguments) or time(*arguments))
    (row,) = rszoo.benchmark(
        backbone, tints, repeats=2, out=tmp_path, keep_models=True, image_size=32, **settings
    )["results"]
    ((model, images, *_),), (first,) = timed, tmp_path.glob("kept-models/*-0")
    scored = rszoo.Classifier(first)
    torch.testing.assert_close(model.state_dict(), scored.model.state_dict())
    assert len(images.unique(dim=0)) == row["runs"][0]["test_images"]
    every = torch.stack([torch.from_numpy(scored.read(str(path), "")) for path in tints.rglob("*.png")])
    every = scored.description.preprocessing.normalize(every.permute(0, 3, 1, 2))
    assert all(any(torch.equal(image, each) for each in every) for image in images)
    assert not list(tmp_path.glob(".pending/*"))


def test_a_runtime_that_is_left_out_is_in_the_record(backbone, tints, tmp_path, monkeypatch, cli):
    def fail(*_):
        raise RszooError("No such op.")

    monkeypatch.setenv("RSZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(job, "optimize", rszoo.optimize)
    monkeypatch.setattr(optimizing, "_installed_runtime", lambda: "openvino")
    monkeypatch.setattr(optimizing, "to_onnx", fail)
    assert "on openvino: No such op." in cli("benchmark", backbone, "--data", tints, "--out", tmp_path).out


def test_another_floor_is_another_record(backbone, tints, tmp_path):
    for settings in ({}, {"deviation_floor": 0.01}):
        rszoo.benchmark(backbone, tints, repeats=1, out=tmp_path, **settings)
    assert len(list(tmp_path.glob("tints*/*.json"))) == 2


def test_one_failure_does_not_cost_the_rest(backbone, tints, tmp_path, cli):
    broken = shutil.copytree(backbone, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"")
    result = cli(
        "benchmark", "rdn_cbma", broken, backbone, "--data", tints, "--out", tmp_path / "out", "--json"
    )
    document = json.loads(result.out)
    assert (result.code, [row["model"] for row in document["results"]]) == (1, ["tiny"])
    assert [failure["model"] for failure in document["failures"]] == ["rdn_cbma", "broken"]


def test_leaked_synthetic_and_unknown_weights_are_never_ranked(backbone, tints, tmp_path):
    save_for_hf(timm.create_model("test_resnet"), str(tmp_path / "theirs"), safe_serialization=True)
    rszoo.train(backbone, tints, tmp_path / "seen", recipe="probe", train_ratio=0.3, seed=9)
    common = {"repeats": 1, "out": tmp_path / "out", "image_size": 32}
    (leaked,) = rszoo.benchmark(backbone, tints, protocol=LEAKY, **common)["results"]
    assert leaked["runs"][0]["train_images"] + leaked["runs"][0]["test_images"] == 8 * 30
    rszoo.benchmark(backbone, "demo", **common)
    rszoo.benchmark([tmp_path / "theirs", tmp_path / "seen"], tints, train_ratio=0.3, **common)
    board = rszoo.leaderboard(tmp_path / "out")
    assert (board["groups"], len(board["unranked"]), board["synthetic_left_out"]) == ([], 3, 1)


def test_namesakes_with_other_training_images_get_records_of_their_own(backbone, tints, tmp_path):
    folders = [tmp_path / str(seed) / "model" for seed in (1, 2)]
    for seed, folder in enumerate(folders, 1):
        rszoo.train(backbone, tints, folder, recipe="probe", train_ratio=0.3, seed=seed)
    first, second = rszoo.benchmark(folders, tints, train_ratio=0.3, repeats=1, out=tmp_path / "out")[
        "results"
    ]
    assert first["runs"][0]["split"] != second["runs"][0]["split"]


def test_a_data_sets_own_split_is_used_once(backbone, tmp_path):
    class_folders(tmp_path / "data/train", 4)
    class_folders(tmp_path / "data/test", 1, seed=1)
    (row,) = rszoo.benchmark(backbone, tmp_path / "data", out=tmp_path / "out")["results"]
    assert (row["protocol"], [(r["train_images"], r["test_images"]) for r in row["runs"]]) == (
        "given-split",
        [(12, 3)],
    )


def test_a_suite_runs_and_its_mistakes_are_named(backbone, tints, tmp_path):
    text = f"""[[experiment]]
        name = "one"
        models = [{{ name = '{backbone}', args = {{ global_pool = "max" }} }}]
        data = ["ucm"]
        repeats = 2
    """
    suite = write(tmp_path / "suite.toml", text.encode())
    (row,) = rszoo.benchmark(suite=suite, only="one", data=tints, out=tmp_path / "out")["results"]
    assert (row["label"], len(row["runs"])) == ("tiny (global_pool=max)", 2)
    with pytest.raises(RszooError, match="experiment 1, repeat: Extra"):
        rszoo.benchmark(suite=write(suite, text.replace("repeats", "repeat").encode()))


@pytest.mark.hub
def test_a_neutral_model_is_probed_as_its_backbone(tints, tmp_path, extractions):
    models = ["rdn_cbam", "densenet121.tv_in1k"]
    gated, plain = rszoo.benchmark(models, tints, repeats=1, image_size=64, out=tmp_path / "out")["results"]
    assert (gated["oa"], extractions) == (plain["oa"], [30])
    assert "is its backbone" in gated["notes"][0]
    assert gated["gmacs"] > plain["gmacs"]


def test_help_loads_no_numerical_library():
    script = "import sys; from rszoo.cli import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[2])
    assert not {"torch", "numpy", "pydantic", "PIL"} & set(loaded.split())


def test_shots_are_drawn_anew_for_each_seed(backbone, tints, tmp_path):
    for part, seed in (("train", 0), ("test", 1)):
        class_folders(tmp_path / "data" / part, seed=seed)
    few, more = rszoo.benchmark(backbone, tmp_path / "data", shots=[1, 4], out=tmp_path / "out")["results"]
    assert [(run["train_images"], run["test_images"]) for run in few["runs"] + more["runs"]] == [
        (3, 30)
    ] * 3 + [(12, 30)] * 3
    assert len({run["split"] for run in more["runs"]}) == 3 and "--shots 4" in more["command"]
    assert [group["shots"] for group in rszoo.leaderboard(tmp_path / "out")["groups"]] == [1, 4]
    with pytest.raises(RszooError, match="has 8 different images to train on, not 9"):
        rszoo.benchmark(backbone, tints, shots=9, out=tmp_path / "out")
