"""Scenes as a GIS writes them."""

import numpy as np
import pytest
import rasterio.shutil
from PIL import Image, features
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

import rszoo
from rszoo import RszooError
from rszoo.imagery.pictures import read_scene
from tests.geodata import CRS, read_raster, write_raster
from tests.scenes import texture

RED = texture(0, (64, 64), (90, 0, 0)).transpose(2, 0, 1)


def test_bands_are_put_in_order_by_name_or_colour_tag(tmp_path, namer):
    named = write_raster(tmp_path / "named.tif", RED[::-1], ("Blue", "Green", "Red"))
    with rasterio.open(tagged := write_raster(tmp_path / "tagged.tif", RED[::-1]), "r+") as dataset:
        dataset.colorinterp = (ColorInterp.blue, ColorInterp.green, ColorInterp.red)
    classifier = rszoo.Classifier(namer)
    assert [each.label for each in classifier.predict([named, tagged])] == ["red", "red"]
    for path in (named, tagged):
        classes = rszoo.map_raster(namer, path, tmp_path / "map.tif")["classes"]
        assert [row["name"] for row in classes if row["pixels"]] == ["red"]
    with pytest.raises(RszooError, match="--bands"):
        classifier.predict(write_raster(tmp_path / "false.tif", RED, ("nir", "red", "green")))


def test_an_empty_band_gets_no_label(tmp_path, namer):
    values = RED.astype("f4")
    values[1] = np.nan
    with pytest.raises(RszooError, match="no data in band 2"):
        rszoo.Classifier(namer).predict(write_raster(tmp_path / "a.tif", values))


@pytest.mark.parametrize(("dtype", "fill"), [("uint8", 0), ("uint8", 255), ("float32", -9999)])
def test_an_undeclared_collar_is_nodata(tmp_path, namer, dtype, fill):
    values = RED.astype(dtype)
    values[:, :32] = fill
    rszoo.map_raster(namer, write_raster(tmp_path / "a.tif", values), tmp_path / "map.tif")
    (codes,) = read_raster(tmp_path / "map.tif")
    assert (codes[:32] == 255).all()
    assert (codes[32:] == 3).all()


@pytest.mark.parametrize("level", [8, 252])
def test_dark_water_and_saturated_snow_are_no_collar(tmp_path, namer, level):
    values = (
        np.random.default_rng(0)
        .normal(level, 6, RED.shape[1:])
        .clip(0, 255)
        .astype("uint8")[None]
        .repeat(3, 0)
    )
    assert (
        rszoo.map_raster(namer, write_raster(tmp_path / "a.tif", values), tmp_path / "map.tif")[
            "nodata_pixels"
        ]
        == 0
    )


def test_a_raster_with_control_points_gives_a_map_with_a_place(tmp_path, namer):
    points = [GroundControlPoint(r, c, 5e5 + 30 * c, 5e6 - 30 * r) for r in (0, 64) for c in (0, 64)]
    rszoo.map_raster(
        namer, write_raster(tmp_path / "a.tif", RED, transform=None, gcps=points), tmp_path / "map.tif"
    )
    with rasterio.open(tmp_path / "map.tif") as made:
        assert made.crs == CRS
        assert made.bounds == pytest.approx((5e5, 5e6 - 1920, 5e5 + 1920, 5e6))


def test_each_tiff_page_is_a_band(tmp_path):
    first, *rest = (Image.fromarray(np.full((8, 8), 1000 + band, "uint16")) for band in range(6))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    assert read_scene(tmp_path / "a.tif", "a").pixels[0, 0].tolist() == list(range(1000, 1006))


def test_a_nodata_value_is_found_in_a_sidecar(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[7, 500]], "uint16"))
    band = '<PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert read_scene(path, "a").pixels.ravel().tolist() == [0, 500]


@pytest.mark.parametrize("driver", ["HFA", "ENVI"])
def test_img_files_are_read(tmp_path, driver):
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", RED), tmp_path / "a.img", driver=driver)
    assert (read_scene(tmp_path / "a.img", "a").pixels == RED.transpose(1, 2, 0)).all()


@pytest.mark.skipif("avif" not in features.get_supported_modules(), reason="this Pillow has no AVIF")
def test_avif_files_are_read(tmp_path, namer):
    Image.fromarray(RED.transpose(1, 2, 0)).save(tmp_path / "a.avif")
    assert [each.label for each in rszoo.Classifier(namer).predict(tmp_path)] == ["red"]
