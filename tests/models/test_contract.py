"""What every registered network must do. The default run takes most of it for four of them."""

from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F

import rszoo
from rszoo.weights.description import Description, describe
from rszoo.weights.folder import save_model

NETWORKS = [name for name in rszoo.list_models() if name != "poep_ensemble"]
CLASSES = 5


def over(*quick):
    marks = {name: () if name in quick else pytest.mark.slow for name in NETWORKS}
    return pytest.mark.parametrize("name", [pytest.param(name, marks=mark) for name, mark in marks.items()])


OWN = ("rszoo_fast", "rszoo_best")
main_networks = over("rdn_cbam", "lie_glnet", *OWN)
# One of each class; the rest differ from one of these in depth or in the gate.
each_class = over(
    "rdn_cbam",
    "lie_glnet",
    "poep_alexnet",
    "poep_resnet50",
    "resnet50_eam",
    "acnet",
    "alexnet",
    "googlenet",
    *OWN,
)


@pytest.fixture
def create(name, disturb):
    return lambda **arguments: disturb(rszoo.create_model(name, num_classes=CLASSES, **arguments))


def images(height=64, width=64, bands=3):
    return torch.randn(2, bands, height, width)


def learn(logits):
    F.cross_entropy(logits.float(), torch.tensor([0, 1])).backward()


def test_the_promised_names_are_registered():
    gated = {
        f"{backbone}_{gate}" for backbone in ("resnet50", "resnet101", "vgg16") for gate in ("se", "cbam")
    }
    others = (
        "rdn rdn_cbam lie_glnet densenet121_cbam resnet50_eam acnet alexnet googlenet rszoo_fast rszoo_best"
    )
    poep = {f"poep_{name}" for name in ("alexnet", "vgg16", "resnet50", "ensemble")}
    assert set(rszoo.list_models()) >= gated | poep | set(others.split())
    assert timm.get_pretrained_cfg("resnet50").hf_hub_id == "timm/resnet50.a1_in1k"


@each_class
def test_forward_backward_and_head(create):
    model, x = create(), images(72, 104)
    learn(model(x))
    gradients = {key: parameter.grad for key, parameter in model.named_parameters()}
    assert not [key for key, grad in gradients.items() if grad is None or not grad.isfinite().all()]

    with torch.no_grad():
        logits = model.eval()(x)
        assert logits.shape == (2, CLASSES)
        torch.testing.assert_close(model(x[:1]), logits[:1], atol=1e-3, rtol=1e-3)
        maps = model.forward_features(x)
        assert maps.shape[1] == model.num_features
        features = model.forward_head(maps, pre_logits=True)
        assert features.shape == (2, model.head_hidden_size)
        torch.testing.assert_close(model.get_classifier()(features), logits)
        model.reset_classifier(0)
        torch.testing.assert_close(model(x), features)


@main_networks
@pytest.mark.parametrize(("bands", "size"), [(4, 224), (13, 64)])
def test_sizes_and_bands(create, bands, size):
    model = create(in_chans=bands).eval()
    with torch.no_grad():
        logits = model(images(size, size, bands)[:1])
    assert logits.shape == (1, CLASSES) and logits.isfinite().all()
    assert describe(model).preprocessing.bands == bands


@over("rdn_cbam", "lie_glnet", "poep_alexnet", "googlenet", *OWN)
def test_features_only(create):
    model = create(features_only=True).eval()
    with torch.no_grad():
        maps = model(images(64, 128))
    assert [x.shape[1] for x in maps] == model.feature_info.channels()
    for x, stride in zip(maps, model.feature_info.reduction(), strict=True):
        assert 0 <= 128 // stride - x.shape[3] <= 1  # AlexNet pads less than its kernels reach
    assert set(model.feature_info.module_name()) <= dict(model.model.named_modules()).keys()


@over("lie_glnet", "poep_alexnet", "rszoo_fast")
def test_autocast(create):
    model, x = create().eval(), images()
    with torch.no_grad():
        exact = model(x)
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(x)
        with torch.no_grad():
            inferred = model(x)
    for result in (logits, inferred):
        assert (result - exact).norm() < 0.15 * exact.norm()
    learn(logits)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@main_networks
def test_save_and_load(create, tmp_path):
    model, x = create(in_chans=4).eval(), images(bands=4)
    save_model(tmp_path, model, {}, Description(describe(model).preprocessing, tuple("abcde")), {})
    with torch.no_grad():
        expected = model(x)
        assert torch.equal(rszoo.create_model(tmp_path).eval()(x), expected)
        assert torch.equal(timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()(x), expected)
    (tmp_path / "model.safetensors").unlink()  # half a gigabyte for VGG16, and pytest keeps old folders


@main_networks
def test_torch_hub(name):
    model = torch.hub.load(str(Path(__file__).parents[2]), name, source="local", num_classes=CLASSES)
    assert (model.pretrained_cfg["architecture"], model.num_classes) == (name, CLASSES)


@over("rszoo_fast")
def test_compiles_as_one_graph(name, create):
    torch.compiler.reset()
    model, x = create().eval(), images()
    # Tracing the backward pass as well is costly. These three cover the project's own ops.
    backend = "aot_eager" if name in ("lie_glnet", "poep_alexnet", "vgg16_cbam") else "eager"
    logits = torch.compile(model, fullgraph=True, backend=backend)(x)
    learn(logits)
    with torch.no_grad():
        torch.testing.assert_close(logits, model(x), atol=1e-3, rtol=1e-3)
