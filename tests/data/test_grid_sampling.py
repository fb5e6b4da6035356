import pytest
import torch

from rszoo.data.grid_sampling import grid_patches, random_patch_bounds, resized_patches


def random_grid_patches(images, generator):
    return resized_patches(images, random_patch_bounds(len(images), images.shape[-1], generator).float())


def coordinates(height, width):
    return torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"))[None]


def extent(patch):
    return tuple(round(float(bound)) for band in patch for bound in (band.min(), band.max()))


def test_the_grid_covers_three_scales():
    images = coordinates(16, 32)
    patches = list(grid_patches(images))
    assert torch.equal(patches[0], images.float())
    assert [extent(patch[0]) for patch in patches] == [
        (4 * row, 4 * (row + span) - 1, 8 * column, 8 * (column + span) - 1)
        for span in (4, 3, 2)
        for row in range(5 - span)
        for column in range(5 - span)
    ]


def test_random_patches_are_seeded_grid_patches_with_even_scales():
    images = coordinates(16, 16).expand(600, -1, -1, -1)
    first, again = (random_grid_patches(images, torch.Generator().manual_seed(0)) for _ in range(2))
    assert torch.equal(first, again)
    extents = [extent(patch) for patch in first]
    assert set(extents) == {extent(patch[0]) for patch in grid_patches(images[:1])}
    sides = [bottom - top + 1 for top, bottom, _, _ in extents]
    assert all(160 < sides.count(side) < 240 for side in (16, 12, 8))


def test_a_random_patch_has_the_values_of_the_grids():
    image = torch.randn(1, 2, 11, 11)
    grid = torch.cat(list(grid_patches(image)))
    for patch in random_grid_patches(image.expand(50, -1, -1, -1), torch.Generator()):
        assert (grid - patch).flatten(1).abs().amax(1).min() < 1e-5


@pytest.mark.parametrize("shape", [(3, 4, 7, 7), (2, 1, 1, 1)])
def test_each_image_keeps_its_place_and_values(shape):
    values = 3000.0 * torch.arange(1, shape[0] + 1).view(-1, 1, 1, 1).expand(shape)
    images = values.to(torch.uint16)
    for patches in (random_grid_patches(images, torch.Generator()), *grid_patches(images)):
        torch.testing.assert_close(patches, values)
