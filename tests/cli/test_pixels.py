import inspect
import json
import re

import numpy as np
import pytest

from rszoo import pixels
from rszoo.cli import pixels as commands
from rszoo.pixels.methods import METHODS
from tests.geodata import write_vectors


@pytest.mark.parametrize("name", ["stack", "analyze", "train", "classify", "assess", "compare"])
def test_each_command_has_the_options_and_defaults_of_its_twin(name):
    command, twin = (
        {key: value.default for key, value in inspect.signature(getattr(module, name)).parameters.items()}
        for module in (commands, pixels)
    )
    assert command == {**twin, "as_json": False}


def test_from_bands_to_an_assessed_map(cli, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = "--labels", scene.labels
    for expected, arguments in (
        ("100.0% with data", ("stack", scene.stack, "--bands", "red, nir", "--ndvi", "--out", "s.tif")),
        ("crop / forest", ("analyze", "s.tif", *labels)),
        ("144 pixels in 9 polygons", ("train", "s.tif", *labels, "--set", "max-epochs=5", "--out", "m")),
        ("69.1", ("classify", "m", "s.tif", "--out", "map.tif")),
        ("Overall accuracy 100.00%", ("assess", "map.tif", *labels)),
    ):
        result = cli("pixels", *arguments)
        assert result.code == 0 and expected in result.out, result.err
    report = json.loads(cli("pixels", "assess", "map.tif", *labels, "--json").out)
    assert (report["oa"], report["kappa"]) == (1, 1)
    assert (tmp_path / "m/curves.png").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hidden", "KEY=VALUE"),
        ("lr=fast", "lr cannot be 'fast'"),
        ("seed=one", "whole number"),
        ("preset=paper", "with --preset"),
    ],
)
def test_a_wrong_setting_is_named(cli, scene, tmp_path, setting, message):
    result = cli(
        "pixels", "train", scene.stack, "--labels", scene.labels, "--set", setting, "--out", tmp_path
    )
    assert result.code == 1 and message in result.err


def test_a_folder_takes_the_same_run_again_and_no_other(cli, scene, tmp_path):
    arguments = "pixels", "train", scene.stack, "--labels", scene.labels, "--method", "min-distance", "--out"
    assert cli(*arguments, tmp_path / "m").code == 0
    (tmp_path / "m/config.json").unlink()  # as after a kill
    assert cli(*arguments, tmp_path / "m").code == 0
    assert pixels.load_model(tmp_path / "m").class_names == scene.classes
    for extra in ((tmp_path / "m", "--seed", 1), (tmp_path,)):
        result = cli(*arguments, *extra)
        assert result.code == 1 and ("holds another run" in result.err or "already holds m" in result.err)


def test_a_test_table_is_matched_by_name_and_may_not_be_the_training_table(cli, tmp_path):
    tables = {"train": "1,a\n2,a\n8,b\n9,b\n", "test": "7,B\n3,B\n", "other": "7,c\n3,c\n"}
    results = {}
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
        options = "--test", tmp_path / name, "--method", "min-distance", "--out", tmp_path / f"{name}-run"
        results[name] = cli("pixels", "train", tmp_path / "train", *options, "--json")
    assert json.loads(results["test"].out)["oa"] == 0.5
    assert "is training data" in results["train"].err
    assert "not know the class 'c'" in results["other"].err


def test_test_polygons_that_overlap_training_ones_are_left_out(scene, tmp_path):
    some = write_vectors(tmp_path / "a.gpkg", scene.shapes[::2], {"c": scene.names[::2]})
    report = pixels.train(scene.stack, tmp_path / "m", labels=some, test=scene.labels, method="min-distance")
    assert report["tested_on"] == "96 pixels in 6 polygons"


@pytest.mark.usefixtures("quick_comparison")
def test_compare_runs_every_experiment(cli, scene, tmp_path):
    result = cli("pixels", "compare", scene.stack, "--labels", scene.labels, "--out", tmp_path)
    assert result.code == 0 and "paper-converged" in result.out
    report = json.loads((tmp_path / "report.json").read_text())
    assert re.search(r"random-forest .* 100.00% +\d+\.\d% to 100.0% +(noise|best)", result.out)
    assert {len(row["oa_by_split"]) for row in report["methods"]} == {5}
    assert [row["method"] for row in report["methods"]] == list(METHODS)
    assert min(row["oa"] for row in report["methods"]) > 0.9
    assert [row["bands"] for row in report["cases"][:3]] == [scene.bands[:count] for count in (3, 4, 5)]
    for losses in report["convergence"].values():
        assert not np.allclose(losses["bpn-edbd"], losses["bpn"])
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 3
