"""Working through a raster window by window, on all cores."""

import contextlib
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from rasterio.windows import Window
from threadpoolctl import threadpool_limits

from rszoo.threads import cores, in_order_from


@contextlib.contextmanager
def map_windows[Source, Result](
    work: Callable[[Source, Window], Result],
    open_source: Callable[[], contextlib.AbstractContextManager[Source]],
    windows: Sequence[Window],
    threads: int | None = None,
    ahead: int = 4,
) -> Iterator[Iterator[tuple[Window, Result]]]:
    """Run `work` on each window on all cores, and give the results in order, `ahead` for each at most.

    An open raster serves one thread at a time, so `open_source` is called once for each.
    """
    count = max(min(threads or cores(), len(windows)), 1)
    sources: queue.SimpleQueue[Source] = queue.SimpleQueue()

    def run(window: Window) -> tuple[Window, Result]:
        source = sources.get()
        try:
            return window, work(source, window)
        finally:
            sources.put(source)

    with contextlib.ExitStack() as stack:
        for _ in range(count):
            sources.put(stack.enter_context(open_source()))
        stack.enter_context(threadpool_limits(1, "blas"))  # BLAS threads would fight ours for the same cores
        yield in_order_from(stack.enter_context(ThreadPoolExecutor(count)), run, windows, ahead * count)
