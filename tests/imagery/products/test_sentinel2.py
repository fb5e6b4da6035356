import contextlib
import shutil

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import rszoo
from rszoo import RszooError, pixels
from rszoo.imagery.bands import find_bands
from rszoo.imagery.products import sentinel2
from tests.geodata import LEFT, read_bands, read_raster, write_raster
from tests.sentinel import EXPECTED, write_band, write_safe


@pytest.fixture
def stacked(tmp_path):
    return lambda inputs, **options: read_bands(
        pixels.stack(inputs, tmp_path / "stack.tif", **options)["stack"]
    )


@pytest.fixture(scope="module")
def safe(tmp_path_factory):
    return write_safe(tmp_path_factory.mktemp("download"))


def corner(bands):
    return pytest.approx({name: values[-1, -1] for name, values in bands.items()}, abs=1e-6)


def missing_rows(values):
    return np.flatnonzero(np.isnan(values).all(1)).tolist()


@pytest.mark.parametrize("baseline", ["03.01", "04.00"])
@pytest.mark.parametrize("level", ["1C", "2A"])
def test_a_product_gives_reflectance_on_the_finest_grid(tmp_path, stacked, level, baseline):
    bands = stacked(write_safe(tmp_path, level, baseline))
    assert corner(bands) == EXPECTED and bands["swir1"].shape == (60, 60)
    assert missing_rows(bands["red"]) == [*range(6), *(range(12, 24) if level == "2A" else ())]


def test_every_form_of_a_download_is_the_same(tmp_path, stacked, safe):
    archive = shutil.make_archive(tmp_path / safe.name, "zip", safe.parent, safe.name)
    loose = tmp_path / "loose"
    loose.mkdir()
    for file in safe.rglob("T33*.jp2"):
        shutil.copy(file, loose)
    wanted = stacked(safe)
    for source in (archive, safe.parent, safe / "MTD_MSIL2A.xml", safe / "GRANULE/L/IMG_DATA", loose):
        np.testing.assert_equal(stacked(source, bands=list(EXPECTED)), wanted)
    assert missing_rows(stacked(safe, keep_clouds=True)["red"]) == list(range(6))


@pytest.mark.parametrize(
    ("name", "stored", "options", "red"),
    [
        ("T33UUP_20230601T100000_B04.jp2", 1400, {}, 0.04),
        ("T33UUP_20230601T100000_B04.tif", 400, {}, 0.04),  # served without the offset
        ("T33UUP_20200601T100000_B04.jp2", 2000, {}, 0.2),
        ("T33UUP_20200601T100000_B04.jp2", 1100, {}, None),  # perhaps processed again
        ("B04.tif", 1400, {}, None),
        ("B04.tif", 1400, {"offset": -1000}, 0.04),
    ],
)
def test_the_offset_of_loose_files_is_found_or_asked_for(tmp_path, stacked, name, stored, options, red):
    file = write_band(tmp_path / name, np.full((32, 32), stored, "uint16"), 10)
    with contextlib.nullcontext() if red else pytest.raises(RszooError, match="--offset -1000"):
        assert corner(stacked(file, **options)) == {"red": red}


def test_dates_stack_and_neighbours_join(tmp_path, stacked, safe):
    later = write_safe(tmp_path, baseline="03.01", date="2021-06-01", more=100)
    bands = stacked([safe, later], bands=["red"], ndvi=True)
    assert list(bands) == ["red_2021-06-01", "red_2022-10-05", "ndvi_2021-06-01", "ndvi_2022-10-05"]
    assert [each[-1, -1] for each in bands.values()] == pytest.approx(
        [0.05, 0.04, 26 / 36, 26 / 34], abs=1e-5
    )
    beside = write_safe(tmp_path, date="2022-10-08", left=LEFT + 540, more=100)
    assert stacked([beside, safe])["red"][-1].tolist() == pytest.approx([0.04] * 60 + [0.05] * 54, abs=1e-6)
    with pytest.raises(RszooError, match="cannot hold both"):
        stacked([safe, write_safe(tmp_path, "1C", left=LEFT + 540)])


