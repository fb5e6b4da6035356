"""Decoding on all cores. Pillow, GDAL and hashlib release the interpreter's lock while they work."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_BUNDLE = 16  # items to a task: a small image decodes in less time than a task takes to hand over


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order_from[Item, Result](
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `pool.map`, but with only so many results made `ahead` of their reader."""
    pending: collections.deque = collections.deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def threaded[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on all cores."""
    bundles = itertools.batched(items, _BUNDLE)
    with ThreadPoolExecutor(cores()) as pool:
        for results in in_order_from(pool, lambda some: list(map(function, some)), bundles, 2 * cores()):
            yield from results
