"""An op beside its plain form: eager in each layout, and compiled."""

import functools
from collections.abc import Iterator

import torch

from benchmarks.speed.parts.cases import Case, error, spread, step
from benchmarks.speed.parts.race import (
    Measure,
    Race,
    Row,
    Setup,
    Work,
    arithmetic_seconds,
    compiled,
    copy_seconds,
)


def time_op(setup: Setup, op: str, backward: bool = False) -> Iterator[Work]:
    chosen = spread(op, setup.size)
    for case in chosen[:1] if setup.tiny else chosen:
        for batch in setup.batches:
            yield functools.partial(_prepare, setup, case, batch, backward)


def _prepare(setup: Setup, case: Case, batch: int, backward: bool) -> Measure:
    dtype = torch.float32 if case.op == "log_covariance" else setup.dtype  # as `eigh` needs
    inputs = {layout: case.inputs(batch, layout, dtype, setup.device) for layout in case.layouts}
    race, gap = Race(setup, graphs=case.op != "log_covariance"), 0.0  # no CUDA graph can hold `eigh`
    for layout, tensors in inputs.items():
        got = race.enter(f"rszoo {layout}", step(case.ours, tensors, backward))
        wanted = race.enter(f"eager {layout}", step(case.plain, tensors, backward))
        # In reduced precision the plain CBAM rounds before it takes maxima, which moves their gradients.
        gap = max(gap, error(got[:1], wanted[:1]))
    for layout in (inputs if setup.on_gpu else [race.best_layout()]) if setup.compile else ():
        race.enter(f"torch.compile {layout}", step(compiled(case.plain), inputs[layout], backward))

    def measure() -> Row:
        # Forward reads and writes a map. Backward reads two and writes one, in twice the arithmetic.
        copy = copy_seconds(setup, tensors[0])
        copies, passes = (2.5, 3) if backward else (1, 1)
        row = race.run(max(copy * copies, arithmetic_seconds(setup, case.macs * batch * passes, dtype)))
        row |= {"precision": str(dtype).removeprefix("torch."), "error": gap, "copy_ms": copy * 1000}
        return {"case": str(case), "batch": batch, **row}

    return measure
