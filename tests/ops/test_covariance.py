import math

import pytest
import torch

from rszoo import RszooError, ops
from rszoo.ops import covariance
from rszoo.ops.matrix_function import Log, by_eigenvalues
from tests.ops.agreement import error

FORMS = {
    "auto": ops.log_covariance,
    "reference": lambda x: ops.log_covariance(x, backend="reference"),
    "products": lambda x: covariance.small_side_by_products(x, 5e-3),
    "wide products": lambda x: covariance.small_side_by_products(x, 5e-3, torch.float64),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def test_the_logarithm_of_a_known_matrix():
    log = by_eigenvalues(torch.tensor([[[2.0, 1], [1, 2]]]) - torch.eye(2), Log)
    assert log.flatten().tolist() == pytest.approx([0.549306] * 4, abs=1e-6)


@each_form
def test_known_values(form):
    x = torch.tensor([[[1.0, 2, 3, 4], [2, 1, 4, 3]]])
    assert form(x)[0].tolist() == pytest.approx([-2.984682, -2.984682, 0.875454], abs=2e-5)


def test_the_vector_is_the_diagonal_then_the_upper_triangle_by_rows():
    x = torch.randn(4, 9).double()
    values, vectors = torch.linalg.eigh(
        torch.cov(x / x.norm(dim=1, keepdim=True)) + 5e-3 * torch.eye(4).double()
    )
    log = vectors @ values.log().diag() @ vectors.T
    upper = [log[i, j] * math.sqrt(2) for i in range(4) for j in range(i + 1, 4)]
    torch.testing.assert_close(ops.log_covariance(x[None])[0], torch.stack([*log.diag(), *upper]))


@each_form
@pytest.mark.parametrize("shape", [(2, 200, 30), (2, 10, 40), (1, 7, 7)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_agrees_with_the_reference(form, shape, dtype, tolerance):
    # A shared component puts the largest eigenvalue near its bound.
    x = (torch.randn(shape) + 3 * torch.randn(shape[0], 1, shape[2])).to(dtype).requires_grad_()
    exact = x.detach().double().requires_grad_()
    got, wanted = form(x), covariance.reference(exact)
    grad = torch.randn_like(got)
    got.backward(grad)
    wanted.backward(grad.double())
    assert error(got.detach(), wanted.detach()) < tolerance
    assert error(x.grad, exact.grad) < 10 * tolerance


@each_form
@pytest.mark.parametrize("shape", [(2, 6, 3), (1, 3, 6)])
def test_gradcheck(form, shape):
    assert torch.autograd.gradcheck(form, torch.randn(shape).double().requires_grad_(), fast_mode=True)


@each_form
@pytest.mark.parametrize(
    "x", [torch.ones(1, 12, 4), torch.ones(1, 4, 12), torch.zeros(1, 6, 4), torch.ones(1, 5, 1)]
)
def test_a_constant_image_has_finite_gradients(form, x):
    x = x.clone().requires_grad_()
    out = form(x)
    out.backward(torch.randn_like(out))
    assert out[0, 0].item() == pytest.approx(math.log(5e-3), abs=1e-4)
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_an_overflow_spoils_only_its_own_sample(bad):
    x = torch.randn(2, 6, 4)
    x[0, 0, 0] = bad
    out = ops.log_covariance(x)
    assert out[0].isnan().all()
    torch.testing.assert_close(out[1:], ops.log_covariance(x[1:]))


def test_stays_in_float32_under_autocast():
    x = torch.randn(2, 9, 5).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        out = ops.log_covariance(x)
    assert torch.equal(out, ops.log_covariance(x.float()))


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((3, 4), {}, r"\(B, D, N\)"),
        ((1, 3, 4), {"eps": 0}, "eps"),
        ((1, 3, 4), {"backend": "triton"}, "no Triton"),
    ],
)
def test_refuses_bad_input(shape, settings, message):
    with pytest.raises(RszooError, match=message):
        ops.log_covariance(torch.zeros(shape), **settings)
