"""The Lie Group paper's multi-scale sampling: patches on a uniform grid, each resized to the whole image.

The paper gives neither sizes nor spacing. Patches keep the batch's shape and scale of values, as floats.
"""

import itertools
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

GRID = 4  # spacings in the side of an image
SPANS = (4, 3, 2)  # the sides of the patches, in spacings
# (span, row, column): the whole image, 4 patches of three quarters, and 9 of a half.
PATCHES = tuple((span, *at) for span in SPANS for at in itertools.product(range(GRID - span + 1), repeat=2))


def _patch(images: Tensor, span: int, row: int, column: int) -> Tensor:
    height, width = images.shape[-2:]
    rows, columns = (
        slice(side * start // GRID, -(-side * (start + span) // GRID))
        for side, start in ((height, row), (width, column))
    )
    return F.interpolate(images[..., rows, columns].float(), (height, width), mode="bilinear")


def grid_patches(images: Tensor) -> Iterator[Tensor]:
    """One batch for each patch of the grid, for a vote at test time. The first is the whole image."""
    return (_patch(images, *patch) for patch in PATCHES)


def random_grid_patches(images: Tensor, generator: torch.Generator) -> Tensor:
    """One patch of each image. Every scale is equally likely, and so is every place at that scale."""
    odds = torch.tensor([(GRID - span + 1) ** -2 for span, _, _ in PATCHES])
    drawn = torch.multinomial(odds, len(images), replacement=True, generator=generator)
    images = images.float()
    patches = torch.empty_like(images)
    for index in drawn.unique().tolist():
        chosen = (drawn == index).nonzero()[:, 0].to(images.device)
        patches[chosen] = _patch(images[chosen], *PATCHES[index])
    return patches
