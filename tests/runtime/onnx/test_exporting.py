import dataclasses
import json

import numpy as np
import pytest
import torch
from torch import nn

import rszoo
from rszoo import RszooError, export
from rszoo.data.conversion import Converter
from rszoo.imagery.image import Imagery
from rszoo.runtime.agreement import relative_error, synthetic_images
from rszoo.weights.description import Description, Preprocessing, describe
from rszoo.weights.folder import save_model


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "model.onnx"


def as_the_library_reads(model, stored):
    preprocessing = describe(model).preprocessing
    images = np.stack([Converter(preprocessing)(Imagery(image.transpose(1, 2, 0)), "") for image in stored])
    with torch.no_grad():
        return model(preprocessing.normalize(torch.from_numpy(images).permute(0, 3, 1, 2)))


def test_the_file_alone_classifies_stored_images_of_any_size(small, out, onnxruntime):
    names = ("forêt", 'a "b"', "c,d")
    small.description = dataclasses.replace(small.description, class_names=names, trained_on="fingerprints")
    result = export(small.train(), out)
    assert small.training and list(out.parent.iterdir()) == [out] and result.int8 is None
    assert b"fingerprints" not in out.read_bytes() and b".py" not in out.read_bytes()
    pytest.importorskip("onnx").checker.check_model(out, full_check=True)
    session = onnxruntime.InferenceSession(out)
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["class_names"])) == names
    for count, height, width in [(1, 32, 32), (7, 100, 75), (2, 20, 20)]:
        stored = (synthetic_images(count, 3, height, width) * 50 + 120).clamp(0, 255).byte().numpy()
        logits, probabilities = map(torch.from_numpy, session.run(None, {"images": stored}))
        # The library rounds a resized image to whole values, and the file does not.
        assert relative_error(logits, as_the_library_reads(small.eval(), stored)) < 0.02
        torch.testing.assert_close(probabilities, logits.softmax(1))


def test_16_bit_bands_and_features(out, onnxruntime):
    model = nn.Conv2d(5, 2, 3)
    model.description = Description(Preprocessing(8, (0.2,) * 5, (0.1,) * 5, "uint16", 1e4, (0, 1e4)))
    assert export(model, out).outputs == ("features",)
    stored = np.random.default_rng(0).integers(0, 10_000, (2, 5, 19, 11), np.uint16)
    (features,) = onnxruntime.InferenceSession(out).run(["features"], {"images": stored})
    assert relative_error(torch.from_numpy(features), as_the_library_reads(model, stored)) < 1e-4


QUICK = ("poep_alexnet",)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in rszoo.list_models()]
)
def test_every_registered_model_exports(name, lively, out, onnxruntime):
    model = lively(name, 64)
    export(model, out, image_size=64)
    stored = (synthetic_images(4, 3, 64, 64).flip(3) * 50 + 120).clamp(0, 255).byte()
    (logits,) = onnxruntime.InferenceSession(out).run(["logits"], {"images": stored.numpy()})
    out.unlink()
    with torch.no_grad():
        assert (
            relative_error(torch.from_numpy(logits), model(describe(model).preprocessing.normalize(stored)))
            < 1e-3
        )


class FixedBatch(nn.Module):
    def forward(self, x):
        return torch.stack([image.mean((1, 2)) for image in x])


class Different(nn.Module):
    def forward(self, x):
        return x.mean((2, 3)) * (2 if torch.jit.is_tracing() else 1)


@pytest.mark.parametrize(("model", "message"), [(FixedBatch(), "does not run"), (Different(), "differs")])
def test_a_wrong_graph_leaves_the_old_file(model, message, tmp_path, onnxruntime):
    (out := tmp_path / "old.onnx").write_text("old")
    with pytest.raises(RszooError, match=message):
        export(model, out, image_size=8, overwrite=True)
    assert out.read_text() == "old" and list(tmp_path.iterdir()) == [out]


def test_the_command_exports_a_model_folder(lively, out, tmp_path, cli, onnxruntime):
    model = lively("test_resnet")
    description = Description(Preprocessing(32, (0.5,) * 3, (0.2,) * 3), tuple("abcde"))
    save_model(tmp_path / "run", model, {}, description, {})
    result = json.loads(cli("export", tmp_path / "run", "--out", out, "--json").out)
    assert result["path"] == str(out) and result["image_size"] == 32 and result["error"] < 1e-3
    assert "Wrote" in cli("export", "test_resnet", "--untrained", "--image-size", 32, "--out", out).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["test_resnet", "--out", "model.safetensors"], "end in .onnx"),
        (["test_resnet", "--out", "a.onnx", "--image-size", "0"], "from 1 to"),
        (["test_vit", "--untrained", "--out", "a.onnx", "--image-size", "7"], "cannot run on images"),
        (["lie_glnet", "--out", "a.onnx"], "weights"),
        (["resnet5O", "--out", "a.onnx"], "Did you mean"),
    ],
)
def test_mistakes_get_one_message(arguments, message, cli, tmp_path, monkeypatch, onnxruntime):
    monkeypatch.chdir(tmp_path)
    result = cli("export", *arguments)
    assert result.code == 1 and message in result.err and not list(tmp_path.iterdir())
