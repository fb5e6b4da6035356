import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn

from rszoo import ops
from rszoo.bench.cost import count_cost


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("name", "gmacs", "params"), [("resnet50", 4.09, 25_557_032), ("vgg16", 15.47, 138_357_544)]
)
def test_published_counts(name, gmacs, params):
    with torch.device("meta"):  # spares the random initialisation
        model = timm.create_model(name)
    cost = count_cost(model.to_empty(device="cpu"), 224)
    assert (round(cost.gmacs, 2), cost.params, cost.notes) == (gmacs, params, ())


@pytest.mark.parametrize(
    ("function", "macs"),
    [
        (lambda x: F.scaled_dot_product_attention(*[x[..., :8]] * 3), 8192),
        (lambda x: x @ torch.ones(16, 5), 2 * 16 * 16 * 5),
        (lambda x: torch.ones(5, 16) @ x, 2 * 16 * 16 * 5),
        (lambda x: F.conv2d(x, torch.ones(4, 2, 3, 3), padding="same"), 256 * 4 * 2 * 9),
        (lambda x: ops.parallel_dilated_conv(x, torch.ones(2, 1, 7, 7)), 512 * 3 * 49),
        (lambda x: ops.cbam(x, torch.ones(1, 2), torch.ones(2, 1), torch.ones(1, 2, 7, 7)), 8 + 256 * 98),
        (lambda x: F.layer_norm(F.gelu(x), (16,)).softmax(1).mean(), 0),
    ],
)
def test_counts_by_hand(function, macs):
    cost = count_cost(Function(function), 16, bands=2)
    assert (round(cost.gmacs * 1e9), cost.notes) == (macs, ())


def test_what_is_not_counted_is_named():
    (note,) = count_cost(Function(lambda x: torch.fft.rfft2(x).abs()), 8).notes
    assert "fft_rfft2" in note
    (note,) = count_cost(Function(lambda x: ops.log_covariance(x.flatten(2))), 8).notes
    assert "eigendecomposition" in note


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2), nn.Dropout().eval())
    count_cost(model, 8)
    assert [layer.training for layer in model] == [True, True, False] and model[1].num_batches_tracked == 0
