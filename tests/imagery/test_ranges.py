"""Every command refuses values on another scale, and passes scenes that are only bright or dark."""

import numpy as np
import pytest

import rszoo
from rszoo import RszooError, pixels
from tests.geodata import read_raster, square, write_raster, write_vectors
from tests.scenes import class_folders, geotiff, tinted

RANDOM = np.random.default_rng(0)
TRUTH = np.broadcast_to(np.arange(96) // 32, (96, 96))
# Blue, green, red and near infrared, as reflectance × 10,000: crop, forest and water.
LAND = np.array([[900, 250, 400], [1200, 450, 350], [1500, 300, 200], [2600, 3200, 100]])[:, TRUTH]
LAND = LAND * RANDOM.normal(1, 0.1, LAND.shape)
CLOUD = np.clip(np.linspace(-0.5, 2, 96), 0, 1)[:, None]
FITTING = {
    "bright": 2 * LAND,
    "dark": 0.45 * LAND,
    "snowy": np.array([8800, 8700, 8600, 7500])[:, None, None] * RANDOM.normal(1, 0.08, (96, 96)),
    "cloudy": (1 - CLOUD) * LAND + CLOUD * RANDOM.normal(7000, 900, (96, 96)),
    "water": np.tile(LAND[..., 64:], 3) / 2,
}


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranges")
    shapes = [square(32 * index + 8, row, 8) for index in range(3) for row in (4, 40, 80)]
    labels = write_vectors(folder / "labels.gpkg", shapes, {"class": np.repeat([1, 2, 3], 3)})
    stack = write_raster(folder / "stack.tif", LAND.astype("uint16"))
    pixels.train(stack, folder / "model", labels=labels, method="max-likelihood")

    def run(values, dtype="uint16", **options):
        source = write_raster(folder / "other.tif", values.astype(dtype))
        return read_raster(pixels.classify(folder / "model", source, folder / "map.tif", **options)["map"])[0]

    return run


@pytest.mark.parametrize("kind", FITTING)
def test_an_unusual_scene_passes(classify, kind):
    assert np.isin(classify(FITTING[kind]), (1, 2, 3)).all()


@pytest.mark.parametrize(
    ("values", "dtype", "remedy"),
    [
        (LAND / 20, "uint8", {"scale": 20}),
        (LAND * 4, "uint16", {"scale": 0.25}),
        (LAND / 4, "uint16", {"scale": 4}),
        (LAND / 1e4, "float32", {"scale": 1e4}),
        (LAND + 1000, "uint16", {"offset": -1000}),
    ],
)
def test_another_scale_is_refused_with_the_option_that_mends_it(classify, values, dtype, remedy):
    with pytest.raises(RszooError, match=rf"from about .* takes about .*--{next(iter(remedy))}"):
        classify(values, dtype)
    assert (classify(values, dtype, **remedy) == TRUTH + 1).mean() > 0.99
    assert classify(values, dtype, any_range=True).shape == TRUTH.shape


@pytest.mark.parametrize(("fill", "dtype"), [(0, "uint16"), (-5555, "int16"), (1e9, "float32")])
def test_an_undeclared_fill_is_nodata_for_pixels(classify, fill, dtype):
    codes = classify(np.where(np.arange(96)[:, None] < 40, fill, LAND), dtype)
    assert (codes[:40] == 255).all()
    assert (codes[40:] == TRUTH[40:] + 1).mean() > 0.99


def deep(folder, factor, seed=1, fill=None):
    def encode(image):
        values = image.astype("int16") * factor
        values[: 4 * bool(fill)] = fill or 0
        return geotiff(values)

    return class_folders(folder, seed=seed, encode=encode)


def test_scene_commands_share_the_check(tmp_path, backbone):
    rszoo.train(backbone, deep(tmp_path / "12", 16, 0), model := tmp_path / "model", recipe="probe")
    data = deep(tmp_path / "14", 64)
    mosaic = np.hstack([tinted(seed) for seed in range(6)]).transpose(2, 0, 1).astype("int16") * 64
    raster = write_raster(tmp_path / "a.tif", mosaic)
    for command in (
        lambda **options: rszoo.evaluate(model, data, **options),
        lambda **options: rszoo.predict(model, data, **options),
        lambda **options: rszoo.map_raster(model, raster, tmp_path / "map.tif", tile=32, **options),
    ):
        with pytest.raises(RszooError, match="--scale"):
            command()
        command(scale=0.25)
    assert rszoo.evaluate(model, data, scale=0.25)["oa"] > 0.9


@pytest.mark.parametrize("scale", [0.0003, 0.005, 0.2])
def test_a_scale_that_blacks_out_or_saturates_is_refused(tmp_path, namer, scale):
    with pytest.raises(RszooError, match="--scale"):
        rszoo.evaluate(namer, deep(tmp_path, 40), scale=scale)


def test_a_stray_mark_in_scenes_needs_nodata(tmp_path, backbone):
    data = deep(tmp_path / "data", 16, fill=-7777)
    assert "--nodata -7777" in rszoo.check(data)["problems"][0]
    with pytest.raises(RszooError, match="--nodata"):
        rszoo.train(backbone, data, tmp_path / "model", recipe="probe")
    assert rszoo.train(backbone, data, tmp_path / "model", recipe="probe", nodata=-7777)["oa"] == 1
    assert rszoo.create_model(tmp_path / "model").description.preprocessing.value_range[0] == 0


def test_check_lists_black_collars(tmp_path):
    data = class_folders(tmp_path, encode=lambda image: geotiff(image * (np.arange(32) > 9)[:, None, None]))
    assert rszoo.check(data)["undeclared_fill"] == {"0": 30}
