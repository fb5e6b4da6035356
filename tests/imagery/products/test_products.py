import math
import tarfile

import numpy as np
import pytest

from rszoo import RszooError, pixels
from rszoo.imagery.products import quality
from tests.geodata import mtl_text, read_bands, write_product, write_raster


@pytest.fixture
def stacked(tmp_path):
    def stacked(inputs, **options):
        pixels.stack(inputs, tmp_path / "out.tif", **options)
        return {name: values[0] for name, values in read_bands(tmp_path / "out.tif").items()}

    return stacked


@pytest.mark.parametrize("satellite", [5, 7, 8, 9])
@pytest.mark.parametrize(("level", "red", "nir", "ndvi"), [(1, 0.2, 0.6, 0.5), (2, 0.075, 0.35, 0.647)])
def test_reflectance_and_then_ndvi(tmp_path, stacked, satellite, level, red, nir, ndvi):
    bands = stacked(write_product(tmp_path / "p", level, satellite), ndvi=True)
    assert list(bands) == ["blue", "green", "red", "nir", "swir1", "swir2", "ndvi"]
    assert [bands[name][0] for name in ("red", "nir", "ndvi")] == pytest.approx([red, nir, ndvi], abs=1e-4)


def test_fill_cloud_and_shadow_are_masked(tmp_path, stacked):
    product = write_product(tmp_path / "p", quality=(21824, 21952, 22280, 23888, 1, 21824))
    write_raster(product / "scene_B2.TIF", np.array([[9, 9, 9, 9, 9, 0]], np.uint16))
    assert np.isfinite(stacked(product)["nir"]).tolist() == [1, 1, 0, 0, 0, 0]
    assert np.isfinite(stacked(product, keep_clouds=True)["nir"]).tolist() == [1, 1, 1, 1, 0, 0]
    (product / "scene_QA_PIXEL.TIF").unlink()
    with pytest.raises(RszooError, match=r"lacks scene_QA_PIXEL.*--keep-clouds"):
        stacked(product)


def test_collection_1_has_other_bits():
    clear, saturated, cloud, shadow, cirrus, fill = 2720, 2732, 2800, 2976, 6816, 1
    marks = quality.Quality(None, quality.COLLECTION1)
    assert marks.unusable(np.c_[[clear, saturated, cloud, shadow, cirrus, fill]]).tolist() == [
        0,
        0,
        1,
        1,
        1,
        1,
    ]


def test_landsat_7_band_files_are_told_from_their_gap_masks(tmp_path, stacked):
    for end, value in {"B3": 30, "GM_B3": 1, "B6_VCID_1": 61, "B6_VCID_2": 62, "GM_B6_VCID_1": 1}.items():
        write_raster(tmp_path / f"LE07_L1TP_x_02_T1_{end}.TIF", np.full((1, 1), value, np.uint8))
    assert stacked(tmp_path) == {"red": 30, "thermal": 61}


def test_collection_1_level_2_is_found_beside_its_level_1_mtl(tmp_path, stacked):
    product = write_product(tmp_path / "p")
    write_raster(product / "scene_sr_band4.tif", np.array([[1200, -9999, 1200, 1200, 20_000]], np.int16))
    write_raster(product / "scene_pixel_qa.tif", np.array([[322, 322, 480, 328, 322]], np.uint16))
    assert stacked(product, bands=["red"])["red"] == pytest.approx([0.12, *[np.nan] * 4], nan_ok=True)


