import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

from rszoo import RszooError
from rszoo.imagery.grid import Grid
from tests.geodata import TRANSFORM

UTM = CRS.from_epsg(32633)
SIDES = st.integers(1, 600)


@given(SIDES, SIDES, st.integers(16, 700), st.integers(16, 700))
def test_windows_cover_each_pixel_once_and_know_where_they_lie(width, height, tile_height, tile_width):
    grid, cover = Grid(UTM, TRANSFORM, width, height), np.zeros((height, width), int)
    windows = grid.windows(tile_height, tile_width)
    for window in windows:
        cover[window.toslices()] += 1
        assert window.col_off % tile_width == window.row_off % tile_height == 0
    assert (cover == 1).all()
    assert sum(window.width * window.height for window in windows) == width * height
    assert grid.window_of(grid.part(windows[-1]).bounds) == windows[-1]


@pytest.mark.parametrize(
    ("code", "transform", "metres"),
    [
        (32633, TRANSFORM, (30, 30)),
        (2263, Affine(100, 0, 1e6, 0, -100, 2e5), (30.48, 30.48)),  # feet
        (4326, Affine(0.001, 0, 10, 0, -0.001, 60), (55.80, 111.41)),
        (3857, Affine(100, 0, 0, 0, -100, 8_399_738), (50.13, 50.04)),  # Mercator at 60° north
    ],
)
def test_pixel_sizes_are_those_on_the_ground(code, transform, metres):
    assert Grid(CRS.from_epsg(code), transform, 2, 2).metres[:, 0] == pytest.approx(metres, abs=0.01)


def test_a_raster_past_the_limit_is_refused():
    with pytest.raises(RszooError, match="past the limit"):
        Grid(UTM, TRANSFORM, 10**6, 10**6)
