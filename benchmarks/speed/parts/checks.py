"""The kernels against the reference in float64. On a CPU, the CPU's fast paths instead."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from benchmarks.speed.parts.cases import LAYOUTS, Case, cases, error, spread, step
from benchmarks.speed.parts.race import Row, Setup, Work, alone, at_once, recorded

# Of the reference's RMS. In float32 this is room for a near tie that falls the other way, not for rounding.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 2e-3, torch.bfloat16: 1e-2}
ODD = {
    "cbam": [Case("cbam", (c, h, w), ((3, c), (c, 3), (1, 2, 7, 7))) for c, h, w in [(37, 9, 5), (5, 1, 1)]],
    "parallel_dilated_conv": [
        Case("parallel_dilated_conv", (c, h, w), ((c, 1, 7, 7),)) for c, h, w in [(37, 9, 67), (5, 1, 1)]
    ],
}


def check_op(setup: Setup, op: str) -> Iterator[Work]:
    """Each shape in both layouts, with the dtypes in turn. CBAM has other kernels for a large batch."""
    chosen = ODD[op] + ([] if setup.tiny else spread(op, setup.size))
    batches = (2, 128) if op == "cbam" and setup.on_gpu else (2,)
    ours = functools.partial(chosen[0].ours, backend="triton" if setup.on_gpu else "auto")

    def check(
        case: Case, batch: int, layout: str, dtype: torch.dtype, compare: Callable, how: str = ""
    ) -> Work:
        def gap() -> float:
            return compare(ours, case.inputs(batch, layout, dtype, setup.device))

        measure = functools.partial(verdict, f"{case} {how or layout}", batch, dtype, gap, TOLERANCES[dtype])
        return alone(measure) if compare is _last_samples else at_once(measure)

    grid = itertools.product(chosen, batches, LAYOUTS)
    for (case, batch, layout), dtype in zip(grid, itertools.cycle(TOLERANCES)):
        yield check(case, batch, layout, dtype, _with_ties)
    if setup.tiny or not setup.on_gpu:
        return
    # Only a map this large makes the tensor-core kernel loop over several tiles.
    case = max(cases(op, setup.size), key=lambda each: math.prod(each.shape))
    yield check(case, 16, "contiguous", torch.bfloat16, _compare)
    case = chosen[len(ODD[op])]
    yield check(case, 4, "channels-last", torch.bfloat16, _compiled, "compiled")
    yield check(case, 4, "channels-last", torch.bfloat16, _replayed, "CUDA graph")
    for layout in LAYOUTS:
        batch = 2**31 // math.prod(case.shape) + 3
        yield check(case, batch, layout, torch.bfloat16, _last_samples, f"{layout}, past 2^31")


def verdict(case: str, batch: int, dtype: torch.dtype, compare: Callable[[], float], tolerance: float) -> Row:
    row = {"case": case, "batch": batch, "precision": str(dtype).removeprefix("torch.")}
    try:
        gap = compare()
    except Exception as failure:  # one kernel that does not build must not hide the verdict on the others
        return row | {"passed": False, "failure": f"{type(failure).__name__}: {str(failure)[-500:]}"}
    return row | {"error": gap, "passed": gap < tolerance}


def _with_ties(ours: functools.partial, inputs: list[Tensor]) -> float:
    x, *weights = inputs
    if x.dtype == torch.float16:  # a large batch's weight gradients pass float16's range
        weights = [weight.float() for weight in weights]
    return _compare(ours, [x.mul(4).round().clamp(max=6) / 4, *weights])


def _compiled(ours: functools.partial, inputs: list[Tensor]) -> float:
    return _compare(ours, inputs, step(torch.compile(lambda *t: ours(*t), fullgraph=True), inputs, True)())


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
