"""Calibrated probabilities, uneven classes, and how unfamiliar an image is."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import torch
from PIL import Image
from torch import nn

import rszoo
from rszoo.data.sources import open_scenes
from rszoo.data.splits import Split, make_folds
from rszoo.data.survey import survey_scenes
from rszoo.engine import Engine
from rszoo.inference.familiarity import projection
from rszoo.tasks import MULTI_LABEL, SINGLE_LABEL
from rszoo.training.calibration import fit_temperature, held_out, set_temperature
from rszoo.training.descent.batches import Batches
from rszoo.training.frozen.linear import fit_linear
from rszoo.training.recipes import Recipe
from rszoo.weights.description import Description, Preprocessing
from tests.geodata import write_raster
from tests.scenes import shade, shade_folders

INPUTS = Preprocessing(16, (0.5,) * 3, (0.25,) * 3)


class Small(nn.Sequential):
    def __init__(self, num_classes):
        pooled = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        super().__init__(*pooled, nn.Linear(16, num_classes))


@pytest.fixture(scope="module")
def shades(tmp_path_factory):
    return shade_folders(tmp_path_factory.mktemp("data") / "shades", red=100, green=100, blue=100)


@pytest.fixture(scope="module")
def run(shades, tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "model"
    return out, rszoo.train(Small, shades, out, epochs=6, image_size=32, learning_rate=0.02, pixel_size=10)


@pytest.mark.parametrize("temperature", [0.4, 1, 3])
def test_the_temperature_that_made_the_labels_is_found(temperature):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(4000, 5, generator=generator)
    one = torch.multinomial((logits / temperature).softmax(1), 1, generator=generator)[:, 0]
    several = torch.rand(4000, 5, generator=generator) < (logits / temperature).sigmoid()
    assert fit_temperature(SINGLE_LABEL, logits, one) == pytest.approx(temperature, rel=0.07)
    assert fit_temperature(MULTI_LABEL, logits, several) == pytest.approx(temperature, rel=0.07)


def test_a_few_right_answers_do_not_make_a_model_certain():
    assert fit_temperature(SINGLE_LABEL, 2 * torch.eye(3), torch.arange(3)) > 0.6


def test_a_temperature_goes_into_the_weights_or_changes_nothing():
    description, images = Description(INPUTS, ("a", "b", "c")), torch.randn(4, 3, 16, 16)
    plain = Small(3).eval()
    before = plain(images)
    assert set_temperature(plain, description, 0.5)
    torch.testing.assert_close(plain(images), 2 * before)
    squashed = nn.Sequential(plain, nn.Sigmoid())
    assert not set_temperature(squashed, description, 0.1)
    torch.testing.assert_close(plain(images), 2 * before)


def test_a_trained_model_is_as_sure_as_it_is_right(run):
    _, report = run
    assert report["oa"] == report["balanced_accuracy"] == 1
    assert report["temperature"] < 0.7
    assert report["ece"] < 0.03


def test_test_labels_change_no_weight(shades, tmp_path):
    scenes, weights = open_scenes(shades), []
    for name, shift in (("right", 0), ("wrong", 1)):
        rows = [
            (shades / path, scenes.class_names[(label + shift * tested) % 3], "test" if tested else "train")
            for path, label, tested in zip(scenes.names, scenes.labels, np.arange(300) % 5 == 0, strict=True)
        ]
        with (table := tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label", "split"), *rows])
        rszoo.train(Small, table, tmp_path / name, epochs=2, image_size=32)
        weights.append((tmp_path / name / "model.safetensors").read_bytes())
    assert weights[0] == weights[1]


def shown(scenes, train, held, **settings):
    """How often each epoch shows each image."""
    recipe = Recipe(name="", epochs=5, **settings)
    batches = Batches(scenes, Split(train, train[:0]), INPUTS, recipe, True, 0, Engine.start(), None, held)
    return np.array([np.bincount(batches._drawn(epoch)[:, 0], minlength=len(train)) for epoch in range(5)])


def test_the_curve_samples_a_large_validation_part_and_calibration_takes_all(shades, monkeypatch):
    monkeypatch.setattr("rszoo.training.descent.batches._LEAST_VALIDATION", 10)
    scenes, every = open_scenes(shades), np.arange(300)
    split = Split(every[::5], every[:0], val=np.delete(every, every[::5]))
    batches = Batches(scenes, split, INPUTS, Recipe(name="", epochs=1), True, 0, Engine.start())
    curve, whole = (torch.cat([y for _, y in part()]) for part in (batches.validation, batches.calibration))
    assert (len(curve), len(curve.unique()), len(whole)) == (60, 3, 240)


def test_held_out_images_join_after_the_calibration(shades):
    survey, train = survey_scenes(open_scenes(shades)), np.arange(300)
    held = held_out(survey, train, 0.1, 0)
    counts = shown(survey.scenes, train, held)
    assert np.bincount(survey.scenes.labels[held]).tolist() == [10, 10, 10]
    assert not counts[:3, held].any()
    assert counts[3:, held].all()
    assert np.delete(counts[:3], held, 1).all()


def test_folds_keep_groups_whole(shades):
    groups = (np.arange(300) // 5).astype(str)
    folds = make_folds(survey_scenes(replace(open_scenes(shades), groups=groups)), np.arange(300), 5, 0)
    assert not np.ptp(folds.reshape(-1, 5), axis=1).any()
    assert np.bincount(folds).tolist() == [60] * 5


def test_an_epoch_shows_uneven_classes_alike(shades):
    scenes, train = open_scenes(shades), np.r_[0:100, 100:105, 200:205]

    def totals(**settings):
        return np.bincount(scenes.labels[train], shown(scenes, train, None, **settings).sum(0))

    assert totals() == pytest.approx([550 / 3] * 3, rel=0.1)
    assert totals(balanced=False).tolist() == [500, 25, 25]


@pytest.mark.parametrize("classes", [2, 6])
def test_a_large_class_does_not_swallow_the_others_in_a_probe(classes):
    random = np.random.default_rng(0)
    centres = 0.25 * random.standard_normal((classes, 200))

    def sample(counts):
        labels = np.arange(classes).repeat(counts)
        return torch.from_numpy(centres[labels] + random.standard_normal((len(labels), 200))).float(), labels

    (features, labels), (others, truth) = sample([200] + [10] * (classes - 1)), sample(200)

    def accuracy(balanced):
        weight, bias = fit_linear(features.clone(), labels, 1.0, balanced)
        return ((others @ weight.T + bias).argmax(1).numpy() == truth).mean()

    assert accuracy(True) > accuracy(False) + 0.03


def test_train_and_evaluate_write_each_prediction(run, shades, tmp_path):
    out, report = run
    rszoo.evaluate(out, shades, tmp_path, network=Small)
    for folder in (out, tmp_path):
        with (folder / "predictions.csv").open() as file:
            rows = list(csv.DictReader(file))
        assert len(rows) == report["samples"]
        assert all(row["path"].startswith(row["label"]) and row["correct"] == "1" for row in rows)


def test_evaluate_keeps_a_users_table_of_that_name(run, shades, tmp_path):
    (table := tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(rszoo.RszooError, match="predictions"):
        rszoo.evaluate(run[0], shades, tmp_path, network=Small)
    assert table.read_text() == "mine"


def test_the_projection_is_that_of_stored_models():
    assert np.packbits(projection(4).numpy() > 0)[:8].tobytes() == (11749869230777074271).to_bytes(
        8, "little"
    )


def test_other_scenes_are_unfamiliar(run):
    classifier, random = rszoo.Classifier(run[0], network=Small), np.random.default_rng(9)

    def flagged(*names):
        images = [shade(name, random) for name in names for _ in range(60)]
        return np.mean([result.unfamiliar > 0.95 for result in classifier.predict(images)])

    assert flagged("red", "green", "blue") < 0.15
    assert flagged("yellow", "grey") > 0.95


def test_predict_and_map_say_what_is_unfamiliar(run, namer, tmp_path):
    random = np.random.default_rng(3)
    pixels = np.hstack([shade(name, random) for name in ("red", "green", "blue", "grey")])
    Image.fromarray(pixels[:, 96:]).save(tmp_path / "grey.png")
    (row,) = rszoo.predict(run[0], tmp_path / "grey.png", network=Small)["predictions"]
    assert row["unfamiliar"] > 0.95
    raster = write_raster(tmp_path / "raster.tif", pixels.transpose(2, 0, 1))
    result = rszoo.map_raster(run[0], raster, tmp_path / "map.tif", network=Small, tile=32)
    with rasterio.open(result["unfamiliar"]) as file:
        percent = file.read(1)
    assert percent[:, 96:].min() > 95
    assert result["unfamiliar_share"] == (percent > 95).mean() < 1
    assert rszoo.map_raster(namer, raster, tmp_path / "map.tif", tile=32)["unfamiliar"] is None
    assert not (tmp_path / "map.unfamiliar.tif").exists()


def test_a_damaged_index_is_named(run, tmp_path):
    config = json.loads((run[0] / "config.json").read_text())
    config["rszoo"]["familiarity"]["references"] = "AAAA"
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").write_bytes((run[0] / "model.safetensors").read_bytes())
    with pytest.raises(rszoo.RszooError, match="damaged, at 'familiarity'"):
        rszoo.Classifier(tmp_path, network=Small).predict(np.zeros((32, 32, 3), np.uint8))
