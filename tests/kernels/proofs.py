"""The kernels against the reference in float64, in Triton's interpreter.

The interpreter must be chosen before triton is imported, so test_interpreter.py runs this file apart.
"""

import pytest
import torch

from rszoo import ops
from rszoo_kernels import cbam, cbam_tiles, dilated
from tests.ops.agreement import LAYOUTS, assert_agrees, cbam_weights, random_map, training_losses, with_ties

slow = pytest.mark.slow
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
conv = ops.parallel_dilated_conv


@pytest.fixture(autouse=True)
def _new_tensors_hold_nan():
    """So an element that a kernel does not write, in a result or in scratch, fails the comparison."""
    torch.manual_seed(0)
    torch._C._set_deterministic_algorithms(True)  # the public switch imports the compiler
    yield
    torch._C._set_deterministic_algorithms(False)


def prove_cbam(x, hidden=3, size=7, **options):
    return assert_agrees(
        ops.cbam, [x, *cbam_weights(x.shape[1], hidden, size)], 4.0, backend="triton", **options
    )


def prove_conv(x, size=3, dilations=(1, 2), **options):
    return assert_agrees(
        conv, [x, torch.randn(x.shape[1], 1, size, size)], dilations, backend="triton", **options
    )


def test_new_tensors_hold_nan():
    assert torch.ones(1).new_empty(3).isnan().all()
    assert torch.empty_like(torch.ones(3)).isnan().all()


@pytest.mark.parametrize(
    ("layout", "dtype"), [("channels_last", torch.bfloat16), ("contiguous", torch.float32)]
)
def test_cbam_with_ties(layout, dtype):
    prove_cbam(with_ties(random_map((2, 5, 3, 4), layout, dtype)))


def test_cbam_in_spans():
    prove_cbam(with_ties(random_map((1, 67, 5, 9))))


@pytest.mark.parametrize(
    ("layout", "dtype"), [("channels_last", torch.float32), ("contiguous", torch.float16)]
)
def test_conv(layout, dtype):
    prove_conv(random_map((2, 3, 9, 5), layout, dtype))


@pytest.mark.parametrize("prove", [prove_cbam, prove_conv])
def test_a_single_place(prove):
    prove(random_map((2, 3, 1, 1)))


@slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("shape", "hidden"), [((2, 32, 7, 7), 2), ((1, 531, 2, 1), 70), ((1, 144, 19, 21), 9)]
)
def test_cbam_in_every_form(monkeypatch, shape, hidden, layout, dtype):
    monkeypatch.setattr(cbam_tiles, "WHOLE_BATCH", 1)
    prove_cbam(random_map(shape, layout, dtype) - 3 * (hidden == 2), hidden)  # once with negative maxima


@slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("shape", "size", "dilations"),
    [((1, 2, 17, 11), 7, (1, 2, 3)), ((2, 8, 3, 8), 5, (2, 2)), ((1, 1, 12, 66), 3, (9,))],
)
def test_conv_in_every_form(shape, size, dilations, layout, dtype):
    prove_conv(random_map(shape, layout, dtype), size, dilations)


@slow
@pytest.mark.parametrize("programs", [1, 2048])
@pytest.mark.parametrize(
    ("shape", "layout"), [((3, 72, 8, 5), "channels_last"), ((9, 2, 31, 3), "contiguous")]
)
def test_conv_in_many_tiles(monkeypatch, shape, layout, programs):
    monkeypatch.setattr(dilated, "PROGRAMS", programs)
    prove_conv(random_map(shape, layout, torch.float16), dilations=(2,))


@slow
@pytest.mark.parametrize("prove", [prove_cbam, prove_conv])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_slices_crops_and_gradients_in_another_layout(prove, layout):
    x = random_map((2, 6, 4, 5), layout, torch.float16)
    prove(x[:, 1:4], grad=torch.randn(2, 3, 1, 1).half().expand(2, 3, 4, 5))
    prove(x[:, :3, 1:, 1:], grad=random_map((2, 3, 3, 4), next(iter(LAYOUTS.keys() - {layout})), x.dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_map_is_copied(monkeypatch, layout):
    x, seen = random_map((2, 6, 2, 2), layout)[:, 2:5], []
    for kernel in (dilated.dilated_direct.convolve, cbam._forward):
        monkeypatch.setattr(kernel, "run", lambda first, *_, **__: seen.append(first.data_ptr()))
    outputs = (
        conv(x, torch.ones(3, 1, 3, 3), backend="triton"),
        ops.cbam(x, *cbam_weights(3), backend="triton"),
    )
    assert seen == [x.data_ptr()] * 2
    assert all(out.is_contiguous(memory_format=LAYOUTS[layout]) for out in outputs)


@slow
@pytest.mark.parametrize("prove", [prove_cbam, prove_conv])
@pytest.mark.parametrize("far", [0, 1, 2])
def test_offsets_past_two_to_the_31(prove, far):
    """Samples, channels or rows lie 2³⁰ elements apart. Only the pages that they touch take memory."""
    torch._C._set_deterministic_algorithms(False)
    strides = [[2**30, 1, 3, 3], [3, 2**30, 1, 1], [3, 1, 2**30, 2**30]][far]
    x = torch.empty(2**31 + 64, dtype=torch.float16).as_strided((3, 3, 3, 1), strides)
    prove(x.copy_(torch.randn(x.shape)), grad=x)


@slow
def test_an_overflow_is_not_hidden():
    x = random_map((2, 4, 3, 3))
    x[0, 0, 0, 0] = torch.nan
    out = ops.cbam(x, *cbam_weights(4), backend="triton")
    assert out[0].isnan().all()
    assert out[1].isfinite().all()


@slow
def test_a_short_training_run():
    losses = training_losses("triton", steps=8)
    assert losses == pytest.approx(training_losses("reference", steps=8), rel=1e-4)
    assert losses[-1] < 0.9 * losses[0]


@slow
def test_under_autocast_and_compile():
    def network(x, taps, *gates):
        with torch.autocast("cpu", torch.float16):
            return ops.cbam(conv(x, taps, (1,), "triton"), *gates, backend="triton")

    tensors = [
        t.requires_grad_() for t in (random_map((2, 4, 3, 3)), torch.randn(4, 1, 3, 3), *cbam_weights(4))
    ]
    compiled = torch.compile(network, fullgraph=True, backend="aot_eager")
    results = [
        [out := run(*tensors), *torch.autograd.grad(out.sum(), tensors)] for run in (network, compiled)
    ]
    assert results[0][0].dtype == torch.float16
    torch.testing.assert_close(*results)
