"""Images decoded once for many epochs, in bounded memory."""

import os
import tempfile
import weakref

import numpy as np
import torch
from torch import Tensor

from rszoo.data.reading import Reader
from rszoo.data.scenes import SceneSet
from rszoo.errors import RszooError
from rszoo.files import cache_dir
from rszoo.progress import progress

DEFAULT_MEGABYTES = 1024


def memory_bound() -> int:
    """In bytes, from ``$RSZOO_IMAGE_CACHE_MB``."""
    text = os.environ.get("RSZOO_IMAGE_CACHE_MB", str(DEFAULT_MEGABYTES))
    if not text.isdecimal():
        raise RszooError(f"RSZOO_IMAGE_CACHE_MB must be a whole number of megabytes, not {text!r}.")
    return int(text) * 2**20


class ImageCache:
    """Resized images. Those past the memory bound go to a nameless file, which even a kill removes."""

    def __init__(self, scenes: SceneSet, indices: np.ndarray, reader: Reader) -> None:
        size = reader.preprocessing.size
        shape = (size, size, reader.preprocessing.bands)
        self._bytes_each = int(np.prod(shape)) * reader.dtype.itemsize
        self._memory = np.empty((min(len(indices), memory_bound() // self._bytes_each), *shape), reader.dtype)
        self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with progress(f"Decoding {scenes.name}", len(indices)) as advance:
            for position, image in enumerate(reader.images(scenes, indices)):
                if position < len(self._memory):
                    self._memory[position] = image
                else:
                    self._file.write(image.tobytes())
                advance(1)

    def batch(self, positions: np.ndarray) -> Tensor:
        """(batch, bands, size, size), channels-last, for those positions in the cache's `indices`."""
        batch = np.empty((len(positions), *self._memory.shape[1:]), self._memory.dtype)
        for image, position in zip(batch, positions.tolist(), strict=True):
            if position < len(self._memory):
                image[:] = self._memory[position]
            else:
                self._file.seek((position - len(self._memory)) * self._bytes_each)
                self._file.readinto(image.data)
        return torch.from_numpy(batch).permute(0, 3, 1, 2)
