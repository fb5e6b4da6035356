"""What the launchers share: how a map lies in memory, and the tile that reads it 16 bytes a thread."""

from torch import Tensor
from triton import next_power_of_2


def options(warps: int) -> dict[str, int]:
    """For a launch. From 3.10 on, Triton fuses a multiply with its add only on request."""
    return {"num_warps": warps, "enable_fp_fusion": True}


def is_channels_last(x: Tensor) -> bool:
    return x.stride(1) == 1


def vector(x: Tensor) -> int:
    """Elements in 16 bytes."""
    return 16 // x.element_size()


def tile(x: Tensor, elements: int, row_bytes: int) -> tuple[int, int]:
    """(places, channels) of about `elements`, up to `row_bytes` long on the side that is contiguous."""
    sides = [next_power_of_2(x.shape[2] * x.shape[3]), next_power_of_2(x.shape[1])]
    inner = int(is_channels_last(x))
    sides[inner] = min(sides[inner], row_bytes // x.element_size())
    sides[1 - inner] = min(sides[1 - inner], elements // sides[inner])
    return sides[0], sides[1]
