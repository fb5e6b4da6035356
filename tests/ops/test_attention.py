import pytest
import torch

from rszoo import RszooError, ops
from rszoo.ops import attention, backends
from tests.ops.agreement import LAYOUTS, TOLERANCES, assert_agrees, cbam_weights, random_map, with_ties


@pytest.fixture(autouse=True)
def _fast_path_at_any_size(monkeypatch):
    monkeypatch.setattr(attention, "CACHED", 0)
    monkeypatch.setattr(attention, "CACHED_FORWARD", 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 17, 5, 9), (2, 5, 1, 1), (1, 1, 4, 3)])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_agrees_with_the_reference(shape, layout, dtype):
    weights = cbam_weights(shape[1], dtype=torch.promote_types(dtype, torch.float32))
    out, *_ = assert_agrees(ops.cbam, [random_map(shape, layout, dtype), *weights], 4.0)
    assert out.is_contiguous(memory_format=LAYOUTS[layout])


def test_tied_maxima_share_the_gradient_across_pieces(monkeypatch):
    monkeypatch.setattr(backends, "PIECE", 400)
    assert_agrees(ops.cbam, [with_ties(random_map((5, 6, 4, 7))), *cbam_weights(6)])


def test_zero_weights_and_a_scale_of_four_change_nothing():
    x, (w_reduce, w_expand, w_spatial) = random_map((2, 8, 5, 5)), cbam_weights(8)
    assert torch.equal(ops.cbam(x, w_reduce, w_expand * 0, w_spatial * 0, 4.0), x)


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_keeps_the_dtype_under_autocast(backend, dtype):
    with torch.autocast("cpu", torch.bfloat16):
        assert (
            ops.cbam(random_map((2, 8, 3, 3), dtype=dtype), *cbam_weights(8), backend=backend).dtype == dtype
        )


def test_refuses_second_derivatives_rather_than_drop_them():
    x = random_map((1, 4, 3, 3)).requires_grad_()
    (grad,) = torch.autograd.grad(ops.cbam(x, *cbam_weights(4)).sum(), x, create_graph=True)
    with pytest.raises(RszooError, match="second derivatives"):
        grad.sum().backward()


@pytest.mark.parametrize("weights", [cbam_weights(5), cbam_weights(4, size=4), cbam_weights(4)[::-1]])
def test_refuses_weights_of_the_wrong_shape(weights):
    with pytest.raises(RszooError, match=r"shaped \(R, 4\)"):
        ops.cbam(random_map((1, 4, 3, 3)), *weights)
