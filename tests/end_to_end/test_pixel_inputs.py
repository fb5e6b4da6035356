"""Rasters, labels and tables as users bring them, each through the command line and through Python."""

import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import rszoo
from rszoo import RszooError
from rszoo.outputs.run_folders import locked
from tests.geodata import (
    CRS,
    LEFT,
    TOP,
    TRANSFORM,
    read_bands,
    read_raster,
    square,
    write_product,
    write_raster,
    write_vectors,
)
from tests.scenes import (
    as_saved,
    write,
)

AWKWARD = ("<script>", "=1+1", "a_b&c")


def stripes(height=40, width=48):
    """Two bands, and each pixel's class, which changes every 16 columns."""
    truth = np.broadcast_to(np.arange(width) // 16 % 3, (height, width))
    return np.array([[10, 20, 30], [30, 10, 20]], "f4")[:, truth], truth


SQUARES = [square(16 * index + 6, row, 4) for index in range(3) for row in (4, 16, 28)]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("stack") / "stack.tif", stripes()[0], ["red", "nir"])


@pytest.fixture(scope="module")
def model(stack):
    labels = write_vectors(stack.with_name("labels.gpkg"), SQUARES, {"cover": np.repeat(AWKWARD, 3).tolist()})
    return rszoo.pixels.train(stack, stack.with_name("model"), labels=labels, method="min-distance")["model"]


@pytest.mark.parametrize(
    ("marking", "shape"), [("nodata", (300, 517)), ("nan", (40, 40)), ("mask", (40, 40))]
)
def test_a_map_covers_its_raster_and_keeps_its_border(run, model, tmp_path, marking, shape):
    values, truth = stripes(*shape)
    valid = np.pad(np.ones(np.subtract(shape, 8), bool), 4)
    values[:, ~valid] = {"nodata": -9999, "nan": np.nan, "mask": 0}[marking]
    options = {"nodata": {"nodata": -9999}, "nan": {}, "mask": {"mask": valid}}[marking]
    source = write_raster(tmp_path / "a.tif", values, ["red", "nir"], tiled=True, **options)
    run("pixels classify", model, source, out=tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.crs, dataset.transform, dataset.nodata) == (CRS, TRANSFORM, 255)
        assert (dataset.read(1) == np.where(valid, truth + 1, 255)).all()
    names = ElementTree.parse(tmp_path / "map.tif.aux.xml").iter("Category")
    assert tuple(name.text for name in names)[1:] == AWKWARD


def test_a_dem_on_another_grid_is_interpolated(run, stack, tmp_path):
    x, y = (value[0] for value in rasterio.warp.transform(CRS, "EPSG:3857", [LEFT - 900], [TOP + 900]))
    heights = np.tile(np.arange(20, dtype="f4"), (20, 1))
    dem = write_raster(
        tmp_path / "dem.tif", heights, crs="EPSG:3857", transform=Affine(300, 0, x, 0, -300, y)
    )
    run("pixels stack", stack, dem=dem, out=tmp_path / "out.tif")
    assert np.diff(read_bands(tmp_path / "out.tif")["dem"]) == pytest.approx(0.1415, abs=0.002)


@pytest.mark.parametrize(
    ("name", "crs", "classes", "tested_on"),
    [
        ("a.gpkg", CRS, list("abc"), "48 pixels in 3 polygons"),
        ("a.shp", "EPSG:3857", [1, 2, 3], "48 pixels in 3 polygons"),
        ("points.geojson", "EPSG:4326", list("abc"), "3 pixels in 3 points"),
        ("a.tif", CRS, None, "blocks"),
    ],
)
def test_labels_of_every_kind_are_split_whole(run, stack, tmp_path, name, crs, classes, tested_on):
    if classes:
        shapes = [shapely.Point(np.add(s.bounds[:2], 15)) for s in SQUARES] if "points" in name else SQUARES
        write_vectors(tmp_path / name, shapes, {"id": range(9), "cover": np.repeat(classes, 3).tolist()}, crs)
    else:
        coarse = 1 + 2 * stripes()[1][::4, ::4].astype(np.uint8)
        write_raster(tmp_path / name, coarse, transform=Affine(120, 0, LEFT, 0, -120, TOP))
    report = run("pixels train", stack, labels=tmp_path / name, out=tmp_path / "out", method="min-distance")
    assert (report["oa"], len(report["per_class"])) == (1, 3)
    assert report["tested_on"].endswith(tested_on)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_labels_that_cannot_be_used_say_why(run, stack, tmp_path):
    two = {"cover": ["a", "b"]}
    mistakes = {
        "--field: code, cover": write_vectors(tmp_path / "both.gpkg", SQUARES[:2], {"code": [1, 2], **two}),
        "outside the raster": write_vectors(tmp_path / "far.gpkg", [square(99, 0, 4)] * 2, two),
        "has no CRS": write_vectors(tmp_path / "bare.shp", SQUARES[:2], two, crs=None),
    }
    for message, labels in mistakes.items():
        with pytest.raises(RszooError, match=message):
            run("pixels train", stack, labels=labels, out=tmp_path / "out")


def test_another_satellites_bands_go_by_name(run, model, tmp_path):
    product = write_product(tmp_path / "l7", satellite=7)
    for number, value in ((3, 20), (4, 10)):  # red and near infrared, which Landsat 8 numbers 4 and 5
        write_raster(product / f"scene_B{number}.TIF", np.full((1, 4), value, np.uint16))
    (product / "scene_MTL.txt").unlink()
    run("pixels stack", product, landsat=7, out=tmp_path / "all.tif")
    run("pixels classify", model, tmp_path / "all.tif", out=tmp_path / "map.tif")
    assert (read_raster(tmp_path / "map.tif") == 2).all()
    run("pixels stack", product, landsat=7, bands=["blue", "red"], out=tmp_path / "some.tif")
    with pytest.raises(RszooError, match="needs the bands red, nir"):
        run("pixels classify", model, tmp_path / "some.tif", out=tmp_path / "map.tif")


def test_an_output_never_replaces_an_input_or_another_run(run, stack, model):
    labels = stack.with_name("labels.gpkg")
    for message, name, arguments, options in (
        ("is a file", "pixels train", [stack], {"labels": labels, "out": labels}),
        ("another run", "pixels train", [stack], {"labels": labels, "out": model}),
        ("also an input", "pixels stack", [stack], {"out": stack}),
        ("also an input", "pixels classify", [model, stack], {"out": stack}),
    ):
        with pytest.raises(RszooError, match=message):
            run(name, *arguments, **options)


def test_an_archive_that_leads_out_is_refused(run, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../a_B1.TIF"))
    with pytest.raises(RszooError, match="points outside"):
        run("pixels stack", tmp_path / "a.tar", out=tmp_path / "out.tif")


@pytest.mark.parametrize("separator", [";", "\t", " "])
def test_a_table_as_spreadsheets_save_it(run, tmp_path, separator):
    rows = [("Red", "NIR", "CLASS"), *((n, n % 2 * 99, "ab"[n % 2]) for n in range(20))]
    spectra = write(tmp_path / "pixels.csv", as_saved(rows, separator))
    report = run("pixels train", spectra, out=tmp_path / "out", method="min-distance")
    assert (report["bands"], report["samples"], report["oa"]) == (["Red", "NIR"], 6, 1)


def test_a_run_folder_is_locked_while_it_is_written(run, stack, model):
    with locked(Path(model)), pytest.raises(RszooError, match="Another process"):
        run("pixels train", stack, labels=stack.with_name("labels.gpkg"), out=model, method="min-distance")
