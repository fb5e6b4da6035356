from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

from rszoo import RszooError
from rszoo.imagery.grid import Grid
from rszoo.inference.maps.tiling import Tiling, natural_tile
from rszoo.weights.description import Description, Preprocessing

UCM = Description(Preprocessing(144, (0,), (1,)), scene_pixels=256, scene_metres=78.03, coarsest=4)


def grid(pixel=1.0, crs="EPSG:32633", top=5e6, shape=(999, 999)):
    return Grid(crs and CRS.from_user_input(crs), Affine(pixel, 0, 0, 0, -pixel, top), *shape[::-1])


@given(st.tuples(*[st.integers(1, 70)] * 2), st.tuples(*[st.integers(8, 30)] * 2), st.floats(0, 0.9))
def test_a_cell_sums_the_tiles_over_it_by_area(shape, tile, overlap):
    tiling = Tiling.of(grid(shape=shape), tile, overlap)
    down, across = tiling.down, tiling.across
    values = np.random.default_rng(0).random((down.tiles, across.tiles, 2)) + 0.1
    painted = np.zeros((shape[0] + 2 * tile[0], shape[1] + 2 * tile[1], 2))
    for row, column in np.ndindex(values.shape[:2]):
        top, left = row * down.stride, column * across.stride
        assert top < shape[0] and left < shape[1]
        painted[top : top + tile[0], left : left + tile[1]] += values[row, column]
    assert painted[: shape[0], : shape[1]].all()
    cells = painted[: down.cells * down.stride, : across.cells * across.stride]
    expected = cells.reshape(down.cells, down.stride, across.cells, across.stride, 2).mean((1, 3))
    np.testing.assert_allclose(list(tiling.blend(values)), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("raster", "expected"),
    [
        (grid(0.3), (256, 256)),
        (grid(0.6), (130, 130)),
        (grid(2, "EPSG:2229", 2e6), (128, 128)),  # feet
        (grid(1e-5, "EPSG:4326", 60), (70, 140)),
        (grid(0.6, None), (256, 256)),
    ],
)
def test_a_tile_covers_the_ground_of_a_training_scene(raster, expected):
    assert natural_tile(raster, UCM, "a.tif") == expected


def test_limits():
    with pytest.raises(RszooError, match=r"78\.03 m.* to 1\.22 m.* are 1\.5 m.*--tile"):
        natural_tile(grid(1.5), UCM, "a.tif")
    with pytest.raises(RszooError, match=r" to 0\.381 m"):
        natural_tile(grid(0.6), replace(UCM, coarsest=None), "a.tif")
    for shape, side, overlap, message in (
        ((9, 9), 64, 32, "share of the tile"),
        ((9, 9), 0, 0, "side must be"),
        ((100_000, 100_000), 8, 0, "limit"),
    ):
        with pytest.raises(RszooError, match=message):
            Tiling.of(grid(shape=shape), (side, side), overlap)
