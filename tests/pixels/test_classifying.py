import shutil
import subprocess
import sys

import numpy as np
import pytest
import rasterio

from rszoo import RszooError, pixels
from tests.geodata import CRS, TRANSFORM, read_raster, write_product, write_raster


def classified(scene, stack, **options):
    return read_raster(pixels.classify(scene.model, stack, stack.with_name("map.tif"), **options)["map"])[0]


@pytest.mark.parametrize("marking", ["nodata", "nan", "mask", "lowest float64"])
@pytest.mark.parametrize("layout", [{}, {"tiled": True}])
def test_a_border_is_nodata_however_it_is_marked(scene, tmp_path, marking, layout):
    valid = np.pad(np.ones((40, 40), bool), 4)
    fill = {"nodata": -9999, "nan": np.nan, "mask": 0, "lowest float64": np.finfo(float).min}[marking]
    values = scene.values.astype(float if "64" in marking else "f4")
    values[1, ~valid] = fill
    options = {"mask": {"mask": valid}, "nan": {}}.get(marking, {"nodata": fill})
    stack = write_raster(tmp_path / "a.tif", values, scene.bands, **options, **layout)
    assert (classified(scene, stack) == np.where(valid, scene.truth + 1, 255)).all()


@pytest.mark.parametrize(
    ("layout", "threads"), [({}, 1), ({"tiled": True, "blockxsize": 48, "blockysize": 80}, 3)]
)
def test_the_map_does_not_depend_on_tiles_or_threads(scene, tmp_path, layout, threads):
    stack = write_raster(tmp_path / "a.tif", np.tile(scene.values, (13, 11)), scene.bands, **layout)
    assert (classified(scene, stack, threads=threads) == np.tile(scene.truth + 1, (13, 11))).all()


def test_bands_are_matched_by_name_or_as_told(scene, tmp_path):
    turned = write_raster(
        tmp_path / "a.tif", scene.values[::-1], [name.upper() for name in scene.bands[::-1]]
    )
    assert (classified(scene, turned) == scene.truth + 1).all()
    unnamed = write_raster(tmp_path / "b.tif", scene.values[::-1])
    with pytest.raises(RszooError, match=r"needs the bands green, red.*has band_1.*--bands"):
        classified(scene, unnamed)
    assert (classified(scene, unnamed, bands=[f"band_{5 - n}" for n in range(5)]) == scene.truth + 1).all()


def test_a_landsat_8_model_takes_landsat_7_but_not_another_level(tmp_path):
    for name, level, satellite in (("l8", 1, 8), ("l7", 1, 7), ("surface", 2, 8)):
        product = write_product(tmp_path / name, level, satellite)
        write_raster(product / f"scene_B{satellite - 3}.TIF", np.array([[9, 9, 20, 20]], np.uint16) * 1000)
        pixels.stack(product, tmp_path / f"{name}.tif")
    labels = write_raster(tmp_path / "labels.tif", np.array([[1, 1, 2, 2]], np.uint8))
    pixels.train(tmp_path / "l8.tif", tmp_path / "m", labels=labels, method="min-distance", test_ratio=0)
    pixels.classify(tmp_path / "m", tmp_path / "l7.tif", tmp_path / "map.tif")
    assert read_raster(tmp_path / "map.tif").ravel().tolist() == [1, 1, 2, 2]
    with pytest.raises(RszooError, match="as TOA reflectance, but the stack holds surface reflectance"):
        pixels.classify(tmp_path / "m", tmp_path / "surface.tif", tmp_path / "map.tif")


def test_mistakes_are_named(scene, tmp_path):
    damaged = shutil.copytree(scene.model, tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"short")
    for message, model, out in (
        ("also an input", scene.model, scene.stack),
        ("must end in .tif", scene.model, tmp_path / "map.png"),
        ("not a pixel model", tmp_path, tmp_path / "map.tif"),
        ("damaged", damaged, tmp_path / "map.tif"),
    ):
        with pytest.raises(RszooError, match=message):
            pixels.classify(model, scene.stack, out)


def in_new_process(scene, stack, out, expression):
    code = f"import sys, rszoo; rszoo.pixels.classify(*sys.argv[1:]); print({expression})"
    return subprocess.check_output([sys.executable, "-c", code, scene.model, stack, out], text=True)


def test_classifying_loads_no_slow_library(scene, tmp_path):
    slow = "{'torch', 'sklearn', 'matplotlib', 'pyogrio'} & set(sys.modules)"
    assert in_new_process(scene, scene.stack, tmp_path / "map.tif", slow) == "set()\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_8_gb_of_pixels_take_under_1_gb_of_memory(scene, tmp_path):
    profile = {"crs": CRS, "transform": TRANSFORM, "dtype": "float32", "tiled": True, "sparse_ok": True}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 20_000, 20_000, 5, nodata=np.nan, **profile
    ) as dataset:
        dataset.descriptions = scene.bands
        dataset.write(scene.values, window=((19_952, 20_000),) * 2)
    peak = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]"
    assert int(in_new_process(scene, tmp_path / "a.tif", tmp_path / "map.tif", peak)) < 1 << 20
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.read(1, window=((19_952, 20_000),) * 2) == scene.truth + 1).all()
