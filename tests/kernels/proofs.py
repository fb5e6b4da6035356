"""The kernels against the reference in float64, in Triton's interpreter.

The interpreter must be chosen before triton is imported, so test_interpreter.py runs this file apart.
"""

import pytest
import torch

from rszoo import ops
from rszoo.ops.dense import TILINGS
from rszoo_kernels import cbam, cbam_tiles, dense, dilated
from tests.ops.agreement import (
    LAYOUTS,
    TOLERANCES,
    assert_agrees,
    cbam_weights,
    dense_weights,
    error,
    random_map,
    training_losses,
    with_ties,
)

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


def prove_dense(x, inner, growth, depth=2, tiling="large"):
    layers, old = dense_weights(x.shape[1], inner, growth, depth, x.dtype), x.shape[1]
    got = ops.dense_block(x, layers, tiling, "triton")
    wanted = ops.dense_block(x.double(), layers, backend="reference")
    assert (got.dtype, got.shape) == (x.dtype, wanted.shape) and torch.equal(got[:, :old], x)
    assert error(got[:, old:], wanted[:, old:]) < 2 * TOLERANCES[x.dtype]  # it rounds three times a layer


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


@pytest.mark.parametrize(
    ("shape", "inner", "growth", "dtype"),
    [
        ((3, 19, 5, 7), 21, 5, torch.float32),  # tiles that end inside a row, and inside an image
        ((2, 16, 9, 8), 32, 16, torch.bfloat16),
        ((2, 3, 1, 1), 2, 1, torch.float16),
    ],
)
def test_dense(shape, inner, growth, dtype):
    prove_dense(random_map(shape, dtype=dtype), inner, growth)


def test_the_op_and_the_kernels_know_the_same_tilings():
    assert tuple(dense.TILINGS) == TILINGS


@slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize(
    ("shape", "inner", "growth", "layout"),
    [
        ((3, 96, 7, 7), 192, 48, "channels_last"),  # DenseNet161's, wider than a program
        ((1, 37, 1, 131), 70, 33, "contiguous"),
        ((2, 16, 67, 1), 16, 16, "contiguous"),
    ],
)
def test_dense_in_every_form(shape, inner, growth, layout, tiling, dtype):
    prove_dense(random_map(shape, layout, dtype), inner, growth, 3, tiling)


@slow
def test_dense_keeps_an_overflow_in_its_own_image():
    x = random_map((3, 4, 3, 3))
    x[1, 0, [0, 2], [0, 2]] = torch.nan
    new = ops.dense_block(x, dense_weights(4, 4, 2, 2), backend="triton")[:, 4:]
    assert new[1, 2:].isnan().all() and new[[0, 2]].isfinite().all()


@slow
def test_dense_offsets_past_two_to_the_31():
    """The buffer's places lie 2³⁰ elements apart. Only the pages that they touch take memory."""
    torch._C._set_deterministic_algorithms(False)
    x, ((*first, expand),) = (
        random_map((1, 3, 3, 1), dtype=torch.float16),
        dense_weights(3, 4, 2, 1, torch.half),
    )
    buffer, middle = torch.empty(2**31 + 64, dtype=x.dtype).as_strided((3, 5), (2**30, 1)), x.new_empty(3, 4)
    buffer[:, :3], tile = x[0, :, :, 0].T, {"BM": 16, "BK": 16, "BN": 16, "WIDEN": True}
    dense._bottleneck[1, 1](buffer, *first, middle, 3, 3, 4, 2**30, **tile)
    dense._grow[1, 1](
        middle, expand.permute(0, 2, 3, 1).contiguous(), buffer[:, 3:], 3, 4, 2, 2**30, 3, 1, **tile
    )
    assert error(buffer.T, ops.dense_block(x.double(), [(*first, expand)])[0, :, :, 0]) < 2e-3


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
