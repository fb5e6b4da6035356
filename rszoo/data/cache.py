"""Images decoded once for many epochs, in bounded memory."""

import os
import tempfile
import weakref

import numpy as np
import torch
from torch import Tensor

from rszoo.cache import cache_dir
from rszoo.data.conversion import Converter
from rszoo.data.scenes import SceneSet
from rszoo.data.transfer import staging, upload
from rszoo.errors import RszooError
from rszoo.progress import progress

DEFAULT_MEGABYTES = 1024
_GPU_SHARE = 0.25  # of its free memory. Training needs the rest.


def memory_bound() -> int:
    """In bytes, from ``$RSZOO_IMAGE_CACHE_MB``."""
    text = os.environ.get("RSZOO_IMAGE_CACHE_MB", str(DEFAULT_MEGABYTES))
    if not text.isdecimal():
        raise RszooError(f"RSZOO_IMAGE_CACHE_MB must be a whole number of megabytes, not {text!r}.")
    return int(text) * 2**20


def _fits(size: int, device: torch.device) -> bool:
    return device.type == "cuda" and size <= _GPU_SHARE * torch.cuda.mem_get_info(device)[0]


class ImageCache:
    """Resized images: on a GPU if all fit there, and else on the host.

    Those past the host's memory bound go to a nameless file, which even a kill removes.
    """

    def __init__(
        self, scenes: SceneSet, indices: np.ndarray, reader: Converter, device: torch.device
    ) -> None:
        size, self._device, self._dtype = reader.preprocessing.size, device, reader.dtype
        blank = torch.from_numpy(np.empty((size, size, reader.preprocessing.bands), reader.dtype))
        self._bytes_each, self._count = blank.nbytes, len(indices)
        if _fits(self._count * blank.nbytes, device):
            self._memory = blank.new_empty(self._count, *blank.shape, device=device)
        else:
            self._memory = blank.new_empty(min(self._count, memory_bound() // blank.nbytes), *blank.shape)
        self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with progress(f"Decoding {scenes.name}", len(indices)) as advance:
            for position, image in enumerate(reader.images(scenes, indices)):
                if position < len(self._memory):
                    self._memory[position] = torch.from_numpy(image)
                else:
                    self._file.write(image.tobytes())
                advance(1)

    def batch(self, positions: np.ndarray) -> Tensor:
        """(batch, bands, size, size) on the device, channels-last, for those positions in `indices`."""
        if self._memory.device.type == self._device.type and len(self._memory) == self._count:
            batch = self._memory.index_select(0, upload(torch.from_numpy(positions), self._device))
        else:
            batch = upload(self._read(positions), self._device)
        return batch.permute(0, 3, 1, 2)

    def _read(self, positions: np.ndarray) -> Tensor:
        batch, memory = (
            staging((len(positions), *self._memory.shape[1:]), self._dtype, self._device),
            self._memory.numpy(),
        )
        for image, position in zip(batch.numpy(), positions.tolist(), strict=True):
            if position < len(memory):
                image[:] = memory[position]
            else:
                self._file.seek((position - len(memory)) * self._bytes_each)
                self._file.readinto(image.data)
        return batch
