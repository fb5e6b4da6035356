"""The papers' suites, at a tiny size."""

import json
from pathlib import Path

import pytest

import rszoo
from rszoo.bench.suites import read_suite
from rszoo.models.factory import resolve
from tests.scenes import class_folders

pytestmark = pytest.mark.usefixtures("brief_timings")
SUITES = sorted((Path(__file__).parents[2] / "benchmarks/suites").glob("*.toml"))
ROWS = {
    json.dumps(model): (model, each["recipe"] or "probe")
    for suite in SUITES
    for each in read_suite(suite)
    for model in each["models"]
}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("few"), 4)


def tiny(recipe):
    return {"repeats": 1, "train_ratio": 0.75} | ({} if recipe == "probe" else {"epochs": 1})


@pytest.mark.parametrize("suite", SUITES, ids=lambda path: path.stem)
def test_each_experiment_runs_with_a_stand_in_model(suite, backbone, few, tmp_path):
    for each in read_suite(suite):
        assert all(resolve(model["name"]) for model in each["models"])
        recipe = each["recipe"] or "probe"
        options = {"suite": suite, "only": each["name"], "out": tmp_path, **tiny(recipe)}
        model = "test_resnet" if recipe == "scratch" else backbone
        (row,) = rszoo.benchmark(model, few, image_size=32, **options)["results"]
        assert (row["recipe"]["name"], row["protocol"]) == (recipe, each["protocol"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "recipe"), ROWS.values(), ids=[model["name"] for model, _ in ROWS.values()]
)
def test_each_row_runs_from_random_weights(model, recipe, few, tmp_path):
    options = {"recipe": recipe, "model_args": model["args"], "out": tmp_path, **tiny(recipe)}
    options |= {"grid_sampling": False} if recipe == "lie-paper" else {}
    size = 96 if "inception" in model["name"] else 64
    (row,) = rszoo.benchmark(model["name"], few, image_size=size, pretrained=False, **options)["results"]
    assert (row["runs"][0]["test_images"], row["image_size"]) == (3, size)
