"""An op beside its plain form: eager in each layout, and compiled."""

import functools
from collections.abc import Iterator

import torch

from benchmarks.speed.parts.cases import Case, error, spread, step
from benchmarks.speed.parts.race import Race, Row, Setup, Work, arithmetic_seconds, compiled, copy_seconds


def time_op(setup: Setup, op: str, backward: bool = False) -> Iterator[Work]:
    chosen = spread(op, setup.size)
    for case in chosen[:1] if setup.tiny else chosen:
        for batch in setup.batches:
            arguments = (setup, case, batch, backward)
            yield Work(functools.partial(_time_case, *arguments), [functools.partial(_warm, *arguments)])


def _dtype(setup: Setup, case: Case) -> torch.dtype:
    return torch.float32 if case.op == "log_covariance" else setup.dtype  # as `eigh` needs


def _warm(setup: Setup, case: Case, batch: int, backward: bool) -> None:
    for layout in case.layouts:
        tensors = case.inputs(batch, layout, _dtype(setup, case), setup.device)
        step(case.ours, tensors, backward)()
        if setup.compile:
            step(compiled(case.plain), tensors, backward)()


def _time_case(setup: Setup, case: Case, batch: int, backward: bool) -> Row:
    dtype = _dtype(setup, case)
    inputs = {layout: case.inputs(batch, layout, dtype, setup.device) for layout in case.layouts}
    race, gap = Race(setup, graphs=case.op != "log_covariance"), 0.0  # no CUDA graph can hold `eigh`
    for layout, tensors in inputs.items():
        got = race.enter(f"rszoo {layout}", step(case.ours, tensors, backward))
        wanted = race.enter(f"eager {layout}", step(case.plain, tensors, backward))
        # In reduced precision the plain CBAM rounds before it takes maxima, which moves their gradients.
        gap = max(gap, error(got[:1], wanted[:1]))
    if setup.compile:
        race.enter("torch.compile", step(compiled(case.plain), inputs[race.best_layout()], backward))
    # Forward reads and writes a map. Backward reads two and writes one, in twice the arithmetic.
    copy = copy_seconds(setup, tensors[0])
    copies, passes = (2.5, 3) if backward else (1, 1)
    row = race.run(max(copy * copies, arithmetic_seconds(setup, case.macs * batch * passes, dtype)))
    row |= {"precision": str(dtype).removeprefix("torch."), "error": gap, "copy_ms": copy * 1000}
    return {"case": str(case), "batch": batch, **row}
