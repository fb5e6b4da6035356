import numpy as np
import pytest
import timm
import torch
from sklearn.linear_model import LogisticRegression

import rszoo
from rszoo.training.descent.freezing import early_layers
from rszoo.training.frozen.linear import fit_linear
from rszoo.training.plan import default_recipe
from rszoo.training.recipes import RECIPES


@pytest.mark.parametrize(("width", "classes"), [(8, 2), (8, 4), (400, 2), (400, 4)])
def test_the_head_is_logistic_regression_on_standardised_features(width, classes):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % classes
    features = (rng.normal(size=(90, width)) + rng.normal(size=(classes, width))[labels] * 0.3) * 7 + 5
    train, test = features[:60], features[60:]
    weight, bias = fit_linear(torch.tensor(train).float(), labels[:60], 1e-5)
    mean, std = train.mean(0), train.std(0)
    expected = LogisticRegression().fit((train - mean) / std, labels[:60]).predict_proba((test - mean) / std)
    assert np.abs((torch.tensor(test).float() @ weight.T + bias).softmax(1).numpy() - expected).max() < 0.03


def test_features_far_smaller_than_the_rest_still_count():
    """As half of DenseNet's are."""
    labels, features = np.arange(200) % 2, torch.randn(200, 8, generator=torch.Generator().manual_seed(0))
    features[:, 0] = 1e-4 * (features[:, 0] + 8 * torch.from_numpy(labels))
    weight, bias = fit_linear(features[:100].clone(), labels[:100], RECIPES["probe"].deviation_floor)
    assert (features[100:] @ weight.T + bias).argmax(1).tolist() == labels[100:].tolist()


def test_a_feature_that_barely_fired_once_does_not_overrule_the_rest():
    labels, features = np.arange(20) % 2, torch.zeros(20, 2)
    features[:, 0], features[0, 1] = torch.from_numpy(labels), 1e-4
    weight, bias = fit_linear(features, labels, RECIPES["probe"].deviation_floor)
    assert (torch.tensor([1.0, 0.5]) @ weight.T + bias).argmax() == 1


def frozen_names(model):
    layers = early_layers(model, torch.zeros(1, 3, 64, 64), 8)
    return [name for name, module in model.named_modules() if module in layers]


def test_layers_freeze_up_to_the_stride():
    names = frozen_names(timm.create_model("mobilenetv3_large_100"))
    assert (names[0], names[-1]) == ("conv_stem", "blocks.3.0.bn1")
    assert frozen_names(timm.create_model("test_vit", img_size=64)) == []


def test_a_layer_that_runs_twice_counts_once():
    assert "early.1.blocks.2.mlp.fc2" in frozen_names(rszoo.create_model("rszoo_best"))


def test_freezing_stops_before_the_first_new_layer():
    names = frozen_names(rszoo.create_model("rdn_cbam"))
    assert "features.denseblock1.denselayer6.conv2" in names
    assert not any(part in name for name in names for part in ("shortcuts", "gates", "denseblock2"))


def test_the_default_recipe_suits_the_model():
    recipes = [default_recipe(name, {}) for name in ("resnet18", "rdn_cbam", "lie_glnet", "poep_ensemble")]
    assert recipes == ["finetune", "finetune", "scratch", "probe"]
