"""Augmentation of whole batches, (batch, bands, size, size), on their device.

The host draws a row of numbers for each image. The device does the rest, by operations whose shapes do not
depend on those numbers, so nothing waits and a CUDA graph can hold it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from rszoo.data.grid_sampling import random_patch_bounds, resized_patches
from rszoo.data.sensors import coarsened, hazed, random_detail, random_haze


def turn(images: Tensor, orientation: int) -> Tensor:
    """One of the eight rotations and mirror images. 0 is the batch as it is."""
    mirrored, quarters = divmod(orientation, 4)
    return (images.flip(-1) if mirrored else images).rot90(quarters, (-2, -1))


def crop_and_turn(images: Tensor, side: int, top: Tensor, left: Tensor, orientation: Tensor) -> Tensor:
    """`turn` of a square of each image, in one gather. The last three arguments are shaped (batch, 1)."""
    batch, bands, height, width = images.shape
    forward, quarters = torch.arange(side, device=images.device), orientation % 4
    backward, transposed = side - 1 - forward, quarters % 2 == 1
    reversed_columns = ((quarters == 1) | (quarters == 2)) ^ (orientation >= 4)
    first_row = torch.arange(batch, device=images.device)[:, None] * height + top
    rows = (first_row + torch.where(quarters >= 2, backward, forward)) * width
    columns = left + torch.where(reversed_columns, backward, forward)
    down, across = torch.where(transposed, columns, rows), torch.where(transposed, rows, columns)
    pixels = images.permute(0, 2, 3, 1).reshape(-1, bands)
    gathered = pixels.index_select(0, (down[:, :, None] + across[:, None]).flatten())
    return gathered.view(batch, side, side, bands).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Augmentation:
    side: int  # of the random crops, which keep the scale
    saturation: float = 1.0  # of 8-bit RGB is multiplied by factors between 1/this and this
    grid_sampling: bool = False
    haze: bool = False  # of 8-bit RGB is added or removed
    coarsest: float = 1.0  # some images get pixels up to so many times larger
    detail: int = 0  # the scenes' own pixels across a crop

    def draw(self, size: int, orientations: Tensor, generator: torch.Generator) -> Tensor:
        """For each image of `size` px: top, left, orientation, saturation, grid patch, detail and haze."""
        count = len(orientations)
        draws = torch.zeros(count, 16)
        draws[:, 2] = orientations
        if self.side < size:
            draws[:, :2] = torch.randint(size - self.side + 1, (2, count), generator=generator).T
        if self.saturation > 1:
            draws[:, 3] = self.saturation ** (2 * torch.rand(count, generator=generator) - 1)
        if self.grid_sampling:
            draws[:, 4:8] = random_patch_bounds(count, self.side, generator)
        if self.coarsest > 1:
            draws[:, 8] = random_detail(count, min(self.detail, self.side), self.coarsest, generator)
        if self.haze:
            draws[:, 9:] = random_haze(count, generator)
        return draws

    def __call__(self, images: Tensor, draws: Tensor) -> Tensor:
        images = crop_and_turn(images, self.side, *draws[:, :3].long().split(1, 1))
        if self.saturation > 1:
            colour = images.float()
            images = torch.lerp(colour.mean(1, keepdim=True), colour, draws[:, 3, None, None, None])
            images = images.clamp_(0, 255)
        if self.haze:
            images = hazed(images.float(), draws[:, 9:], min(self.detail, self.side))
        if self.coarsest > 1:
            images = coarsened(images, draws[:, 8].long())
        return resized_patches(images, draws[:, 4:8]) if self.grid_sampling else images
