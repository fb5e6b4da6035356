"""Decoding on several threads. Pillow, GDAL and hashlib release the interpreter's lock while they work."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import psutil

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(psutil.cpu_count() or 1, 8)
_BUNDLE = 16  # items to a task: a small image decodes in less time than a task takes to hand over


def threaded(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in order, working only a bounded way ahead of the reader."""
    remaining = iter(items)
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: collections.deque = collections.deque()
        while bundle := list(itertools.islice(remaining, _BUNDLE)):
            pending.append(pool.submit(lambda some: [function(item) for item in some], bundle))
            if len(pending) > 2 * _THREADS:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
