"""How many images a model takes at a time, and how much tuning a job repays."""

import torch

_SCENE = 224**2  # pixels
# Seconds of a GPU's work on a job. An estimate: compiling takes a minute or two, and may save a third.
COMPILING_PAYS = 300


def batch_size_for(device: torch.device, size: int) -> int:
    """For inference: as many pixels as 16 images of 224 px on a CPU, or 128 on a GPU. A power of two."""
    count = max(1, min(256, (16 if device.type == "cpu" else 128) * _SCENE // size**2))
    return 1 << count.bit_length() - 1


def tuning_pays(images: int, size: int) -> bool:
    """Whether `optimize` saves more on this many images than its rewrites and checks cost."""
    return images * size**2 > 20 * _SCENE


def racing_pays(images: int, size: int) -> bool:
    """On a smaller job, setting up another runtime than PyTorch costs more than it saves."""
    return images * size**2 > 1000 * _SCENE
