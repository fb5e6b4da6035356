"""Preparing rows on all cores, since compiling takes most of the time, and then timing each alone."""

import contextlib
import functools
import multiprocessing
import queue
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor

import torch

from benchmarks.speed.parts.race import Measure, Row, Setup, Work
from rszoo.ops.dispatch import failed_kernels

Rows = Callable[[Setup], Iterator[Work]]
_prepared: dict[tuple[int, int], Measure] = {}  # in a worker, by part and row


def _start(setup: Setup) -> None:
    torch.set_num_threads(1)
    torch._inductor.config.compile_threads = 1
    setup.enter()


def _prepare(rows: Rows, setup: Setup, key: tuple[int, int]) -> float:
    began = time.perf_counter()
    _prepared[key] = list(rows(setup))[key[1]]()
    torch.cuda.empty_cache()
    return time.perf_counter() - began


def _measured(measure: Measure) -> Row:
    row = measure()
    # After a kernel has failed, `auto` runs PyTorch, whose time must not pass for the kernel's.
    if "ms" in row and failed_kernels():
        row |= {"passed": False, "failure": f"Kernels given up: {', '.join(sorted(failed_kernels()))}"}
    return row


def _measure(key: tuple[int, int]) -> Row:
    row = _measured(_prepared.pop(key))
    torch.cuda.empty_cache()
    return row


@contextlib.contextmanager
def prepared(parts: Sequence[Rows], setup: Setup, processes: int) -> Iterator[list[list[Measure]]]:
    """For each part, the functions that measure its rows. A row that failed to prepare raises then.

    With one process, each row is prepared here, just before it is measured. With more, the process that
    compiled a row keeps it and times it, because loading a compiled model takes half as long as compiling it.
    """
    works = [list(rows(setup)) for rows in parts]
    if processes == 1:
        yield [[lambda work=work: _measured(work()) for work in part] for part in works]
        return
    keys = [(part, row) for part, rows in enumerate(works) for row in range(len(rows))]
    context, began = multiprocessing.get_context("spawn"), time.perf_counter()  # CUDA cannot fork
    with contextlib.ExitStack() as stack:
        idle: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()
        for _ in range(min(processes, len(keys))):
            idle.put(stack.enter_context(ProcessPoolExecutor(1, context, _start, (setup,))))

        def prepare(key: tuple[int, int]) -> tuple[ProcessPoolExecutor, Future[float]]:
            worker = idle.get()
            try:
                (done := worker.submit(_prepare, parts[key[0]], setup, key)).exception()
            finally:
                idle.put(worker)
            return worker, done

        with ThreadPoolExecutor(processes) as threads:  # the last parts are the longest
            ready = {key: threads.submit(prepare, key) for key in reversed(keys)}
        print(f"Prepared {len(keys)} rows in {time.perf_counter() - began:.0f} s.", file=sys.stderr)

        def measure(key: tuple[int, int]) -> Row:
            worker, done = ready[key].result()
            return {"seconds_to_prepare": done.result()} | worker.submit(_measure, key).result()

        yield [[functools.partial(measure, key) for key in keys if key[0] == p] for p in range(len(parts))]
