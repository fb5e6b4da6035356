import json

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from PIL import Image
from rasterio.enums import ColorInterp

import rszoo
from rszoo import RszooError
from rszoo.inference.maps import mapping
from rszoo.labels.raster_names import read_class_names
from rszoo.weights.description import Preprocessing
from tests.geodata import LEFT, TOP, TRANSFORM, read_raster, write_raster
from tests.processes import torchrun
from tests.scenes import CLASSES, tint_model, tinted

SEEDS = np.random.default_rng(0).permutation(15).reshape(3, 5)
MOSAIC = np.block([[tinted(seed).transpose(2, 0, 1) for seed in row] for row in SEEDS])


def enlarged(cells, side=32):
    return np.kron(cells, np.ones((side, side), int))


def bordered(values, width, fill=0):
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + [(width, width)] * 2, constant_values=fill)


@pytest.fixture
def maps(namer, tmp_path):
    """The class map and the confidence map of a raster."""

    def run(raster, model=namer, **options):
        result = rszoo.map_raster(model, raster, tmp_path / "map.tif", **options)
        return np.concatenate([read_raster(result[key]) for key in ("map", "confidence")])

    return run


def test_a_mosaic_gets_the_answers_of_its_tiles(cli, namer, tmp_path):
    raster, out = write_raster(tmp_path / "in.tif", bordered(MOSAIC, 32), nodata=0), tmp_path / "map.tif"
    result = json.loads(
        cli("map", namer, raster, "--out", out, "--polygons", tmp_path / "p.gpkg", "--json").out
    )
    answers = rszoo.Classifier(namer).predict([tinted(seed) for seed in SEEDS.flat])
    codes = np.reshape([CLASSES.index(answer.label) + 1 for answer in answers], SEEDS.shape)
    percent = np.reshape([round(100 * answer.probability) for answer in answers], SEEDS.shape)
    for path, cells in ((out, codes), (result["confidence"], percent)):
        with rasterio.open(path) as written:
            assert np.array_equal(written.read(1), bordered(enlarged(cells), 32, 255))
            assert (written.crs, written.transform, written.nodata) == ("EPSG:32633", TRANSFORM, 255)
            assert written.profile["tiled"] and written.compression
    with rasterio.open(out) as written:
        assert list(read_class_names(written).values())[1:] == list(CLASSES)
        assert len({written.colormap(1)[code] for code in (1, 2, 3)}) == 3
    assert (result["tiles"], result["tile_metres"]) == (15, [960, 960])
    assert [row["hectares"] for row in result["classes"]] == pytest.approx([5 * 92.16] * 3)
    with Image.open(result["preview"]) as preview:
        assert preview.format == "PNG"

    meta, _, wkb, (_, names) = pyogrio.raw.read(result["polygons"])
    areas = shapely.area(shapely.from_wkb(wkb))
    assert meta["crs"] == "EPSG:32633"
    assert [areas[names == name].sum() for name in CLASSES] == [5 * 960**2] * 3
    assert "460.8" in cli("map", namer, raster, "--out", out, "--polygons", tmp_path / "p.gpkg").out


@pytest.mark.parametrize("overlap", [0, 0.4])
def test_every_mark_of_nodata_gives_one_map(maps, tmp_path, overlap):
    values = bordered(MOSAIC, 21)
    rows, columns = np.indices(values.shape[1:])
    valid = values.any(0) & (rows + columns > 90)
    solid = (255 * valid).astype(np.uint8)
    rasters = [
        write_raster(tmp_path / "zero.tif", values * valid, nodata=0),
        write_raster(tmp_path / "white.tif", np.where(valid, values, 255), nodata=255),
        write_raster(tmp_path / "nan.tif", np.where(valid, values, np.float32("nan"))),
        write_raster(tmp_path / "low.tif", np.where(valid, values, np.float32(-9999)), nodata=-9999),
        write_raster(tmp_path / "mask.tif", np.where(valid, values, 77), mask=solid),
        write_raster(tmp_path / "rgba.tif", np.vstack([values, solid[None]]), tiled=True),
        write_raster(tmp_path / "both.tif", np.vstack([values, solid[None]]), nodata=254),
    ]
    rasterio.shutil.copy(rasters[0], tmp_path / "zero.vrt", driver="VRT")
    first, *others = (maps(raster, overlap=overlap) for raster in [*rasters, tmp_path / "zero.vrt"])
    assert np.array_equal(first == 255, [~valid] * 2) and set(first[0][valid]) == {1, 2, 3}
    for other in others:
        assert np.array_equal(other, first)


