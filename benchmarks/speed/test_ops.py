"""pytest-benchmark timings of the ops, on the cases of gpu.py: ``pytest benchmarks/speed/test_ops.py``."""

import pytest
import torch

from benchmarks.speed.parts.cases import CALLERS, spread, step
from rszoo.hardware import PRECISIONS, pick_device, pick_precision

DEVICE = pick_device()
WORK = [
    pytest.param(case, backward, id=f"{op} {case} {'backward' if backward else 'forward'}")
    for op in CALLERS
    for case in spread(op)
    # Autograd through the plain covariance gives NaN, so its backward pass has no rival.
    for backward in ([False] if op == "log_covariance" else [False, True])
]


@pytest.mark.parametrize("form", ["rszoo", "eager channels-last", "eager contiguous", "compiled"])
@pytest.mark.parametrize("batch", [1, 16, 256] if DEVICE.type == "cuda" else [1, 16])
@pytest.mark.parametrize(("case", "backward"), WORK)
def test_op(benchmark, case, backward, batch, form):
    layout = form.removeprefix("eager ") if form.startswith("eager") else case.layouts[0]
    if layout not in case.layouts:
        pytest.skip("the op has one layout")
    dtype = torch.float32 if case.op == "log_covariance" else PRECISIONS[pick_precision(DEVICE)]
    function = case.ours if form == "rszoo" else case.plain
    if form == "compiled":
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)
    call = step(function, case.inputs(batch, layout, dtype, DEVICE), backward)
    benchmark.group = f"{case.op} {case}, batch {batch}{', with backward' * backward}"
    wait = torch.get_device_module(DEVICE).synchronize
    benchmark.pedantic(lambda: (call(), wait()), rounds=5, warmup_rounds=1)
