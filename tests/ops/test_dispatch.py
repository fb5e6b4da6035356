"""The first-use check, with stand-ins for the kernels and for the GPU."""

import subprocess
import sys
import warnings

import pytest
import torch

from rszoo import RszooError, ops
from rszoo.ops import dilated, dispatch

X, WEIGHT = torch.linspace(-1, 1, 100).view(1, 4, 5, 5), torch.linspace(0, 1, 36).view(4, 1, 3, 3)


@pytest.fixture
def install(monkeypatch):
    """Make `kernel` the Triton kernel, and return the list of its calls."""

    def run(kernel):
        calls = []
        monkeypatch.setattr(dispatch, "_passed", set())
        monkeypatch.setattr(dispatch, "_failed", set())
        monkeypatch.setattr(dispatch, "suits_triton", lambda x: True)
        monkeypatch.setattr(dispatch, "_launcher", lambda name: lambda *a: (calls.append(name), kernel(*a)))
        return calls

    return run


def right(x, weight, dilations, out):
    out.copy_(dilated.reference(x, weight, dilations))


def wrong(x, weight, dilations, out):
    right(x, weight, dilations[:1], out)


def idle(x, weight, dilations, out):
    pass


def broken(x, weight, dilations, out):
    raise RuntimeError("no C compiler")


def test_a_right_kernel_is_checked_once_for_each_variant(install, monkeypatch):
    calls, checks, fault = install(right), [], dispatch._fault
    monkeypatch.setattr(dispatch, "_fault", lambda *a: checks.append(1) or fault(*a))
    for x in (X, X, X + 1, X[..., :4]):
        ops.parallel_dilated_conv(x, WEIGHT)
    assert (len(calls), len(checks)) == (4, 2)


@pytest.mark.parametrize(
    ("kernel", "reason"), [(wrong, "disagrees"), (idle, "disagrees"), (broken, "no C compiler")]
)
def test_a_faulty_kernel_is_dropped_with_one_warning(install, kernel, reason):
    calls = install(kernel)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            torch.testing.assert_close(ops.parallel_dilated_conv(X, WEIGHT), dilated.reference(X, WEIGHT))
    assert len(calls) == len(caught) == 1
    assert reason in str(caught[0].message)


@pytest.mark.parametrize("factor", [0.0, torch.nan])
def test_zeros_and_overflows_do_not_pass_a_kernel(install, factor):
    install(wrong)
    ops.parallel_dilated_conv(X * factor, WEIGHT)
    with pytest.warns(UserWarning, match="disagrees"):
        ops.parallel_dilated_conv(X, WEIGHT)


def test_a_forced_kernel_that_cannot_run_raises():
    pytest.importorskip("triton")
    with pytest.raises(RszooError, match="CUDA device"):
        ops.parallel_dilated_conv(X, WEIGHT, backend="triton")
    with pytest.raises(RszooError, match="float64"), ops.use_backend("triton"):
        ops.parallel_dilated_conv(X.double(), WEIGHT.double())
    with pytest.raises(RszooError, match="Unknown backend"):
        ops.parallel_dilated_conv(X, WEIGHT, backend="fast")


def test_without_triton():
    script = """
import sys
sys.modules["triton"] = None
import torch
from rszoo import ops
x, weight = torch.ones(1, 1, 1, 1), torch.ones(1, 1, 3, 3)
print(ops.parallel_dilated_conv(x, weight).item())
ops.parallel_dilated_conv(x, weight, backend="triton")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "3.0\n"
    assert "needs the triton package" in done.stderr
