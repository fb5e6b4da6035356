import json
import shutil

import pytest
import safetensors.torch
import timm
import torch

import rszoo
from rszoo import RszooError
from rszoo.weights.description import describe


def test_a_folder_loads_its_weights_here_and_in_timm(backbone):
    images = torch.randn(2, 3, 32, 32)
    theirs = timm.create_model(f"local-dir:{backbone}", pretrained=True).eval()
    assert torch.equal(rszoo.create_model(str(backbone)).eval()(images), theirs(images))
    assert timm.data.resolve_model_data_config(theirs)["crop_pct"] == 1


def test_a_new_head_or_other_bands_keep_the_rest(backbone):
    saved, changed = rszoo.create_model(backbone), rszoo.create_model(backbone, num_classes=5, in_chans=4)
    assert changed.eval()(torch.zeros(1, 4, 32, 32)).shape == (1, 5)
    assert torch.equal(changed.layer1[0].conv1.weight, saved.layer1[0].conv1.weight)
    assert (describe(changed).class_names, describe(changed).preprocessing.bands) == (None, 4)


@pytest.mark.parametrize("changes", [{}, {"num_classes": 7}, {"features_only": True}])
def test_missing_tensors_are_never_passed_over(backbone, tmp_path, changes):
    folder = shutil.copytree(backbone, tmp_path / "model")
    state = safetensors.torch.load_file(backbone / "model.safetensors")
    del state["bn1.weight"]
    safetensors.torch.save_file(state, folder / "model.safetensors")
    with pytest.raises(RszooError, match=r"missing bn1\.weight"):
        rszoo.create_model(folder, **changes)


def test_damaged_and_newer_folders_say_so(backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(RszooError, match="cannot be loaded"):
        rszoo.create_model(folder)
    config = json.loads((folder / "config.json").read_text())
    config["rszoo"]["format"] = 99
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(RszooError, match="format 99"):
        rszoo.create_model(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rdn_cbma", "Did you mean rdn_cbam"),
        ("resnet50.nope", "no weights 'nope'"),
        ("someone/model", "hf-hub:someone/model"),
    ],
)
def test_an_unknown_name_points_the_way(name, message):
    with pytest.raises(RszooError, match=message):
        rszoo.create_model(name)


def test_only_this_projects_models_are_listed():
    assert rszoo.list_models("rdn*") == ["rdn", "rdn_cbam"]
    assert "resnet50" not in rszoo.list_models()
