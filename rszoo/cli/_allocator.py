"""Keeping freed memory during training on a CPU.

glibc hands each large block back to the system when it is freed, so every step pays again for the page faults
of all its feature maps: `rszoo train` takes 53 s for three epochs of MobileNetV3 on half of UC Merced, and
40 s with this, on two cores (AVX2). It changes the whole process, so only the command line uses it.
"""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        # The default, and the thresholds that glibc reaches by itself once large blocks have been freed.
        for option, value in ((_MMAP_MAX, 65536), (_MMAP_THRESHOLD, 2**25), (_TRIM_THRESHOLD, 2**26)):
            libc.mallopt(option, value)
        libc.malloc_trim(0)
