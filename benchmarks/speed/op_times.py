"""An op beside its plain form: eager in each layout, and compiled."""

from collections.abc import Iterator

import torch

from benchmarks.speed.cases import Case, cases, error, spread, step
from benchmarks.speed.race import Race, Row, Setup, arithmetic_seconds, copy_seconds


def time_op(setup: Setup, op: str, backward: bool = False) -> Iterator[Row]:
    chosen = (cases if setup.on_gpu else spread)(op, setup.size)
    for case in chosen[:1] if setup.tiny else chosen:
        for batch in setup.batches:
            yield {"case": str(case), "batch": batch, **_time_case(setup, case, batch, backward)}


def _time_case(setup: Setup, case: Case, batch: int, backward: bool) -> Row:
    spectral = case.op == "log_covariance"  # `eigh` needs float32, and cannot be part of a CUDA graph
    dtype = torch.float32 if spectral else setup.dtype
    inputs = {layout: case.inputs(batch, layout, dtype, setup.device) for layout in case.layouts}
    race, gap = Race(setup, graphs=not spectral), 0.0
    for layout, tensors in inputs.items():
        got = race.enter(f"rszoo {layout}", step(case.ours, tensors, backward))
        wanted = race.enter(f"eager {layout}", step(case.plain, tensors, backward))
        # In reduced precision the plain CBAM rounds before it takes maxima, which moves their gradients.
        gap = max(gap, error(got[:1], wanted[:1]))
    if setup.compile:
        torch.compiler.reset()
        compiled = torch.compile(case.plain, dynamic=False)
        race.enter("torch.compile", step(compiled, inputs[race.best_layout()], backward))
    # Forward reads and writes a map. Backward reads two and writes one, in twice the arithmetic.
    copy = copy_seconds(setup, tensors[0])
    copies, passes = (2.5, 3) if backward else (1, 1)
    row = race.run(max(copy * copies, arithmetic_seconds(setup, case.macs * batch * passes, dtype)))
    return row | {"precision": str(dtype).removeprefix("torch."), "error": gap, "copy_ms": copy * 1000}