def test_plain_rasters_side_by_side_are_a_mosaic(tmp_path, stacked):
    values = np.arange(1, 97, dtype="f4").reshape(3, 4, 8)
    left = write_raster(tmp_path / "a.tif", values[..., :4])
    right = write_raster(
        tmp_path / "b.tif", values[..., 4:], transform=rasterio.Affine(30, 0, LEFT + 120, 0, -30, 5e6)
    )
    assert np.array_equal(list(stacked([right, left]).values()), values)


def test_common_names_are_sentinel2s_too():
    assert find_bands(["red", "swir1"], ["B02", "B03", "B04", "B11"]) == [2, 3]
    with pytest.raises(RszooError):
        find_bands(["red"], ["B2", "B3", "B4"])  # Landsat 5's B4 is near infrared


def test_a_product_maps_as_its_stack_does(tmp_path):
    safe = write_safe(tmp_path, side=132)
    maps = []
    for source in (safe, pixels.stack(safe, tmp_path / "stack.tif")["stack"]):
        result = rszoo.map_raster("rszoo_fast.eurosat", source, tmp_path / "map.tif")
        maps.append([read_raster(result[key]) for key in ("map", "confidence")])
        assert (result["tile_pixels"], result["nodata_pixels"]) == ([64, 64], 18 * 132)
    np.testing.assert_equal(*maps)


def test_damaged_downloads_say_why(tmp_path, stacked):
    safe = write_safe(tmp_path)
    next(safe.rglob("*SCL*")).unlink()
    with pytest.raises(RszooError, match="--keep-clouds"):
        stacked(safe)
    (tmp_path / "a.zip").write_bytes(b"PK\3\4 and no more")
    (safe / "MTD_MSIL2A.xml").write_text("<n1:Product")
    for source in (safe, tmp_path / "a.zip"):
        with pytest.raises(RszooError, match="cut short"):
            stacked(source)


@given(st.integers(0, 900), st.integers(0, 20), st.binary(max_size=8))
def test_damaged_metadata_raises_nothing_but_our_error(safe, start, length, junk):
    text, files = (safe / "MTD_MSIL2A.xml").read_bytes(), list(safe.rglob("*.jp2"))
    with contextlib.suppress(RszooError):
        product = sentinel2._product(text[:start] + junk + text[start + length :], "a", files)
        assert all(np.isfinite(band.radiometry.offset) for band in product.bands)


def test_real_metadata_gives_its_offset(real_data, safe):
    for path in (real_data / "sentinel2_products/metadata").glob("*.xml"):
        product = sentinel2._product(path.read_bytes(), path.name, list(safe.rglob("*.jp2")))
        (red,) = product.choose(["red"])
        assert (red.radiometry.gain, red.radiometry.offset) == (1e-4, -0.1 * (path.name[28:32] >= "0400"))
        assert ("TOA" in red.radiometry.unit, product.date.replace("-", "")) == (
            "L1C" in path.name,
            path.name[11:19],
        )


def test_the_irish_product(real_data, stacked):
    (safe,) = (real_data / "sentinel2_products").glob("*.SAFE")
    bands = stacked(safe, bands=["nir"])
    (stored,), (classes,) = (read_raster(next(safe.rglob(name))) for name in ("*B8A_60m.jp2", "*SCL_20m.jp2"))
    classes = classes[1::3, 1::3]
    clear = np.isin(classes, (2, 4, 5, 6, 7, 11)) & (stored > 0)
    assert 0.02 < clear.mean() < 0.9 and np.isnan(bands["nir"][~clear]).all()
    np.testing.assert_allclose(bands["nir"][clear], (stored[clear] - 1000.0) / 1e4, atol=1e-6)
