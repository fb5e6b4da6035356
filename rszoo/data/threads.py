"""Decoding on all cores. Pillow, GDAL and hashlib release the interpreter's lock while they work."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BUNDLE = 16  # items to a task: a small image decodes in less time than a task takes to hand over


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threaded(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in order, working only a bounded way ahead of the reader."""
    remaining, threads = iter(items), cores()
    with ThreadPoolExecutor(threads) as pool:
        pending: collections.deque = collections.deque()
        while bundle := list(itertools.islice(remaining, _BUNDLE)):
            pending.append(pool.submit(lambda some: [function(item) for item in some], bundle))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
