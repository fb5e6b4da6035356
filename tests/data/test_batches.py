import numpy as np
import torch
from torch.nn import functional

from rszoo.data import augment
from rszoo.data.cache import ImageCache
from rszoo.data.conversion import Converter
from rszoo.data.sensors import coarsened
from rszoo.data.sources import open_scenes
from rszoo.weights.description import Preprocessing


def test_images_past_the_memory_bound_come_back_the_same(tints, monkeypatch):
    monkeypatch.setenv("RSZOO_IMAGE_CACHE_MB", "1")
    scenes, reader = open_scenes(tints), Converter(Preprocessing(160, (0.5,) * 3, (0.2,) * 3))
    indices, positions = np.arange(30)[::-1], np.random.default_rng(0).permutation(30)
    cache = ImageCache(scenes, indices, reader, torch.device("cpu"))
    assert 0 < cache._memory.nbytes <= 2**20 < 30 * 160 * 160 * 3
    assert torch.equal(cache.batch(positions), next(reader.batches(scenes, indices[positions], 30)))


def test_the_eight_turns_differ_and_each_image_gets_its_own():
    image, whole = torch.arange(18).view(1, 2, 3, 3), augment.Augmentation(3)
    turned = whole(image.repeat(8, 1, 1, 1), whole.draw(3, torch.arange(8), torch.Generator()))
    assert len(turned.flatten(1).unique(dim=0)) == 8
    assert all(torch.equal(turned[[k]], augment.turn(image, k)) for k in range(8))


def test_a_crop_is_a_turned_window_of_its_own_image():
    images, crop = torch.arange(50 * 2 * 36).view(50, 2, 6, 6), augment.Augmentation(4)
    draws = crop.draw(6, torch.arange(50) % 8, torch.Generator().manual_seed(0))
    assert len(draws[:, :2].unique(dim=0)) == 9
    for image, got, (top, left, turn) in zip(
        images, crop(images, draws), draws[:, :3].long().tolist(), strict=True
    ):
        assert torch.equal(got, augment.turn(image[:, top : top + 4, left : left + 4], turn))


def test_saturation_keeps_the_grey_and_scales_the_rest():
    images, vivid = (
        torch.tensor([110, 100, 90]).view(1, 3, 1, 1).repeat(99, 1, 1, 1),
        augment.Augmentation(1, 2),
    )
    red, green, _ = vivid(images, vivid.draw(1, torch.zeros(99), torch.Generator())).flatten(1).T
    assert (green == 100).all() and 105 <= red.min() < 106 and 119 < red.max() <= 120


def test_coarser_pixels_are_means_over_the_ground():
    images = torch.rand(2, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    same, coarse = coarsened(images, torch.tensor([0, 4]))
    expected = functional.interpolate(functional.avg_pool2d(images[1:], 3), 12, mode="bilinear")[0]
    assert torch.equal(same, images[0])
    torch.testing.assert_close(coarse, expected)
