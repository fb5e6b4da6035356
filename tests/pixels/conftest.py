from types import SimpleNamespace

import numpy as np
import pytest

from rszoo import pixels
from tests.geodata import square, write_raster, write_vectors


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """48 × 48 pixels in three upright stripes, with four labelled 4 × 4 squares in each, and a model."""
    folder = tmp_path_factory.mktemp("scene")
    classes = ["crop", "forest", "water"]
    truth = np.broadcast_to(np.arange(48) // 16, (48, 48))
    means = np.array([[10, 20, 30], [30, 10, 20], [20, 30, 10], [5, 5, 9], [1, 9, 5]], "f4")
    values = means[:, truth] + np.random.default_rng(0).standard_normal((5, 48, 48), "f4")
    bands = ["green", "red", "nir", "dem", "ndvi"]
    shapes = [square(16 * index + 6, row, 4) for index in range(3) for row in (4, 16, 28, 40)]
    names = [name for name in classes for _ in range(4)]
    stack = write_raster(folder / "stack.tif", values, bands)
    labels = write_vectors(folder / "labels.gpkg", shapes, {"cover": names})
    model = pixels.train(stack, folder / "model", labels=labels, method="max-likelihood")["model"]
    class_map = pixels.classify(model, stack, folder / "map.tif")["map"]
    return SimpleNamespace(**locals())
