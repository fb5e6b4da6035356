"""Copies to and from a GPU that overlap its work, and make the host wait only for a result that it reads."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor


def staging(shape: Sequence[int], dtype: np.dtype, device: torch.device) -> Tensor:
    """Empty host memory to fill and `upload`. A GPU can copy from it without the host's help."""
    kind = torch.from_numpy(np.empty(0, dtype)).dtype
    return torch.empty(tuple(shape), dtype=kind, pin_memory=device.type == "cuda")


@functools.cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`. The copy runs beside the work that is queued there, and later work follows it."""
    if device.type != "cuda":
        return tensor.to(device)
    copying, computing = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        moved = tensor.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    moved.record_stream(computing)  # or its memory could serve the next copy while it is still being read
    return moved


def upload_images(images: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Images shaped (size, size, bands) as one channels-last batch, (batch, bands, size, size)."""
    batch = staging((len(images), *images[0].shape), images[0].dtype, device)
    np.stack(images, out=batch.numpy())
    return upload(batch, device).permute(0, 3, 1, 2)


def download(tensor: Tensor) -> Callable[[], np.ndarray]:
    """Start a copy to the host, and return the function that waits for it."""
    if not tensor.is_cuda:
        return tensor.cpu().numpy
    pinned = tensor.to("cpu", non_blocking=True)
    copied = torch.cuda.current_stream(tensor.device).record_event()

    def wait() -> np.ndarray:
        copied.synchronize()
        return pinned.numpy().copy()  # the caller may keep it, and pinned memory is scarce

    return wait