@pytest.mark.parametrize("nodata", [0, 255])
def test_a_roof_of_the_nodata_colour_is_still_seen(maps, namer, tmp_path, nodata):
    pixels = tinted(2)
    pixels[9:20, 9:20] = nodata
    codes, percent = maps(write_raster(tmp_path / "in.tif", pixels.transpose(2, 0, 1), nodata=nodata))
    assert percent[0, 0] == round(100 * rszoo.Classifier(namer).predict(pixels)[0].probability)
    assert (codes == 255).sum() == 11 * 11


def test_an_alpha_band_after_four_others_is_a_mask(maps, tmp_path):
    solid = bordered(np.full((1, *MOSAIC.shape[1:]), 255, np.uint8), 32)
    raster = write_raster(tmp_path / "in.tif", np.vstack([bordered(MOSAIC[[0, 1, 2, 0]], 32, 9), solid]))
    with rasterio.open(raster, "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:3], ColorInterp.undefined, ColorInterp.alpha]
    assert np.array_equal(maps(raster, bands=[1, 2, 3])[0], bordered(enlarged(SEEDS % 3 + 1), 32, 255))


def test_coordinates_outside_their_crs_give_no_ground_size(namer, tmp_path):
    raster = write_raster(tmp_path / "in.tif", MOSAIC, crs="EPSG:4326")
    result = rszoo.map_raster(namer, raster, tmp_path / "map.tif")
    assert (result["tiles"], result["tile_metres"], result["classes"][0]["hectares"]) == (15, None, None)


@pytest.mark.parametrize("shape", [(300, 517), (40, 40), (1, 9)])
def test_any_size_is_covered_from_the_top_left(maps, tmp_path, shape):
    values = tinted(2, shape).transpose(2, 0, 1).copy()
    values[:, :256, :256] = tinted(0, shape).transpose(2, 0, 1)[:, :256, :256]
    codes, _ = maps(write_raster(tmp_path / "in.tif", values), tile=256)
    assert codes.shape == shape and (codes[:256, :256] == 1).all() and (codes[:, 256:] == 3).all()
    assert np.isin(codes, (1, 3)).all()


def test_the_map_does_not_depend_on_blocks(maps, tmp_path, monkeypatch):
    values = bordered(np.tile(MOSAIC, (1, 1, 2)), 9)
    expected = maps(write_raster(tmp_path / "a.tif", values, nodata=0, compress="lzw"), overlap=0.7)
    monkeypatch.setattr(mapping, "BLOCK", 37)
    tiled = write_raster(tmp_path / "b.tif", values, nodata=0, tiled=True, blockxsize=48, blockysize=16)
    assert np.array_equal(maps(tiled, overlap=0.7), expected)


def test_tiles_follow_the_ground_size(maps, tmp_path):
    finer = MOSAIC.repeat(2, 1).repeat(2, 2)
    codes, _ = maps(write_raster(tmp_path / "in.tif", finer, transform=Affine(15, 0, LEFT, 0, -15, TOP)))
    assert np.array_equal(codes, enlarged(SEEDS % 3 + 1, 64))


def test_bands(maps, tmp_path):
    deep = write_raster(
        tmp_path / "deep.tif", np.vstack([MOSAIC[::-1], MOSAIC, MOSAIC[:2]]).astype(np.uint16) * 40
    )
    with pytest.raises(RszooError, match=r"8 bands.*--bands"):
        maps(deep)
    with pytest.raises(RszooError, match="--scale"):
        maps(deep, bands=[3, 2, 1])
    assert not list(tmp_path.glob("map*"))
    assert np.array_equal(maps(deep, bands=[3, 2, 1], scale=0.025)[0], enlarged(SEEDS % 3 + 1))

    # GDAL tags the fourth band as alpha.
    four = tint_model(tmp_path / "four", preprocessing=Preprocessing(32, (0.5,) * 4, (0.25,) * 4))
    infrared = write_raster(tmp_path / "four.tif", MOSAIC[[0, 1, 2, 0]])
    assert np.array_equal(maps(infrared, four)[0], enlarged(SEEDS % 3 + 1))
    with pytest.raises(RszooError, match="4 bands"):
        maps(infrared)

    named = Preprocessing(32, (0.5,) * 3, (0.25,) * 3, band_names=("r", "g", "b"))
    backwards = write_raster(tmp_path / "bgr.tif", MOSAIC[::-1], ("b", "g", "r"))
    assert np.array_equal(
        maps(backwards, tint_model(tmp_path / "named", preprocessing=named))[0], enlarged(SEEDS % 3 + 1)
    )


def test_a_palette_raster_is_the_picture_that_it_shows(maps, tmp_path):
    picture = Image.fromarray(MOSAIC.transpose(1, 2, 0)).quantize(200)
    raster = write_raster(tmp_path / "in.tif", np.asarray(picture))
    with rasterio.open(raster, "r+") as dataset:
        dataset.write_colormap(
            1, dict(enumerate(map(tuple, np.reshape(picture.getpalette(), (-1, 3)).tolist())))
        )
    plain = write_raster(tmp_path / "rgb.tif", np.asarray(picture.convert("RGB")).transpose(2, 0, 1))
    assert np.array_equal(maps(raster), maps(plain))


def test_refusals_leave_everything_as_it_was(namer, tmp_path):
    raster = write_raster(tmp_path / "in.tif", MOSAIC)
    rasterio.shutil.copy(raster, tmp_path / "in.vrt", driver="VRT")
    empty = write_raster(tmp_path / "empty.tif", MOSAIC * 0, nodata=0)
    (cut := tmp_path / "cut.tif").write_bytes(raster.read_bytes()[:30_000])
    rasterio.shutil.copy(write_raster(tmp_path / "cut2.tif", MOSAIC), tmp_path / "cut.vrt", driver="VRT")
    (tmp_path / "cut2.tif").write_bytes(cut.read_bytes())
    (tmp_path / "outer.vrt").write_text((tmp_path / "in.vrt").read_text().replace("in.tif", "in.vrt"))
    (mine := tmp_path / "mine.gpkg").write_text("my layers")
    before, out = {path: path.read_bytes() for path in tmp_path.iterdir()}, tmp_path / "map.tif"
    for source, target, polygons, message in (
        (raster, raster, None, "also an input"),
        (tmp_path / "in.vrt", raster, None, "also an input"),
        (raster, tmp_path / "map.png", None, "must end in .tif"),
        (raster, out, mine, "--overwrite"),
        (empty, out, None, "holds no data"),
        (cut, out, None, "cut short"),
        (tmp_path / "cut.vrt", out, None, "cut short"),
        (tmp_path / "outer.vrt", raster, None, "also an input"),
    ):
        with pytest.raises(RszooError, match=message):
            rszoo.map_raster(namer, source, target, polygons=polygons)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_two_processes_make_the_same_map(maps, namer, tmp_path):
    raster = write_raster(tmp_path / "in.tif", bordered(np.tile(MOSAIC, (1, 2, 1)), 16), nodata=0)
    result = torchrun("map", namer, raster, "--out", tmp_path / "shared.tif", "--overlap", 0.5)
    assert np.array_equal(read_raster(result["map"])[0], maps(raster, overlap=0.5)[0])


def test_a_mosaic_of_uc_merced(real_data, maps, tmp_path):
    files = [file for file in sorted(real_data.glob("ucm/*/*5.jpg")) if Image.open(file).size == (256, 256)][
        :192
    ]
    tiles = np.reshape([np.asarray(Image.open(file)) for file in files], (12, 16, 256, 256, 3))
    values = bordered(tiles.transpose(4, 0, 2, 1, 3).reshape(3, 12 * 256, -1), 256)
    raster = write_raster(tmp_path / "in.tif", values, nodata=0, transform=Affine(0.3, 0, LEFT, 0, -0.3, TOP))
    classifier = rszoo.Classifier("rszoo_fast.ucm")
    codes = [classifier.class_names.index(answer.label) + 1 for answer in classifier.predict(files)]
    expected = np.where(values.any(0), bordered(enlarged(np.reshape(codes, (12, 16)), 256), 256), 255)
    assert np.array_equal(maps(raster, "rszoo_fast.ucm")[0], expected)
