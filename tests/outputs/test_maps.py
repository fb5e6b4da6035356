"""Smoothing, the least area, confidence, polygons and overviews, for both kinds of map."""

import numpy as np
import pyogrio
import pytest
import rasterio
from scipy import ndimage

import rszoo
from rszoo import RszooError, pixels
from rszoo.outputs.legend import scale_length
from rszoo.outputs.smoothing import Gaussian
from rszoo.pixels import classifying
from rszoo.pixels.methods import METHODS, create_classifier
from tests.geodata import read_raster, write_raster
from tests.scenes import tinted

RANDOM = np.random.default_rng(0)


def both(result):
    return np.concatenate([read_raster(result[key]) for key in ("map", "confidence")])


@pytest.fixture(scope="module")
def noisy(scene, tmp_path_factory):
    """The stripes, with one pixel in ten from another, and a hole."""
    values = scene.values.copy()
    swapped = RANDOM.random((48, 48)) < 0.1
    values[:, swapped] = np.roll(values, 16, 2)[:, swapped]
    values[:, 20:25, 10:20] = np.nan
    return write_raster(tmp_path_factory.mktemp("noisy") / "a.tif", values, scene.bands)


@pytest.mark.parametrize("sigma", [1, 2.5])
def test_the_filter_is_scipys_gaussian(sigma):
    values, gaussian = RANDOM.random((3, 45, 70), "f4"), Gaussian(sigma)
    sums = gaussian(np.pad(values, [(0, 0), *[(gaussian.reach,) * 2] * 2]))
    assert np.array_equal(np.stack(list(gaussian.of_rows(values.transpose(1, 0, 2))), 1), sums)
    expected = ndimage.gaussian_filter(values, (sigma**2 + 1 / 12) ** 0.5, mode="constant", axes=(1, 2))
    np.testing.assert_allclose(sums / 2**24, expected, atol=0.008)


def test_smoothing_mends_specks_whatever_the_block_size(scene, noisy, tmp_path, monkeypatch):
    def run(**options):
        return both(pixels.classify(scene.model, noisy, tmp_path / "map.tif", **options))

    plain, smooth = run(), run(smooth=1.5)
    assert np.array_equal(smooth == 255, plain == 255) and (plain[0] == 255).sum() == 50
    assert (plain[0] == scene.truth + 1).mean() < 0.9 < 0.96 < (smooth[0] == scene.truth + 1).mean()
    monkeypatch.setattr(classifying, "BLOCK", 13)
    assert np.array_equal(run(smooth=1.5), smooth)


def test_no_patch_is_under_the_least_area(scene, noisy, tmp_path):
    options = {"min_area": 0.9, "polygons": tmp_path / "a.gpkg"}  # ten pixels
    codes, percent = both(pixels.classify(scene.model, noisy, tmp_path / "map.tif", **options))
    for code in (1, 2, 3):
        assert np.bincount(ndimage.label(codes == code)[0].ravel())[1:].min() >= 10
    assert (codes == 255).sum() == 50 and 0.05 < (percent == 0).mean() < 0.12
    assert pyogrio.read_info(tmp_path / "a.gpkg")["features"] == 3
    for wrong in ({"min_area": -1}, {"min_area": 1e6}, {"smooth": -1}):
        with pytest.raises(RszooError, match=r"--min-area|--smooth"):
            pixels.classify(scene.model, noisy, tmp_path / "map.tif", **wrong)


@pytest.mark.parametrize("options", [{"smooth": 32}, {"min_area": 100}])
def test_a_scene_map_loses_a_lone_tile(namer, tmp_path, options):
    tiles = [
        [tinted(3 * (5 * row + column) + ((row, column) == (2, 2))) for column in range(5)]
        for row in range(5)
    ]
    raster = write_raster(tmp_path / "a.tif", np.vstack(list(map(np.hstack, tiles))).transpose(2, 0, 1))
    assert np.unique(both(rszoo.map_raster(namer, raster, tmp_path / "map.tif"))[0]).tolist() == [1, 2]
    assert (both(rszoo.map_raster(namer, raster, tmp_path / "map.tif", **options))[0] == 1).all()


@pytest.mark.parametrize("method", METHODS)
def test_confidence_is_the_probability_of_the_class(method):
    labels = np.arange(600) % 3
    features = RANDOM.normal(labels[:, None] * [1.5, -1], 1).astype("f4")
    classifier = create_classifier(method, **({"max_epochs": 20} if "bpn" in method else {})).fit(
        features, labels
    )
    (codes, percent), probabilities = (
        classifier.rater()(features.T.copy()),
        classifier.estimator()(features.T.copy()),
    )
    known = codes > 0
    np.testing.assert_allclose(probabilities.sum(0), known, atol=1e-5)
    np.testing.assert_allclose(percent[known], 100 * probabilities[codes[known] - 1, known], atol=0.51)
    assert percent.mean() / 100 == pytest.approx((codes == labels + 1).mean(), abs=0.15)


def test_both_rasters_are_cloud_optimized(cli, scene, tmp_path):
    stack = write_raster(tmp_path / "a.tif", np.tile(scene.values, (1, 1, 25)), scene.bands)
    assert (
        "assess --stratified"
        in cli("pixels", "classify", scene.model, stack, "--out", tmp_path / "map.tif").out
    )
    for name in ("map.tif", "map.confidence.tif"):
        with rasterio.open(tmp_path / name) as file:
            assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.overviews(1)) == ("COG", [2, 4])
    with rasterio.open(tmp_path / "map.tif", overview_level=1) as file:
        assert np.unique(file.read()).tolist() == [1, 2, 3]


def test_a_scale_bar_is_a_round_length():
    assert list(map(scale_length, (8610, 109_800, 30, 1.4))) == pytest.approx([2000, 20_000, 10, 0.2])
