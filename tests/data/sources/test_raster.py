"""Scenes from a raster and its labels."""

import itertools
import re

import numpy as np
import pytest
import shapely

import rszoo
from rszoo import RszooError, pixels
from rszoo.data.sources import open_scenes
from rszoo.data.splits import make_split
from rszoo.data.survey import survey_scenes
from tests.geodata import read_raster, square, write_raster, write_vectors

CLASSES = np.array(["crop", "forest", "water"])
FIELDS = np.random.default_rng(0).permutation(36).reshape(6, 6) % 3
TRUTH = FIELDS.repeat(24, 0).repeat(24, 1)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    means = np.array([[0.1, 0.03, 0.05], [0.15, 0.05, 0.03], [0.3, 0.4, 0.01], [0.2, 0.1, 0.01]])
    values = np.random.default_rng(0).normal(means[:, TRUTH], 0.005).astype("f4")
    values[:, :3] = np.nan
    return write_raster(
        tmp_path_factory.mktemp("raster") / "stack.tif", values, ["green", "red", "nir", "swir1"]
    )


def labels_of(kind, folder):
    corners = list(itertools.product(range(0, 144, 24), repeat=2))
    if kind == "raster":
        return write_raster(folder / "labels.tif", (10 * TRUTH + 10).astype("uint8"), nodata=0)
    shapes = [square(x, y, 24) if kind == "parcels" else square(x + 6, y + 6, 12) for y, x in corners]
    shapes = list(shapely.centroid(shapes)) if kind == "points" else shapes
    return write_vectors(folder / "labels.gpkg", shapes, {"cover": CLASSES[FIELDS.ravel()].tolist()})


@pytest.mark.parametrize(
    ("kind", "tile"), [("polygons", 12), ("parcels", 24), ("points", 8), ("raster", None)]
)
def test_no_test_chip_shares_a_pixel_or_a_polygon_with_a_training_chip(stack, tmp_path, kind, tile):
    scenes = open_scenes(stack, labels=labels_of(kind, tmp_path), tile=None if tile else 8)
    side = len(scenes.imagery(0).pixels)
    assert side == (tile or 8)
    centres = np.array([re.findall(r"\d+", name) for name in scenes.names], int)
    assert np.array_equal(scenes.labels, TRUTH[tuple(centres.T)]) and centres[:, 0].min() >= 3
    split = make_split(survey_scenes(scenes), 0.7, 0)
    assert abs(centres[split.test, None] - centres[split.train]).max(2).min() >= side
    assert not set(scenes.groups[split.test]) & set(scenes.groups[split.train])
    assert len(split.test) > 0.05 * len(scenes)


def test_a_polygon_of_one_pixel_counts_and_a_class_in_one_place_is_learned(stack, tmp_path):
    shapes = [square(x, y, 20) for x in (0, 60, 120) for y in (10, 60)] + [square(100, 120, 1)]
    labels = write_vectors(tmp_path / "a.gpkg", shapes, {"class": [*"aaabbb", "pond"]})
    scenes = open_scenes(stack, labels=labels)
    assert "row 120, column 100" in np.array(scenes.names)[make_split(survey_scenes(scenes), 0.7, 0).train]


def test_from_polygons_to_a_map(cli, stack, tmp_path, backbone):
    labels, model = labels_of("polygons", tmp_path), tmp_path / "model"
    assert "polygons, overlapping footprints" in cli("check", stack, "--labels", labels).out
    report = rszoo.train(backbone, stack, model, labels=labels, recipe="probe")
    again = rszoo.evaluate(model, stack, labels=labels)
    assert (report["oa"], report["samples"]) == (again["oa"], again["samples"]) and report["oa"] > 0.95
    result = rszoo.map_raster(model, stack, tmp_path / "map.tif")
    (codes,) = read_raster(result["map"])
    assert (result["tile_pixels"], result["tiles"]) == ([12, 12], 36 * 36)
    assert (codes[:3] == 255).all() and (codes == TRUTH + 1).mean() > 0.85
    assessed = pixels.assess(result["map"], labels)
    assert assessed["oa"] > 0.95 and assessed["left_out"]["training"] > assessed["samples"]


def test_a_benchmark_takes_a_label_raster_and_its_map_keeps_the_codes(stack, tmp_path, backbone):
    options = {"labels": labels_of("raster", tmp_path), "tile": 8, "repeats": 1, "keep_models": True}
    (record,) = rszoo.benchmark(backbone, stack, out=tmp_path / "out", **options)["results"]
    assert "--tile 8" in record["command"] and record["held_apart"].startswith("blocks")
    rszoo.map_raster(next(tmp_path.glob("out/kept-models/*")), stack, tmp_path / "map.tif", overlap=0)
    assert (read_raster(tmp_path / "map.tif")[0] == 10 * TRUTH + 10).mean() > 0.9


def test_a_raster_needs_labels(stack):
    with pytest.raises(RszooError, match="needs --labels"):
        rszoo.check(stack)
