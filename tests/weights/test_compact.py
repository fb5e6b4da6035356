import json

import pytest
import timm
import torch

import rszoo
from rszoo import RszooError
from rszoo.weights.compact import compress, expand
from rszoo.weights.description import Description, describe
from rszoo.weights.folder import save_model


def save(folder, model, *options):
    save_model(folder, model, {}, Description(describe(model).preprocessing, ("a", "b")), {}, *options)
    return json.loads((folder / "config.json").read_text())


def test_each_channel_keeps_its_own_precision():
    weight = torch.randn(64, 32, 3, 3) * torch.logspace(-6, 6, 64).view(-1, 1, 1, 1)
    weight[5] = 0
    state = {
        "w": weight,
        "bias": torch.randn(9),
        "huge": torch.full((2, 2), 1e6),
        "steps": torch.ones(2, 2).long(),
    }
    stored = compress(state, "int8")
    restored = expand(stored)
    assert stored["w"].dtype == torch.int8 and restored.keys() == state.keys()
    assert ((restored["w"] - weight).abs() <= weight.abs().amax((1, 2, 3), keepdim=True) / 253).all()
    assert all(torch.equal(restored[key], state[key]) for key in ("bias", "huge", "steps"))


@pytest.mark.parametrize(("storage", "version", "share"), [("float16", 1, 0.6), ("int8", 2, 0.45)])
def test_a_compact_folder_is_smaller_and_loads_here_and_in_timm(tmp_path, storage, version, share):
    torch.manual_seed(0)
    model, images = rszoo.create_model("rszoo_fast", num_classes=2).eval(), torch.randn(2, 3, 64, 64)
    assert save(tmp_path, model, storage)["rszoo"]["format"] == version
    whole = sum(tensor.nbytes for tensor in model.state_dict().values())
    assert (tmp_path / "model.safetensors").stat().st_size < share * whole
    for loaded in (rszoo.create_model(tmp_path), timm.create_model(f"local-dir:{tmp_path}", pretrained=True)):
        torch.testing.assert_close(loaded.eval()(images), model(images), atol=0.01, rtol=0)


@pytest.mark.hub
def test_a_frozen_backbone_is_named_and_checked(tmp_path):
    backbone = rszoo.create_model("rszoo_fast", pretrained=True).eval()
    model, images = (
        rszoo.create_model("rszoo_fast", pretrained=True, num_classes=2).eval(),
        torch.randn(2, 3, 64, 64),
    )
    config = save(tmp_path, model, "float32", backbone)
    assert config["rszoo"]["backbone"]["hub"] == ["timm/mobilenetv3_large_100.ra_in1k"]
    assert (tmp_path / "model.safetensors").stat().st_size < 60_000
    assert torch.equal(rszoo.create_model(tmp_path).eval()(images), model(images))

    config["rszoo"]["backbone"]["digest"] = "other"
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(RszooError, match="not those that the head was fitted to"):
        rszoo.create_model(tmp_path)
    model.conv_stem.weight.data += 1
    with pytest.raises(RszooError, match="was not frozen"):
        save(tmp_path, model, "float32", backbone)
