"""The weights that ship in the package."""

from pathlib import Path

import pytest
import timm
import torch

import rszoo
from rszoo.models.factory import saved_folder, scene_models
from rszoo.training.plan import default_recipe
from rszoo.weights.bundled import FOLDER
from rszoo.weights.folder import CONFIG, read_section


def shipped(only=None):
    """With `only`, the others are slow."""

    def marks(name):
        needs_hub = "backbone" in read_section(saved_folder(name) / CONFIG)
        return [pytest.mark.hub] * needs_hub + [pytest.mark.slow] * (only not in (None, name))

    return pytest.mark.parametrize("name", [pytest.param(name, marks=marks(name)) for name in scene_models()])


def test_every_folder_is_registered_and_all_fit_in_40_mb():
    assert sorted(path.name for path in FOLDER.iterdir()) == sorted(scene_models())
    assert sum(path.stat().st_size for path in FOLDER.glob("*/*")) < 40e6


@shipped()
def test_it_loads_and_describes_itself(name):
    model, entry = rszoo.create_model(name, pretrained=True).eval(), timm.get_pretrained_cfg(name)
    description, facts = model.description, read_section(saved_folder(name) / CONFIG)["facts"]
    assert description.trained_on and description.recipe and description.scene_metres
    assert (len(description.class_names), description.preprocessing.size) == (
        entry.num_classes,
        entry.input_size[1],
    )
    assert (description.preprocessing.mean, description.preprocessing.std) == (entry.mean, entry.std)
    assert {"oa", "split", "seed", "licence", "data_credit"} <= facts.keys()
    assert f"{facts['oa']:.2%}" in (saved_folder(name) / "README.md").read_text()
    assert getattr(model.get_classifier(), "temperature", facts["temperature"]) == facts["temperature"]
    assert description.familiarity
    with torch.no_grad():
        assert model(torch.zeros(1, *entry.input_size)).isfinite().all()


@shipped(only="rszoo_fast.ucm")
def test_it_reproduces_its_score(name, real_data):
    facts = read_section(saved_folder(name) / CONFIG)["facts"]
    report = rszoo.evaluate(name, real_data / name.partition(".")[2], precision="float32")
    assert report["samples"] == facts["test_images"]
    assert abs(report["oa"] - facts["oa"]) * report["samples"] < 1.5  # another CPU may round one close call


def test_every_way_of_loading_agrees():
    name, images = "rszoo_fast.ucm", torch.randn(2, 3, 64, 64)
    models = [
        timm.create_model(name, pretrained=True),
        torch.hub.load(str(Path(__file__).parents[2]), name, source="local", pretrained=True),
        rszoo.create_model(saved_folder(name)),
    ]
    expected = rszoo.create_model(name, pretrained=True)
    for model in models:
        assert torch.equal(model(images), expected(images)) and model.description == expected.description


def test_a_new_head_forgets_the_classes_but_not_the_training_images():
    description = rszoo.create_model("rszoo_fast.ucm", pretrained=True, num_classes=4, in_chans=5).description
    assert description.class_names is None and description.preprocessing.bands == 5 and description.trained_on


def test_a_name_without_a_tag_never_means_scene_weights():
    for name in scene_models():
        assert timm.get_pretrained_cfg(name.partition(".")[0]).tag != name.partition(".")[2]
    assert rszoo.list_models("lie*", pretrained=True) == ["lie_glnet.eurosat"]
    assert default_recipe("lie_glnet", {}) == "scratch"
