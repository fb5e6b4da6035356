"""A network from a user's file, a module or a function, through every command."""

import runpy
import sys

import pytest
import torch

import rszoo
from rszoo import RszooError
from tests.geodata import read_raster, write_raster
from tests.processes import torchrun
from tests.scenes import tinted

NETWORK = """
from torch import nn

class MyNet(nn.Module):
    def __init__(self, num_classes, in_chans):
        super().__init__()
        self.conv, self.unused = nn.Conv2d(in_chans, 4, 8, 8), nn.Linear(1, 1)
        self.fc = nn.Linear(4 * 4 * 4, num_classes)

    def forward(self, x):
        return self.fc(self.conv(x).relu().view(len(x), -1))
"""
QUICK = {"epochs": 30, "learning_rate": 0.01, "precision": "float32"}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path[:])
    (tmp_path / "mynet.py").write_text(NETWORK)
    return tmp_path / "mynet.py"


def test_it_gets_a_ranked_row_and_an_edit_a_new_record(cli, file, tints, tmp_path):
    command = (
        "benchmark",
        f"{file}:MyNet",
        "--data",
        tints,
        "--epochs",
        2,
        "--repeats",
        1,
        "--out",
        tmp_path / "out",
    )
    for source, rows in ((NETWORK, 1), (NETWORK + "# a remark", 1), (NETWORK.replace("relu", "tanh"), 2)):
        file.write_text(source)
        assert not cli(*command).code
        (group,) = rszoo.leaderboard(tmp_path / "out")["groups"]
        assert [(row["model"], row["track"]) for row in group["rows"]] == [
            ("mynet.py:MyNet", "scratch")
        ] * rows


def test_its_folder_works_everywhere_once_the_file_is_named(cli, file, tints, tmp_path):
    address, folder, image = f"{file}:MyNet", tmp_path / "model", tints / "red/0.png"
    assert rszoo.train(address, tints, folder, **QUICK)["oa"] == 1
    raster = write_raster(tmp_path / "a.tif", tinted(2, (64, 64)).transpose(2, 0, 1))
    for command in (
        ("evaluate", folder, "--data", tints),
        ("predict", folder, image, "--out", tmp_path / "a.csv"),
        ("map", folder, raster, "--out", tmp_path / "map.tif"),
        ("explain", folder, image, "--out", tmp_path / "a.png"),
        ("export", folder, "--out", tmp_path / "a.onnx"),
    ):
        file.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        assert "--network" in cli(*command).err and not (tmp_path / "ran").exists()
        file.write_text(NETWORK)
        assert not cli(*command, "--network", address).code
    assert ",red," in (tmp_path / "a.csv").read_text() and (read_raster(tmp_path / "map.tif") == 3).all()
    file.write_text(NETWORK.replace("self.fc", "self.head"))
    with pytest.raises(RszooError, match=r"do not fit.*head"):
        rszoo.create_model(folder, network=address)


@pytest.mark.parametrize("form", ["class", "function", "module", "package"])
def test_every_form_trains_and_is_evaluated(file, tints, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    kind = runpy.run_path(file)["MyNet"]
    forms = {"class": kind, "function": lambda num_classes: kind(num_classes, 3), "module": kind(3, 3)}
    given, before = forms.get(form, "mynet:MyNet"), forms["module"].fc.weight.clone()
    assert rszoo.train(given, tints, "model", **QUICK)["oa"] == 1
    assert torch.equal(forms["module"].fc.weight, before)
    trained = rszoo.create_model("model", network=given)
    assert rszoo.evaluate(trained, tints)["samples"] == 6
    (bare := kind(3, 3)).load_state_dict(trained.state_dict())
    report = rszoo.evaluate(bare, tints)
    assert report["oa"] == 1 and "classes in order" in report["note"]


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("", "", {"recipe": "probe"}, "cannot be probed"),
        ("", "", {"image_size": 48}, r"48 px \(see --image-size\) \(mynet.py, line 11\)"),
        ("4, num_classes)", "4, 7)", {}, r"logits shaped \(2, 3\)"),
        ("-1))", "-1)), x", {}, "not a tuple"),
        ("import nn", "import nn, nothing", {}, r"cannot be imported \(mynet.py, line 2\): ImportError"),
        ("class MyNet", "class Other", {}, "MyNet"),
    ],
)
def test_what_cannot_work_fails_before_training(file, tints, tmp_path, old, new, options, message):
    file.write_text(NETWORK.replace(old, new))
    with pytest.raises(RszooError, match=message):
        rszoo.train(f"{file}:MyNet", tints, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_two_processes_train_it(file, tints, tmp_path):
    words = ("train", f"{file}:MyNet", "--data", tints, "--epochs", 3, "--out", tmp_path / "model")
    assert torchrun(*words)["samples"] == 6
