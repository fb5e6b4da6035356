import numpy as np
import torch

from rszoo.data import augment
from rszoo.data.cache import ImageCache
from rszoo.data.catalogue import open_scenes
from rszoo.data.reading import Reader
from rszoo.weights.description import Preprocessing


def test_images_past_the_memory_bound_come_back_the_same(tints, monkeypatch):
    monkeypatch.setenv("RSZOO_IMAGE_CACHE_MB", "1")
    scenes, reader = open_scenes(tints), Reader(Preprocessing(160, (0.5,) * 3, (0.2,) * 3))
    indices, positions = np.arange(30)[::-1], np.random.default_rng(0).permutation(30)
    cache = ImageCache(scenes, indices, reader)
    assert 0 < cache._memory.nbytes <= 2**20 < 30 * 160 * 160 * 3
    assert torch.equal(cache.batch(positions), next(reader.batches(scenes, indices[positions], 30)))


def test_the_eight_turns_differ_and_each_image_gets_its_own():
    image = torch.arange(18).view(1, 2, 3, 3)
    turned = augment.turn_each(image.repeat(8, 1, 1, 1), torch.arange(8))
    assert len(turned.flatten(1).unique(dim=0)) == 8
    assert all(torch.equal(turned[[k]], augment.turn(image, k)) for k in range(8))


def test_a_crop_is_a_window_of_its_own_image():
    images = torch.arange(50 * 2 * 36).view(50, 2, 6, 6)
    crops = augment.random_crops(images, 4, torch.Generator().manual_seed(0))
    corners = [divmod(int(crop[0, 0, 0]) % 72, 6) for crop in crops]
    assert len(set(corners)) == 9
    for image, crop, (top, left) in zip(images, crops, corners, strict=True):
        assert torch.equal(crop, image[:, top : top + 4, left : left + 4])
