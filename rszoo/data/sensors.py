"""How a batch of scenes, (images, bands, side, side), would look through other air or a coarser sensor."""

import functools

import torch
from torch import Tensor
from torch.nn import functional

# A clear sky's path radiance, as a share of a white of 0.275 reflectance, and its transmission, for red,
# green and blue. They are rough, so each image draws its own around them.
_PATH, _TRANSMISSION = torch.tensor([0.073, 0.138, 0.247]), torch.tensor([0.88, 0.83, 0.78])
_HAZED, _COARSENED = 0.6, 0.4  # shares of the images
# The most, in 8-bit steps. JPEG smooths waves and noise away, so rough water would pass for forest.
_GRAIN = 6


def random_haze(count: int, generator: torch.Generator) -> Tensor:
    """Rows of three gains and three offsets that take haze out of 8-bit RGB or add some, and a grain."""

    def between(low: float, high: float, columns: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(count, columns, generator=generator)

    removed, light = between(-0.3, 1.3), 1.25 ** between(-1, 1) * between(0.95, 1.05, 3)
    gains = light / (1 - removed * (1 - _TRANSMISSION))
    path = _PATH * between(0.85, 1.15) * between(0.93, 1.07, 3)
    changed = torch.cat([gains, -255 * removed * path * gains, between(-2, _GRAIN).relu()], 1)
    return torch.where(between(0, 1) < _HAZED, changed, torch.tensor([1.0, 1, 1, 0, 0, 0, 0]))


def hazed(images: Tensor, draws: Tensor, pixels: int) -> Tensor:
    """The grain has so many `pixels` across. It is drawn on the device, as dropout is."""
    grain = torch.randn(len(images), 1, pixels, pixels, device=images.device) * draws[:, 6:, None, None]
    grain = functional.interpolate(grain, images.shape[-1], mode="bilinear")
    return torch.addcmul(draws[:, 3:6, None, None] + grain, images, draws[:, :3, None, None]).clamp_(0, 255)


def random_detail(count: int, pixels: int, coarsest: float, generator: torch.Generator) -> Tensor:
    """The pixels across that each scene of `pixels` keeps, or 0 for all."""
    share, chosen = torch.rand(2, count, generator=generator)
    kept = pixels * torch.lerp(torch.tensor(1 / coarsest), torch.tensor(coarsest**-0.25), share**1.5)
    return kept.round().clamp(min=1) * (chosen < _COARSENED)


def averaging(side: int, pixels: int) -> Tensor:
    """The matrix, (pixels, side), that gives each of fewer pixels the mean of the ground that it covers."""
    edges, own = torch.linspace(0, side, pixels + 1)[:, None], torch.arange(side)
    return (torch.minimum(edges[1:], own + 1) - torch.maximum(edges[:-1], own)).clamp(min=0) * pixels / side


@functools.cache
def _resamplings(side: int, device: torch.device) -> Tensor:
    """For each number of pixels, the matrix that averages a line down to it and enlarges it again."""
    matrices = (
        functional.interpolate(averaging(side, pixels).T[None], side, mode="linear")[0].T
        for pixels in range(1, side + 1)
    )
    return torch.stack([torch.eye(side), *matrices]).to(device)


def coarsened(images: Tensor, pixels: Tensor) -> Tensor:
    """Each image with its own number of `pixels` across. As matrix products, it keeps every shape."""
    matrices = _resamplings(images.shape[-1], images.device)[pixels][:, None]
    return matrices @ images.float() @ matrices.mT
