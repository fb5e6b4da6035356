import numpy as np
import pytest
import rasterio
from rasterio.windows import Window

from rszoo.imagery.opening import open_raster
from rszoo.imagery.pictures import read_scene
from tests.geodata import LEFT, TOP, write_raster


def test_a_window_and_a_scene_carry_names_units_mask_and_place(tmp_path):
    values = np.arange(32, dtype="i2").reshape(2, 4, 4)
    path = write_raster(tmp_path / "a.tif", values, ["red", "NIR"], nodata=5)
    with rasterio.open(path, "r+") as dataset:
        dataset.units = ("K", "m")
    with open_raster(path) as raster:
        window = raster.with_bands(["nir", "red"]).read(Window(1, 1, 2, 1))
    assert (window.band_names, window.units, window.place().bounds[0]) == (
        ("NIR", "red"),
        ("m", "K"),
        LEFT + 30,
    )
    assert window.floats().ravel() == pytest.approx([21, 22, np.nan, 6], nan_ok=True)
    scene = read_scene(str(path), "a")
    assert (scene.band_names, scene.units, scene.place().bounds[3]) == (("red", "NIR"), ("K", "m"), TOP)


def test_a_geotiff_that_pillow_decodes_has_a_place_too(tmp_path):
    scene = read_scene(str(write_raster(tmp_path / "a.tif", np.ones((3, 4, 4), "u1"))), "a")
    assert not scene.from_gdal and scene.place().pixel_metres == (30, 30)
