"""Every released format opens with the answers that it gave when it was written.

Each sample was written, from generated data, by the commit that released its format. Never write them again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import rszoo
from rszoo.bench.records import read_record
from rszoo.imagery.opening import open_raster
from rszoo.labels.raster_names import read_class_names
from tests.geodata import square, write_raster, write_vectors
from tests.scenes import CLASSES, tinted, write

SAMPLES = Path(__file__).with_name("samples")
ANSWERS = json.loads((SAMPLES / "answers.json").read_bytes())
COVERS = ["crop", "forest", "water"]


@pytest.fixture
def polygons(tmp_path):
    """Those of which the pixel models were trained on six."""
    shapes = [square(16 * index + 6, row, 4) for index in range(3) for row in (4, 16, 28)]
    return write_vectors(tmp_path / "labels.gpkg", shapes, {"cover": np.repeat(COVERS, 3).tolist()})


@pytest.mark.parametrize("version", [1, 2])
def test_a_scene_model_gives_its_probabilities_and_knows_its_training_images(version, tmp_path):
    folder = SAMPLES / f"scene-{version}"
    assert json.loads((folder / "config.json").read_bytes())["rszoo"]["format"] == version
    results = rszoo.Classifier(folder).predict([tinted(seed) for seed in range(12, 15)])
    found = [[dict(result.top)[name] for name in CLASSES] for result in results]
    np.testing.assert_allclose(found, ANSWERS[folder.name], atol=1e-5)
    for seed in range(15):
        write(tmp_path / CLASSES[seed % 3] / f"{seed}.png", tinted(seed))
    report = rszoo.evaluate(folder, tmp_path)
    assert (report["samples"], report["left_out"]) == (3, 12)


@pytest.mark.parametrize("method", ANSWERS["pixel-1"])
def test_a_pixel_model_gives_its_classes_and_knows_its_training_pixels(method, polygons, tmp_path):
    folder, grid = SAMPLES / "pixel-1" / method, np.stack(np.meshgrid(*[np.arange(5, 40, 5)] * 2), -1)
    model = rszoo.pixels.load_model(folder)
    assert (model.class_names, model.band_names) == (COVERS, ["red", "nir"])
    assert "".join(map(str, model.classifier.predict(grid.reshape(-1, 2)))) == ANSWERS["pixel-1"][method]
    values = np.array([[10, 20, 30], [30, 10, 20]], "f4")[:, np.tile(np.arange(48) // 16, (40, 1))]
    rszoo.pixels.classify(
        folder, write_raster(tmp_path / "stack.tif", values, ["red", "nir"]), tmp_path / "map.tif"
    )
    report = rszoo.pixels.assess(tmp_path / "map.tif", polygons)
    assert (report["oa"], report["samples"], report["left_out"]["training"]) == (1, 48, 96)


def test_a_class_map_gives_its_names_and_pixels(polygons):
    with open_raster(SAMPLES / "class-map.tif") as raster:
        codes, names = raster.read().floats(), read_class_names(raster.dataset)
    assert {name: int((codes == code).sum()) for code, name in names.items()} == ANSWERS["class-map"]
    assert (
        rszoo.pixels.assess(SAMPLES / "class-map.tif", polygons)["oa"] == 132 / 144
    )  # a row is unclassified


def test_a_record_gives_its_scores_and_is_ranked():
    record = read_record(SAMPLES / "records/record-1.json")
    assert {"oa": record.oa, "oa_std": record.oa_std} == ANSWERS["record-1"]
    assert rszoo.leaderboard(SAMPLES / "records")["groups"][0]["rows"][0]["oa"] == record.oa
