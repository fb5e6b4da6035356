"""Progress bars and notes, on standard error."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from tqdm.auto import tqdm


def _is_quiet() -> bool:
    return os.environ.get("RANK", "0") != "0"


@contextlib.contextmanager
def progress(description: str, total: int, unit: str = "images") -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. The bar appears only if the work takes over a second."""
    interval = 0.2 if sys.stderr.isatty() else 15  # a log file gets a line now and then, not a stream
    with tqdm(
        desc=description, total=total, unit=f" {unit}", delay=1, mininterval=interval, disable=_is_quiet()
    ) as bar:
        yield bar.update


def note(message: str) -> None:
    if not _is_quiet():
        tqdm.write(message, file=sys.stderr)
