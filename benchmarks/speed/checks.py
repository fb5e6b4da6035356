"""The kernels against the reference in float64. On a CPU, the CPU's fast paths instead."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from benchmarks.speed.cases import LAYOUTS, Case, cases, error, spread, step
from benchmarks.speed.race import Row, Setup, recorded

# Of the reference's RMS. In float32 this is room for a near tie that falls the other way, not for rounding.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 2e-3, torch.bfloat16: 1e-2}
ODD = {
    "cbam": [Case("cbam", (c, h, w), ((3, c), (c, 3), (1, 2, 7, 7))) for c, h, w in [(37, 9, 5), (5, 1, 1)]],
    "parallel_dilated_conv": [
        Case("parallel_dilated_conv", (c, h, w), ((c, 1, 7, 7),)) for c, h, w in [(37, 9, 67), (5, 1, 1)]
    ],
}


def check_op(setup: Setup, op: str) -> Iterator[Row]:
    """Each shape in both layouts, with the dtypes in turn. CBAM has other kernels for a large batch."""
    chosen = ODD[op] + ([] if setup.tiny else spread(op, setup.size))
    batches = (2, 128) if op == "cbam" and setup.on_gpu else (2,)
    ours = functools.partial(chosen[0].ours, backend="triton" if setup.on_gpu else "auto")
    grid = itertools.product(chosen, batches, LAYOUTS)
    for (case, batch, layout), dtype in zip(grid, itertools.cycle(TOLERANCES)):
        inputs = case.inputs(batch, layout, dtype, setup.device)
        inputs[0] = inputs[0].mul(4).round().clamp(max=6) / 4  # so that maxima tie
        if dtype == torch.float16:  # a large batch's weight gradients pass float16's range
            inputs[1:] = [weight.float() for weight in inputs[1:]]
        yield _row(case, layout, inputs, lambda inputs=inputs: _compare(ours, inputs))
    if setup.tiny or not setup.on_gpu:
        return
    # Only a map this large makes the tensor-core kernel loop over several tiles.
    case = max(cases(op, setup.size), key=lambda each: math.prod(each.shape))
    large = case.inputs(16, "contiguous", torch.bfloat16, setup.device)
    yield _row(case, "contiguous", large, lambda: _compare(ours, large))
    case = chosen[len(ODD[op])]
    inputs = case.inputs(4, "channels-last", torch.bfloat16, setup.device)
    compiled = torch.compile(lambda *tensors: ours(*tensors), fullgraph=True)
    yield _row(case, "compiled", inputs, lambda: _compare(ours, inputs, step(compiled, inputs, True)()))
    yield _row(case, "CUDA graph", inputs, lambda: _replayed(ours, inputs))
    for layout in LAYOUTS:
        huge = case.inputs(2**31 // math.prod(case.shape) + 3, layout, torch.bfloat16, setup.device)
        yield _row(case, f"{layout}, past 2^31", huge, lambda huge=huge: _last_samples(ours, huge))


def _row(case: Case, how: str, inputs: list[Tensor], compare: Callable[[], float]) -> Row:
    x = inputs[0]
    row = {"case": f"{case} {how}", "batch": len(x), "precision": str(x.dtype).removeprefix("torch.")}
    try:
        gap = compare()
    except Exception as failure:  # one kernel that does not build must not hide the verdict on the others
        return row | {"passed": False, "failure": f"{type(failure).__name__}: {str(failure)[-500:]}"}
    return row | {"error": gap, "passed": gap < TOLERANCES[x.dtype]}


def _expected(ours: functools.partial, inputs: list[Tensor]) -> list[Tensor]:
    return step(functools.partial(ours.func, backend="reference"), [t.double() for t in inputs], True)()


def _compare(ours: functools.partial, inputs: list[Tensor], got: list[Tensor] | None = None) -> float:
    return error(got or step(ours, inputs, True)(), _expected(ours, inputs))


def _replayed(ours: functools.partial, inputs: list[Tensor]) -> float:
    replay, results = recorded(step(ours, inputs, True))
    for result in results:
        result.fill_(torch.nan)
    replay()
    return _compare(ours, inputs, results)


def _last_samples(ours: functools.partial, inputs: list[Tensor]) -> float:
    got = [tensor[-2:] for tensor in step(ours, inputs, True)()[:2]]
    return error(got, _expected(ours, [inputs[0][-2:], *inputs[1:]])[:2])
