"""Products whose metadata or bands come in a less usual form."""

import json

import numpy as np
import pytest

from rszoo import pixels
from rszoo.imagery.products.mtl import Mtl, read_mtl
from rszoo.imagery.products.radiometry import level1_radiometry
from tests.geodata import read_bands, read_raster, write_product, write_raster


@pytest.mark.parametrize("suffix", [".xml", ".json"])
def test_any_form_of_the_mtl_gives_the_same_stack(tmp_path, suffix):
    write_product(folder := tmp_path / "product", quality=(21824, 22280, 21824, 21824))
    (text,) = folder.glob("*_MTL.txt")
    groups = read_mtl(text).groups
    xml = "".join(f"<{g}>{''.join(f'<{k}>{v}</{k}>' for k, v in groups[g].items())}</{g}>" for g in groups)
    forms = {".xml": f"<FILE>{xml}</FILE>", ".json": json.dumps({"FILE": groups})}
    text.with_suffix(suffix).write_text(forms[suffix])
    pixels.stack(folder, tmp_path / "both.tif")
    text.unlink()
    assert pixels.stack(folder, tmp_path / "alone.tif")["valid_pixels"] < 4
    np.testing.assert_array_equal(read_raster(tmp_path / "alone.tif"), read_raster(tmp_path / "both.tif"))


@pytest.mark.parametrize(("satellite", "red", "nir"), [("LM05", 2, 4), ("LM02", 5, 7)])
def test_mss_bands_have_their_own_names(tmp_path, satellite, red, nir):
    files = [
        write_raster(tmp_path / f"{satellite}_L1TP_B{band}.TIF", np.full((2, 2), value, "uint8"))
        for band, value in ((red, 20), (nir, 80))
    ]
    pixels.stack(files, tmp_path / "stack.tif", ndvi=True)
    assert read_bands(tmp_path / "stack.tif")["ndvi"] == pytest.approx(0.6)


def test_a_loose_surface_temperature_band_is_in_kelvin(tmp_path):
    name = "LT05_L2SP_224063_19880814_20200917_02_T1_ST_B6.TIF"
    pixels.stack(write_raster(tmp_path / name, np.full((2, 2), 44000, "uint16")), tmp_path / "stack.tif")
    assert read_bands(tmp_path / "stack.tif")["thermal"] == pytest.approx(299.39, abs=0.01)


def test_the_gain_comes_from_the_range_and_not_from_its_rounded_value():
    parts = {
        "RADIANCE_MAXIMUM": 15.303,
        "RADIANCE_MINIMUM": 1.238,
        "QUANTIZE_CAL_MAX": 255,
        "QUANTIZE_CAL_MIN": 1,
    }
    values = {f"{key}_BAND_6": str(value) for key, value in (parts | {"RADIANCE_MULT": 0.055}).items()}
    mtl = Mtl("a", {"ALL": {"SPACECRAFT_ID": "LANDSAT_5", "SENSOR_ID": "TM", **values}})
    assert level1_radiometry(mtl, "thermal").gain == pytest.approx(0.055374, rel=1e-4)
