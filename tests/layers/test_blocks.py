import itertools

import pytest
import torch
from timm.models import densenet

from rszoo.layers.covariance import pass_over
from rszoo.layers.dense import DenseBlock, Transition
from rszoo.layers.gates import CBAM, EAM, SqueezeExcite
from rszoo.layers.global_local import ChannelGate, LieGroupSigmoid, LocalBlock
from rszoo.layers.window_attention import WindowAttention


def randomized(layer):
    """In float64 and eval mode, with no neutral weight or statistic."""
    torch.manual_seed(0)
    for key, tensor in layer.double().state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2) if key.endswith("running_var") else tensor.normal_(std=0.5)
    return layer.eval()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("ours", "timms", "arguments"),
    [(DenseBlock, densenet.DenseBlock, (3, 8, 2, 4)), (Transition, densenet.DenseTransition, (8, 4))],
)
def test_dense_layers_match_timm(ours, timms, arguments, layout):
    x = torch.randn(2, 8, 5, 7).double().to(memory_format=layout)
    with torch.no_grad():
        result = randomized(ours(*arguments))(x)
    torch.testing.assert_close(result, randomized(timms(*arguments))(x))
    assert result.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("gate", [CBAM, SqueezeExcite, EAM])
def test_a_gate_starts_neutral_and_every_weight_comes_to_learn(gate):
    torch.manual_seed(0)
    layer, x = gate(64), torch.randn(4, 64, 9, 6)
    assert torch.equal(layer(x), x)
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        layer(x).square().mean().backward()
        optimizer.step()
    assert not [key for key, parameter in layer.named_parameters() if not parameter.grad.any()]


@pytest.mark.parametrize("size", [(7, 11), (10, 5), (2, 8), (1, 1)])
def test_window_attention_matches_a_loop_over_pixels(size):
    layer, x = randomized(WindowAttention(4, 6, 3, 5)), torch.randn(2, 4, *size).double()
    q, k, v = layer.qkv(x.movedim(1, 3)).unflatten(3, (3, 3, 2)).unbind(3)
    pixels, expected = list(itertools.product(*map(range, size))), torch.empty_like(x)
    for row, column in pixels:
        rows, columns = torch.tensor(
            [p for p in pixels if (p[0] // 5, p[1] // 5) == (row // 5, column // 5)]
        ).T
        scores = torch.einsum("bhd,bnhd->bhn", q[:, row, column], k[:, rows, columns]) / 2**0.5
        weights = (scores + layer.offset_bias[:, row - rows + 4, column - columns + 4]).softmax(2)
        mixed = torch.einsum("bhn,bnhd->bhd", weights, v[:, rows, columns])
        expected[:, :, row, column] = layer.project(mixed.flatten(1))
    torch.testing.assert_close(layer(x), expected)


def test_the_centred_sigmoid_is_the_logistic_function_rescaled():
    x = torch.linspace(-3, 3, 13)
    torch.testing.assert_close(LieGroupSigmoid(centred=True)(x), 2 * LieGroupSigmoid()(2 * x) - 1)


def test_each_local_quarter_reaches_itself_and_those_after_it():
    block = randomized(LocalBlock(4, (1, 2, 3)))
    block.mix = torch.nn.Identity()
    x = torch.randn(1, 4, 6, 6).double()
    reach = torch.autograd.functional.jacobian(block, x).abs().sum((0, 2, 3, 4, 6, 7)) > 0
    assert torch.equal(reach, torch.ones(4, 4).tril().bool())


def test_the_channel_gate_follows_its_equation():
    gate, x = randomized(ChannelGate(8)), torch.randn(1, 8, 3, 4).double()
    mixing = gate.mlp(x[0, 2:6].mean((1, 2))).view(4, 2)
    logits = (x[0, :2].mean((1, 2)) * mixing).flatten() + (x[0, 6:].amax((1, 2)) * mixing).flatten()
    torch.testing.assert_close(gate(x), x * logits.sigmoid().view(8, 1, 1))


def test_pass_over_pools_space_and_neighbouring_channels():
    early, late = torch.arange(32.0).view(1, 4, 2, 4), torch.arange(6.0).view(1, 3, 1, 2)
    assert pass_over([early, late], [2, 3]).tolist() == [[[[6.5, 8.5]], [[22.5, 24.5]], [[2.0, 3.0]]]]
