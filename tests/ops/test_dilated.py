import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rszoo import RszooError, ops
from rszoo.ops import backends, dilated, dilated_forms
from tests.ops.agreement import LAYOUTS, TOLERANCES, assert_agrees, error, random_map

conv = ops.parallel_dilated_conv


def test_an_impulse_shows_each_dilation():
    x = torch.zeros(1, 1, 1, 7)
    x[..., 3] = 1
    weight = torch.tensor([[0.0, 0, 0], [1, 10, 100], [0, 0, 0]])[None, None]
    assert conv(x, weight, (1, 3)).flatten().tolist() == [100, 0, 100, 20, 1, 0, 1]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(13, 5, 7, 7), (2, 9, 14, 23), (2, 3, 1, 1), (1, 2, 70, 131)])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_agrees_with_the_reference(shape, layout, dtype):
    weight = torch.randn(shape[1], 1, 7, 7, dtype=torch.promote_types(dtype, torch.float32))
    out, *_ = assert_agrees(conv, [random_map(shape, layout, dtype), weight])
    assert out.is_contiguous(memory_format=LAYOUTS[layout])


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 4), st.integers(1, 12), st.integers(1, 12)),
    size=st.sampled_from([1, 3, 5]),
    dilations=st.lists(st.integers(1, 15), min_size=1, max_size=3),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_any_size_and_dilations(shape, size, dilations, layout):
    weight = torch.randn(shape[1], 1, size, size).double()
    assert_agrees(conv, [random_map(shape, layout, torch.float64), weight], dilations)


@pytest.mark.parametrize("shape", [(9, 10, 3, 4), (5, 6, 9, 9)])
def test_slices_worked_in_pieces(monkeypatch, shape):
    monkeypatch.setattr(backends, "PIECE", 300)
    for layout in LAYOUTS:
        assert_agrees(conv, [random_map(shape, layout)[:, 1:], torch.randn(shape[1] - 1, 1, 5, 5)])


def test_matrices_are_built_within_the_bound(monkeypatch):
    built, matrices = [], dilated_forms.matrices
    monkeypatch.setattr(dilated_forms, "matrices", lambda *a: built.append(matrices(*a)) or built[-1])
    conv(torch.randn(16, 300, 8, 8), torch.randn(300, 1, 7, 7))
    assert len(built) > 1
    assert max(matrix.numel() for matrix in built) <= backends.PIECE


def test_the_form_for_other_devices(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(dilated, "dilated_forms", None)
    assert_agrees(conv, [random_map((2, 3, 6, 5)), torch.randn(3, 1, 5, 5)])


def test_second_derivatives():
    x, weight = (torch.randn(shape).double().requires_grad_() for shape in [(1, 2, 3, 4), (2, 1, 3, 3)])
    assert torch.autograd.gradgradcheck(conv, (x, weight), fast_mode=True)


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_autocast_gives_a_convolutions_dtype(backend):
    x, weight = random_map((2, 8, 9, 9)), torch.randn(8, 1, 3, 3, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        out = conv(x, weight, backend=backend)
        out.sum().backward()
    assert (out.dtype, weight.grad.dtype) == (torch.bfloat16, torch.float32)
    assert error(out.detach(), conv(x, weight.detach())) < 2e-2


def test_fixed_weights_keep_the_last_small_matrix():
    weight = torch.randn(6, 1, 7, 7)
    fixed = ops.FixedDilatedConv(weight)
    for side, kept in [(7, 7), (5, 5), (20, 5)]:
        x = random_map((2, 6, side, side))
        assert error(fixed(x), conv(x.double(), weight.double(), backend="reference")) < 1e-6
        assert fixed.outside_bytes == 6 * kept**4 * 4


@pytest.mark.parametrize(
    ("x", "weight", "dilations", "message"),
    [
        (torch.zeros(4, 5, 5), torch.zeros(4, 1, 3, 3), (1,), r"\(B, C, H, W\)"),
        (torch.zeros(1, 4, 5, 5), torch.zeros(3, 1, 3, 3), (1,), r"\(4, 1, k, k\)"),
        (torch.zeros(1, 4, 5, 5), torch.zeros(4, 1, 4, 4), (1,), "k odd"),
        (torch.zeros(1, 4, 5, 5), torch.zeros(4, 1, 3, 3, device="meta"), (1,), "on cpu"),
        (torch.zeros(1, 4, 5, 5), torch.zeros(4, 1, 3, 3), (), "dilations"),
        (torch.zeros(1, 4, 5, 5), torch.zeros(4, 1, 3, 3), (1, 0), "dilations"),
    ],
)
def test_refuses_bad_input(x, weight, dilations, message):
    with pytest.raises(RszooError, match=message):
        conv(x, weight, dilations)
