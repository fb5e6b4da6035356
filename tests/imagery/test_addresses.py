"""URLs and STAC items, from a server on loopback."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rszoo
from rszoo import RszooError, pixels
from tests import range_server
from tests.geodata import LEFT, TOP, read_bands, read_raster, write_raster
from tests.sentinel import BANDS, EXPECTED, write_band


@pytest.fixture
def served(tmp_path, monkeypatch):
    """In a process of its own, since GDAL can hold the interpreter's lock while it waits."""
    (folder := tmp_path / "served" / "bucket").mkdir(parents=True)
    (log := tmp_path / "sent").touch()
    command = [sys.executable, range_server.__file__, folder.parent, log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        host = f"127.0.0.1:{server.stdout.readline().strip()}"
        s3 = {"S3_ENDPOINT": host, "HTTPS": "NO", "VIRTUAL_HOSTING": "FALSE", "NO_SIGN_REQUEST": "YES"}
        for name, value in {"no_proxy": "127.0.0.1", **{f"AWS_{key}": s3[key] for key in s3}}.items():
            monkeypatch.setenv(name, value)
        yield SimpleNamespace(
            folder=folder, url=f"http://{host}/bucket", sent=lambda: sum(map(int, log.read_text().split()))
        )
        server.kill()


@pytest.mark.parametrize("form", ["{url}/a.tif", "/vsicurl/{url}/a.tif", "s3://bucket/a.tif"])
def test_only_the_windows_needed_are_fetched(cli, served, tmp_path, form):
    values = np.random.default_rng(0).random((1, 2048, 2048), "f4")
    file = write_raster(served.folder / "a.tif", values, tiled=True)
    bounds = (LEFT + 30 * 300, TOP - 30 * 400, LEFT + 30 * 400, TOP - 30 * 300)
    assert not cli(
        "pixels", "stack", form.format(url=served.url), "--bounds", *bounds, "--out", tmp_path / "b.tif"
    ).code
    assert np.array_equal(read_raster(tmp_path / "b.tif"), values[:, 300:400, 300:400])
    assert 0 < served.sent() < file.stat().st_size / 20


def test_a_url_works_wherever_a_raster_does_and_keeps_its_secret(served, scene, namer, tmp_path):
    for file in (scene.stack, scene.labels, scene.class_map):
        shutil.copy(file, served.folder)
    stack, labels = f"{served.url}/stack.tif?sig=SECRET", f"{served.url}/labels.gpkg"
    report = pixels.train(stack, tmp_path / "model", labels=labels, method="max-likelihood")
    pixels.classify(tmp_path / "model", stack, tmp_path / "map.tif")
    assert np.array_equal(read_raster(tmp_path / "map.tif"), read_raster(scene.class_map))
    assessed = pixels.assess(f"{served.url}/map.tif?sig=SECRET", labels)
    assert report["oa"] == assessed["oa"] == 1
    assert (
        rszoo.map_raster(namer, stack, tmp_path / "map.tif", bands=[1, 2, 3], scale=5, any_range=True)[
            "tiles"
        ]
        == 4
    )
    with pytest.raises(RszooError, match=r"gone\.tif") as refusal:
        pixels.stack(f"{served.url}/gone.tif?sig=SECRET", tmp_path / "stack.tif")
    assert "SECRET" not in f"{refusal.value} {assessed} {(tmp_path / 'model/report.html').read_text()}"


def write_item(folder, kind):
    assets, shift = {}, 1000 * (not kind.startswith("applied"))
    for band, (value, metres) in BANDS.items():
        write_band(folder / f"{band}.tif", np.full((600 // metres,) * 2, value + shift, "uint16"), metres)
        scaling = {"scale": 1e-4, "offset": -0.1}
        fields = {"eo:bands": [{"name": band}], "raster:bands": [{"nodata": 0, **scaling}]}
        if kind == "1.1":
            fields = {"bands": [{"name": band}], **{f"raster:{key}": scaling[key] for key in scaling}}
        if kind == "1.1 in the item":
            fields = {"bands": [{"name": band}]}
        assets[band] = {
            "href": f"./{band}.tif",
            **({"eo:bands": [{"name": band}]} if kind == "bare" else fields),
        }
    write_band(folder / "SCL.tif", np.arange(900, dtype="uint8").reshape(30, 30).clip(3, 4), 20)
    facts = {
        "datetime": "2023-06-01T10:00:00Z",
        "constellation": "sentinel-2",
        "s2:processing_baseline": "05.09",
    }
    if kind == "1.1 in the item":  # with an offset that the baseline does not imply
        bands = [{"name": band, "raster:offset": -0.1} for band in BANDS]
        facts |= {"s2:processing_baseline": "03.00", "raster:scale": 1e-4, "bands": bands}
    if kind.startswith("applied"):
        facts["earthsearch:boa_offset_applied"] = kind == "applied"
    item = {"type": "Feature", "stac_version": "1.0.0", "id": "S2A_L2A", "geometry": None, "links": []}
    item |= {"properties": facts, "assets": assets | {"scl": {"href": "./SCL.tif"}}}
    (folder / "item.json").write_text(json.dumps(item))


@pytest.mark.parametrize("kind", ["1.0", "1.1", "1.1 in the item", "bare", "applied", "applied unsaid"])
def test_a_stac_item_gives_reflectance(served, tmp_path, kind):
    write_item(served.folder, kind)
    for item in (served.folder / "item.json", f"{served.url}/item.json"):
        bands = read_bands(pixels.stack(item, tmp_path / "stack.tif")["stack"])
        assert {name: values[-1, -1] for name, values in bands.items()} == pytest.approx(EXPECTED, abs=1e-6)
        assert np.isnan(bands["red"][:2, :8]).all()


def test_an_items_bands_are_those_of_its_only_data_asset(tmp_path):
    write_raster(tmp_path / "a.tif", np.full((2, 4, 4), [[[10]], [[30]]], "uint16"))
    facts = {
        "datetime": "2023-06-01T10:00:00Z",
        "bands": [{"eo:common_name": name} for name in ("nir", "red")],
    }
    item = {"type": "Feature", "stac_version": "1.1.0", "id": "a", "geometry": None, "links": []}
    assets = {"image": {"href": "./a.tif", "roles": ["data"]}, "notes": {"href": "./a.txt"}}
    (tmp_path / "item.json").write_text(json.dumps(item | {"properties": facts, "assets": assets}))
    bands = read_bands(pixels.stack(tmp_path / "item.json", tmp_path / "stack.tif")["stack"])
    assert {name: values[0, 0] for name, values in bands.items()} == {"nir": 10, "red": 30}


def test_a_real_item_names_its_finest_files(real_data, tmp_path):
    item = shutil.copy(real_data / "sentinel2_products/metadata/stac_item_T34VEL.json", tmp_path)
    for band, (value, metres) in BANDS.items():
        write_band(
            tmp_path / f"R{metres}m/{band}.jp2", np.full((600 // metres,) * 2, value + 1000, "uint16"), metres
        )
    write_band(tmp_path / "R20m/SCL.jp2", np.full((30, 30), 4, "uint8"), 20)
    result = pixels.stack(item, tmp_path / "stack.tif")
    assert {name: each[0, 0] for name, each in read_bands(result["stack"]).items()} == pytest.approx(
        EXPECTED, abs=1e-6
    )
    assert (result["width"], result["bands"][0]["unit"]) == (60, "surface reflectance")


def test_other_json_is_no_item(tmp_path):
    (tmp_path / "a.json").write_text('{"type": "FeatureCollection", "features": []}')
    with pytest.raises(RszooError, match="STAC item"):
        pixels.stack(tmp_path / "a.json", tmp_path / "stack.tif")
