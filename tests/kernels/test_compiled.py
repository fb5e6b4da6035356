"""The launchers' own launches, compiled for real GPUs with none present, and the machine code read."""

import re
import subprocess
from types import SimpleNamespace

import pytest
import torch

from rszoo.ops import attention
from tests.ops.agreement import LAYOUTS, dense_weights

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from rszoo_kernels import cbam, cbam_backward, dense, dilated  # noqa: E402

SHARED_BYTES = 99 * 1024  # the least that a program may have on any GPU from sm_80 on
F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
LAST, FIRST = LAYOUTS


@pytest.fixture
def build(monkeypatch, tmp_path):
    """Call a launcher for an architecture, and check and return what it would have launched."""

    def run(architecture, launcher, *arguments):
        driver = SimpleNamespace(
            get_current_device=lambda: f"sm_{architecture}",
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        )
        kernels, launch = [], triton.JITFunction.run
        with monkeypatch.context() as patch:
            patch.setattr(triton.runtime.driver, "_active", driver)
            patch.setattr(
                triton.JITFunction, "run", lambda *a, **k: kernels.append(launch(*a, **k | {"warmup": True}))
            )
            launcher(*arguments)
        for kernel in kernels:
            (tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
            command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", tmp_path / "kernel.cubin"]
            usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            assert re.search(r"STACK:0 .*LOCAL:0", usage), f"{kernel.name} spills: {usage}"
            assert kernel.metadata.shared <= SHARED_BYTES
        return [kernel.asm["ptx"] for kernel in kernels]

    return run


def meta_map(shape, layout, dtype):
    return torch.empty(shape, dtype=dtype, device="meta", memory_format=LAYOUTS[layout])


def assert_wide_loads(ptx, dtype):
    assert re.search(r"ld\.global[\w.:]*\.(v4\.b32|v2\.b64)|cp\.async\.cg\.shared\.global.*0x10", ptx)
    if dtype != F32:  # only maps have two bytes an element
        assert not re.search(r"ld\.global[\w.:]*\.b16", ptx)


def cases(*rows):
    """Each row for both architectures. The default run has the first row on sm_90."""
    return [
        pytest.param(sm, *row, id=f"sm_{sm} {row}", marks=[pytest.mark.slow] * (index > 0 or sm == 80))
        for index, row in enumerate(rows)
        for sm in (90, 80)
    ]


@pytest.mark.parametrize(
    ("architecture", "shape", "layout", "dtype", "aligned"),
    cases(
        ((256, 128, 28, 28), LAST, BF16, True),  # one launch
        ((256, 256, 14, 14), LAST, F32, True),
        ((256, 1024, 7, 7), LAST, F16, True),
        ((256, 128, 28, 28), FIRST, F16, True),
        ((256, 512, 7, 7), FIRST, BF16, False),
        ((4096, 256, 56, 56), LAST, BF16, True),  # in spans, past 2³¹ elements
        ((16, 1024, 7, 7), LAST, BF16, True),
        ((16, 256, 56, 56), FIRST, F32, True),
        ((4096, 37, 5, 3), LAST, F32, False),
    ),
)
def test_cbam(build, architecture, shape, layout, dtype, aligned):
    x, hidden = meta_map(shape, layout, dtype), shape[1] // 16
    weights = [
        torch.empty(size, device="meta") for size in [(hidden, shape[1]), (shape[1], hidden), (1, 2, 7, 7)]
    ]
    out, *kept = attention._new_results(x, *weights)
    forward = build(architecture, cbam.forward, x, *weights, 4.0, out, *kept)
    backward = build(architecture, cbam_backward.backward, out, x, *weights, *kept, 4.0, out, *weights)
    if len(forward) > 1:
        del forward[1], backward[2]  # the MLP reads no map
    for ptx in (forward + backward) * aligned:
        assert_wide_loads(ptx, dtype)


@pytest.mark.parametrize(
    ("architecture", "shape", "size", "layout", "dtype", "aligned"),
    cases(
        ((4096, 192, 56, 56), 7, FIRST, BF16, True),  # banded matrices, 64, 32 and 16 wide
        ((4096, 192, 16, 16), 7, FIRST, F16, True),
        ((4096, 64, 32, 32), 5, FIRST, BF16, True),
        ((4096, 64, 50, 50), 7, FIRST, BF16, False),
        ((4096, 384, 28, 28), 7, FIRST, F16, False),
        ((4096, 1536, 7, 7), 7, FIRST, BF16, False),
        ((4096, 192, 56, 56), 7, LAST, BF16, True),  # direct
        ((4096, 16, 56, 56), 7, LAST, F16, True),
        ((4096, 768, 14, 14), 7, LAST, F32, True),
        ((4096, 512, 7, 7), 5, LAST, BF16, True),
        ((4096, 128, 28, 28), 7, FIRST, F32, False),
        ((4096, 37, 5, 3), 3, LAST, F16, False),
    ),
)
def test_dilated(build, architecture, shape, size, layout, dtype, aligned):
    x, weight = meta_map(shape, layout, dtype), torch.empty(shape[1], 1, size, size, device="meta")
    forward = build(architecture, dilated.convolve, x, weight, (1, 2, 3), x)
    for ptx in forward + build(architecture, dilated.weight_gradient, x, x, (1, 2, 3), weight):
        assert bool(re.search(r"mma\.sync|wgmma\.mma_async", ptx)) == (layout == FIRST and dtype != F32)
        if aligned:
            assert_wide_loads(ptx, dtype)


@pytest.mark.parametrize(
    ("architecture", "shape", "inner", "growth", "dtype", "tiling"),
    cases(
        ((4096, 64, 56, 56), 128, 32, BF16, "large"),  # past 2³¹ elements
        ((256, 256, 14, 14), 128, 32, BF16, "deep"),
        ((1, 512, 7, 7), 128, 32, BF16, "small"),
        ((256, 96, 56, 56), 192, 48, F16, "large"),
        ((256, 128, 28, 28), 128, 32, F16, "deep"),
        ((256, 128, 28, 28), 128, 32, F16, "small"),
        ((256, 128, 28, 28), 128, 32, F32, "large"),
        ((256, 128, 28, 28), 128, 32, F32, "deep"),
        ((256, 128, 28, 28), 128, 32, F32, "small"),
        ((3, 37, 5, 3), 70, 33, BF16, "large"),
        ((3, 37, 5, 3), 70, 33, F32, "deep"),
    ),
)
def test_dense(build, architecture, shape, inner, growth, dtype, tiling):
    with torch.device("meta"):
        layers = dense_weights(shape[1], inner, growth, 1, dtype)
    out = meta_map((shape[0], shape[1] + 6 * growth, *shape[2:]), LAST, dtype)
    kernels = build(architecture, dense.block, meta_map(shape, LAST, dtype), layers, tiling, out)
    assert len(kernels) == 2
    for ptx in kernels:
        assert ("wgmma.mma_async" if architecture == 90 else "mma.sync") in ptx
        if growth % 16 == 0:
            assert_wide_loads(ptx, dtype)
