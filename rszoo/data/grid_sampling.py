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


def _bounds(side: int, span: int, start: int) -> tuple[int, int]:
    return side * start // GRID, -(-side * (start + span) // GRID)


def _patch(images: Tensor, span: int, row: int, column: int) -> Tensor:
    height, width = images.shape[-2:]
    rows, columns = slice(*_bounds(height, span, row)), slice(*_bounds(width, span, column))
    return F.interpolate(images[..., rows, columns].float(), (height, width), mode="bilinear")


def grid_patches(images: Tensor) -> Iterator[Tensor]:
    """One batch for each patch of the grid, for a vote at test time. The first is the whole image."""
    return (_patch(images, *patch) for patch in PATCHES)


def random_patch_bounds(count: int, side: int, generator: torch.Generator) -> Tensor:
    """Rows of top, bottom, left and right. Every scale is equally likely, and every place at that scale."""
    odds = torch.tensor([(GRID - span + 1) ** -2 for span, _, _ in PATCHES])
    bounds = [(*_bounds(side, span, row), *_bounds(side, span, column)) for span, row, column in PATCHES]
    return torch.tensor(bounds)[torch.multinomial(odds, count, replacement=True, generator=generator)]


def resized_patches(images: Tensor, bounds: Tensor) -> Tensor:
    """Of each square image, the patch within its row of `bounds`, as `grid_patches` gives it."""
    side = images.shape[-1]
    starts, ends = bounds[:, 0::2, None], bounds[:, 1::2, None]  # (batch, axis, 1)
    centres = starts + (torch.arange(side, device=images.device) + 0.5) * (ends - starts) / side
    rows, columns = (centres.clamp(starts + 0.5, ends - 0.5) * (2 / side) - 1).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(columns[:, None], rows[:, :, None]), -1)
    return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
