"""Generated files stand for the published ones: stock timm models without a head, as torchgeo loads them."""

import hashlib

import numpy as np
import pytest
import timm
import torch

import rszoo
from rszoo import RszooError
from rszoo.data.sources.catalogue import CATALOGUE
from rszoo.imagery.bands import SENTINEL2
from rszoo.models import satellite
from tests.scenes import class_folders, geotiff

STOCK = {"resnet18_sentinel2": "resnet18", "resnet50_sentinel2": "resnet50", "resnet50_fmow": "resnet50"}
STOCK["vit_small_sentinel2"] = "vit_small_patch16_224"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    def write(name):
        bands = timm.get_pretrained_cfg(name).input_size[0]
        options = {"zero_init_last": False} if name.startswith("resnet") else {}
        stock = timm.create_model(
            STOCK[name.partition(".")[0]], in_chans=bands, num_classes=0, **options
        ).eval()
        torch.save(stock.state_dict(), draft := tmp_path / "draft.pth")
        stock.file = draft.rename(
            tmp_path / f"weights-{hashlib.sha256(draft.read_bytes()).hexdigest()[:8]}.pth"
        )
        monkeypatch.setattr(satellite.hub, "download", lambda *_: stock.file)
        monkeypatch.setattr(satellite.hub, "require", lambda *_: None)
        return stock

    return write


@pytest.mark.parametrize("name", satellite.WEIGHTS)
def test_the_weights_give_the_stock_models_features(publish, name):
    stock, model = publish(name), rszoo.create_model(name, pretrained=True, num_classes=0).eval()
    images = torch.rand(1, model.description.preprocessing.bands, 224, 224)
    with torch.no_grad():
        torch.testing.assert_close(model(images), stock(images))


def test_a_changed_file_is_refused(publish):
    publish("resnet18_sentinel2").file.write_bytes(b"other")
    with pytest.raises(RszooError, match="not the published file"):
        rszoo.create_model("resnet18_sentinel2", pretrained=True)


@pytest.mark.parametrize(
    ("names", "places"),
    [
        (("B04", "B08", "B02", "dem"), [3, 7, 1]),
        (CATALOGUE["eurosat_ms"].band_names, [*range(8), *range(9, 13), 8]),
    ],
)
def test_training_takes_bands_by_name_and_keeps_the_normalisation(publish, tmp_path, names, places):
    stock, out = publish("resnet18_sentinel2"), tmp_path / "model"
    data = class_folders(
        tmp_path / "data", encode=lambda x: geotiff(x[..., np.arange(len(names)) % 3] * np.uint16(12))
    )
    with pytest.raises(RszooError, match="--band-names"):
        rszoo.train("resnet18_sentinel2", data, out, recipe="probe")
    assert (
        rszoo.train("resnet18_sentinel2", data, out, recipe="probe", image_size=32, band_names=names)["oa"]
        == 1
    )
    model = rszoo.create_model(out)
    torch.testing.assert_close(
        model.conv1.weight, stock.conv1.weight[:, places] * len(SENTINEL2) / len(places)
    )
    assert (
        model.description.preprocessing.normalize(torch.full((1, len(places), 1, 1), 2500)).unique() == 0.25
    )
    assert rszoo.evaluate(out, data, band_names=names)["oa"] == 1
