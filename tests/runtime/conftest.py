import dataclasses

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import rszoo
from rszoo.runtime.agreement import synthetic_images
from rszoo.weights.description import Description, Preprocessing

COLOURS = {"red": (190, 70, 70), "green": (70, 190, 70), "blue": (70, 70, 190)}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@torch.no_grad()
def _enliven(model, size):
    """A fresh model's gates, shortcuts and norms are neutral, and its output hardly depends on its input."""
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(0.05 * torch.randn_like(parameter))
    for layer in model.eval().modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
    model(synthetic_images(4, 3, size, size))
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.track_running_stats:
            layer.running_var += 0.2 * layer.running_var.mean()
    return model.eval()


@pytest.fixture(scope="session")
def lively():
    """A module, or a registered model by name, in which every layer acts."""

    def make(model, size=32, **arguments):
        if not isinstance(model, str):
            return _enliven(model, size)
        model = _enliven(rszoo.create_model(model, num_classes=5, **arguments), size)
        if hasattr(classifier := model.get_classifier(), "fit"):
            with torch.no_grad():
                features = model.forward_features(synthetic_images(10, 3, size, size))
            classifier.fit(features, torch.arange(10) % 5, 0)
        return model

    return make


@pytest.fixture
def small(lively):
    """A classifier of 32 px images."""
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3)),
    )
    model.description = Description(Preprocessing(32, (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)))
    return lively(model)


@pytest.fixture
def trained(small, tmp_path):
    """`small` with a head that tells the classes of a folder apart, and that folder."""
    rng, folder, images = np.random.default_rng(0), tmp_path / "scenes", []
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for index in range(12):
            images.append((colour + rng.normal(0, 20, (32, 32, 3))).clip(0, 255).astype(np.uint8))
            Image.fromarray(images[-1]).save(folder / name / f"{index}.png")
    batch = small.description.preprocessing.normalize(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))
    with torch.no_grad():
        centres = small[:-1](batch).view(3, 12, -1).mean(1)
        small[-1].weight.copy_(2 * centres)
        small[-1].bias.copy_(-centres.square().sum(1))
    small.description = dataclasses.replace(small.description, class_names=tuple(COLOURS))
    return small, folder


@pytest.fixture(scope="session")
def onnxruntime():
    pytest.importorskip("onnx")
    return pytest.importorskip("onnxruntime")


@pytest.fixture(params=["torch", "openvino", "onnxruntime"])
def runtime(request):
    if request.param != "torch":
        from rszoo.runtime.onnx.graph import require

        try:
            require("onnx")
            require(request.param)
        except rszoo.RszooError as error:
            pytest.skip(str(error))
    return request.param
