import math
import re
import shutil

import numpy as np
import pytest

from rszoo import pixels
from tests.geodata import read_bands, read_raster


@pytest.mark.parametrize(
    ("method", "low", "high"),
    [
        ("min-distance", 0.775, 0.775),
        ("max-likelihood", 0.857, 0.857),
        pytest.param("bpn-edbd", 0.9, 1, marks=pytest.mark.slow),
    ],
)
def test_statlog(real_data, tmp_path, method, low, high):
    report = pixels.train(
        real_data / "statlog/sat.trn", tmp_path, test=real_data / "statlog/sat.tst", method=method
    )
    assert (report["trained_on"], report["samples"]) == ("4,435 rows", 2000)
    assert low <= report["oa"] <= high


def test_amazon_from_its_folder_to_an_assessed_map(real_data, tmp_path):
    folder, stack = real_data / "landsat5_amazon", tmp_path / "stack.tif"
    pixels.stack(folder, stack, dem=folder / "srtm.tif", ndvi=True)
    trained = pixels.train(stack, tmp_path / "model", labels=folder / "training_polygons.gpkg")
    pixels.classify(tmp_path / "model", stack, tmp_path / "map.tif")
    assert (
        pixels.assess(tmp_path / "map.tif", folder / "training_polygons.gpkg")["oa"] == trained["oa"] >= 0.95
    )


def test_zion_with_its_three_grids(real_data, tmp_path):
    folder, stack = real_data / "landsat8_zion", tmp_path / "stack.tif"
    pixels.stack(folder, stack, dem=folder / "srtm.tif", ndvi=True)
    report = pixels.train(stack, tmp_path / "model", labels=folder / "nlcd.tif", method="min-distance")
    assert report["bands"] == ["blue", "green", "red", "nir", "dem", "ndvi"]
    assert report["confusion"]["classes"][:2] == ["Water", "Developed"]


@pytest.mark.parametrize("product", ["LC08_L1TP", "LC08_L2SP", "LC09_L1TP", "LE07_L1TP"])
def test_each_product_matches_its_mtl(real_data, tmp_path, product):
    (source,) = (real_data / "landsat_products").glob(f"{product}*")
    assert (
        pixels.stack(source, tmp_path / "clear.tif")["valid_pixels"]
        < (pixels.stack(source, tmp_path / "all.tif", keep_clouds=True)["valid_pixels"])
    )
    if source.is_file():
        shutil.unpack_archive(source, source := tmp_path / "unpacked", filter="data")
    text = next(source.glob("*MTL.txt")).read_text()

    def first(key):
        return re.search(rf'{key} = "?([^"\n]+)', text)[1]

    sun = 1 if "L2" in product else math.sin(math.radians(float(first("SUN_ELEVATION"))))
    numbers = (1, 2, 3, 4, 5, 7) if "LE07" in product else range(2, 8)
    for values, number in zip(read_bands(tmp_path / "all.tif").values(), numbers, strict=True):
        stored, known = read_raster(source / first(f"FILE_NAME_BAND_{number}"))[0], np.isfinite(values)
        gain, offset = (float(first(f"REFLECTANCE_{part}_BAND_{number}")) for part in ("MULT", "ADD"))
        assert known.mean() > 0.4
        assert values[known] == pytest.approx((gain * stored[known] + offset) / sun, abs=1e-6)
