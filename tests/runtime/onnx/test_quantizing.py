import copy
import dataclasses

import pytest
import torch
from torch import nn

from rszoo import RszooError, export, optimize
from rszoo.data.fingerprints import pack
from rszoo.data.sources import open_scenes
from rszoo.data.survey import survey_scenes
from rszoo.runtime.onnx.int8_images import Int8Images
from rszoo.runtime.onnx.quantizing import round_weights

SCORES = torch.zeros(1, 3)


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"], indirect=True)
def test_optimize_reports_accuracy_with_labels_matched_by_name(trained, runtime, capsys):
    model, folder = trained
    fast = optimize(model, precision="int8", runtime=runtime, data=folder)
    assert (fast.precision, fast.runtime) == ("int8", runtime)
    assert dataclasses.astuple(fast.report) == (18, 18, 1.0, 1.0, 1.0)
    assert "OA is 100.00%" in capsys.readouterr().err
    with pytest.raises(RszooError, match="made for images of 32 × 32"):
        fast(torch.zeros(1, 3, 40, 40))


def test_export_stores_integer_weights(trained, tmp_path, onnxruntime):
    model, folder = trained
    assert export(model, tmp_path / "a.onnx", int8=folder).int8.oa_int8 == 1
    onnx = pytest.importorskip("onnx")
    weights = [t for t in onnx.load(tmp_path / "a.onnx").graph.initializer if list(t.dims[2:]) == [3, 3]]
    assert [tensor.data_type for tensor in weights] == [onnx.TensorProto.INT8] * 2


def test_rounding_keeps_the_mean_output():
    conv, x = nn.Conv2d(16, 8, 3, padding=1, bias=False), torch.rand(4, 16, 6, 6) + 3
    with torch.no_grad():
        round_weights(rounded := copy.deepcopy(conv), x, x.split(3))
        assert len(rounded.weight[0].unique()) <= 129 < len(conv.weight[0].unique())
        torch.testing.assert_close(rounded(x).mean((0, 2, 3)), conv(x).mean((0, 2, 3)))


@pytest.mark.parametrize("seen", [0, 30, 36])
def test_accuracy_uses_no_image_of_calibration_or_training(trained, seen):
    model, folder = trained
    fingerprints = survey_scenes(open_scenes(folder)).fingerprints[:seen]
    images = Int8Images(folder, dataclasses.replace(model.description, trained_on=pack(fingerprints)), SCORES)
    assert not set(images.sample) & set(images.test)
    with torch.no_grad():
        report = images.assess(model, model)
    if seen == 36:
        assert report.oa_int8 is None and report.agreement == 1
    else:
        assert images.test.min() >= seen and report.test_images == min(18, 36 - seen)


def test_int8_that_changes_the_labels_is_refused(trained):
    model, folder = trained
    with pytest.raises(RszooError, match="under 90%"), torch.no_grad():
        Int8Images(folder, model.description, SCORES).assess(model, lambda x: -model(x))


def test_too_few_images_are_refused(trained):
    model, folder = trained
    for image in folder.glob("*/[1-9]*.png"):
        image.unlink()
    with pytest.raises(RszooError, match="needs 16 different images"):
        Int8Images(folder, model.description, SCORES)


def test_layers_with_equal_weights_are_each_quantised(trained, tmp_path, onnxruntime, caplog):
    model, folder = trained
    passing = nn.Conv2d(16, 16, 1, bias=False)
    nn.init.dirac_(passing.weight)
    model.insert(6, nn.Sequential(passing, nn.ReLU(), copy.deepcopy(passing), nn.ReLU()))
    export(model, tmp_path / "a.onnx", int8=folder)
    onnx = pytest.importorskip("onnx")
    weights = [t for t in onnx.load(tmp_path / "a.onnx").graph.initializer if list(t.dims) == [16, 16, 1, 1]]
    assert [tensor.data_type for tensor in weights] == [onnx.TensorProto.INT8] * 2 and not caplog.records