@pytest.mark.parametrize("before_2012", [False, True])
def test_an_old_product_goes_through_radiance(tmp_path, stacked, before_2012):
    write_raster(tmp_path / "b.tif", np.full((1, 1), 101, np.uint8))
    values = {"SPACECRAFT_ID": "Landsat5", "SENSOR_ID": "TM", "SUN_ELEVATION": 30}
    values["ACQUISITION_DATE" if before_2012 else "DATE_ACQUIRED"] = "1990-07-05"
    for n in (3, 6):  # both forms say that the radiance is 0.1 DN − 1.1, here 9
        old = {f"BAND{n}_FILE_NAME": "b.tif", f"LMAX_BAND{n}": 24.4, f"LMIN_BAND{n}": -1}
        old |= {f"QCALMAX_BAND{n}": 255, f"QCALMIN_BAND{n}": 1}
        new = {f"FILE_NAME_BAND_{n}": "b.tif", f"RADIANCE_MULT_BAND_{n}": 0.1, f"RADIANCE_ADD_BAND_{n}": -1.1}
        values |= old if before_2012 else new
    (tmp_path / "a_MTL.txt").write_text(mtl_text({"PRODUCT_METADATA": values}))
    bands = stacked(tmp_path, bands=["red", "thermal"])
    assert bands["red"] == pytest.approx(math.pi * 9 * 1.0167**2 / (1536 * 0.5), rel=1e-4)
    assert bands["thermal"] == pytest.approx(1260.56 / math.log(607.76 / 9 + 1), rel=1e-5)


@pytest.mark.parametrize("name", ["p.tar", "p.TAR.GZ"])
def test_an_archive_is_read_and_leaves_nothing_behind(tmp_path, stacked, name):
    with tarfile.open(tmp_path / name, "w:gz" if "GZ" in name else "w") as tar:
        tar.add(write_product(tmp_path / "p"), "./wrapper")
    assert stacked(tmp_path / name)["red"] == pytest.approx(0.2)
    assert {path.name for path in tmp_path.iterdir()} == {"p", name, "out.tif"}
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:400])
    with pytest.raises(RszooError, match="cut short"):
        stacked(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [("../a_B1.TIF", 0, "outside"), ("..\\a_B1.TIF", 0, "outside"), ("a_B1.TIF", 1 << 40, "past the limit")],
)
def test_an_archive_that_escapes_or_is_huge_is_refused(tmp_path, stacked, name, size, message):
    member = tarfile.TarInfo(name)
    member.size = size
    (tmp_path / "p.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with pytest.raises(RszooError, match=message):
        stacked(tmp_path / "p.tar")
    assert [path.name for path in tmp_path.iterdir()] == ["p.tar"]


def test_band_files_are_calibrated_by_the_mtl_beside_them(tmp_path, stacked):
    product = write_product(tmp_path / "p")
    bands = stacked([product / "scene_B5.TIF", product / "scene_B4.TIF"])
    assert {name: values[0] for name, values in bands.items()} == pytest.approx({"nir": 0.6, "red": 0.2})


@pytest.mark.parametrize(
    ("prefix", "options", "names", "ndvi"),
    [
        ("LC08_L1TP_x", {}, ["green", "red", "nir"], 1 / 3),
        ("LT52240631988227", {}, ["red", "nir", "swir1"], 0),
        ("landsat8/x", {"scale": 2e-5, "offset": -0.1}, ["green", "red", "nir"], 0.5),
        ("LC08_L2SP_x_02_T1_SR", {}, ["green", "red", "nir"], 0.647),
        ("x", {"landsat": 9}, ["green", "red", "nir"], 1 / 3),
        ("x", {"names": ["red", "other", "nir"]}, ["red", "other", "nir"], 1 / 3),
    ],
)
def test_loose_files_are_named_by_their_satellite(tmp_path, stacked, prefix, options, names, ndvi):
    (tmp_path / "landsat8").mkdir()
    files = [
        write_raster(tmp_path / f"{prefix}_B{number}.TIF", np.full((1, 1), value, np.uint16))
        for number, value in ((3, 10_000), (4, 10_000), (5, 20_000))
    ]
    bands = stacked(files[0].parent, ndvi=True, **options)
    assert list(bands) == [*names, "ndvi"]
    assert bands["ndvi"] == pytest.approx(ndvi, abs=1e-3)


def test_red_and_nir_are_never_guessed(tmp_path, stacked):
    files = [write_raster(tmp_path / f"landsat_1987_b{n}.tif", np.ones((1, 1), np.uint16)) for n in (3, 4, 5)]
    with pytest.raises(RszooError, match=r"--names.*--landsat"):
        stacked(files, ndvi=True)
