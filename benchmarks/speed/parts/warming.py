"""Filling the compilers' caches on all cores, so that the timings, which run alone, need not compile."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks.speed.parts.race import Setup, Work
from rszoo.threads import cores

Rows = Callable[[Setup], Iterator[Work]]


def _start(scratch: str, compile_threads: int) -> None:
    """No choice that is timed on a crowded device may be kept: neither rszoo's races, nor the compiler's."""
    os.environ |= {
        "RSZOO_CACHE": scratch,
        "TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE": "0",
        "TORCHINDUCTOR_COMPILE_THREADS": str(compile_threads),
    }


def _warm(rows: Rows, setup: Setup, row: int, task: int) -> None:
    setup.enter()
    list(rows(setup))[row].warm_ups[task]()
    torch.compiler.reset()
    if setup.on_gpu:
        torch.cuda.empty_cache()


def warm(parts: list[Rows], setup: Setup) -> None:
    """A task that fails costs only time: its row compiles, and reports any fault, when it is measured."""
    tasks = [
        (rows, setup, row, task)
        for rows in parts
        for row, work in enumerate(rows(setup))
        for task in range(len(work.warm_ups))
    ]
    if not tasks:
        return
    workers, began = min(cores(), len(tasks)), time.perf_counter()
    threads = 1 if len(tasks) > 2 * workers else min(4, cores())  # the last of a few long tasks get help
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(workers, context, _start, (scratch, threads)) as pool,
    ):
        failures = list(filter(None, [done.exception() for done in [pool.submit(_warm, *t) for t in tasks]]))
    seconds = time.perf_counter() - began
    print(f"Compiled {len(tasks)} tasks in {seconds:.0f} s, on {workers} processes.", file=sys.stderr)
    if failures:
        print(f"{len(failures)} failed, the first with: {str(failures[0])[-300:]}", file=sys.stderr)
