"""Augmentation of whole batches (batch, bands, size, size), on their device, by a CPU generator."""

import torch
from torch import Tensor

from rszoo.data.scenes import TURNS


def turn(images: Tensor, orientation: int) -> Tensor:
    """One of the eight rotations and mirror images. 0 is the batch as it is."""
    mirrored, quarters = divmod(orientation, 4)
    return (images.flip(-1) if mirrored else images).rot90(quarters, (-2, -1))


def turn_each(images: Tensor, orientations: Tensor) -> Tensor:
    turned = torch.empty_like(images)
    for orientation in range(TURNS):
        chosen = (orientations == orientation).nonzero()[:, 0].to(images.device)
        turned[chosen] = turn(images[chosen], orientation)
    return turned


def random_crops(images: Tensor, side: int, generator: torch.Generator) -> Tensor:
    """A square from a random place in each image, at the same scale."""
    top, left = torch.randint(images.shape[-1] - side + 1, (2, len(images)), generator=generator)
    windows = images.permute(0, 2, 3, 1).unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
    return windows[torch.arange(len(images)), top, left].permute(0, 3, 1, 2)


def random_saturation(images: Tensor, most: float, generator: torch.Generator) -> Tensor:
    """Multiply the saturation of 8-bit RGB images by factors between 1/`most` and `most`."""
    factors = most ** (2 * torch.rand(len(images), 1, 1, 1, generator=generator) - 1)
    colour = images.float()
    return torch.lerp(colour.mean(1, keepdim=True), colour, factors.to(images.device)).clamp_(0, 255)
