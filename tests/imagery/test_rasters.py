import contextlib

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

from rszoo import RszooError
from rszoo.imagery.grid import Grid
from rszoo.imagery.opening import open_for_one_pass, open_on_grid
from rszoo.imagery.windows import map_windows
from tests.geodata import TRANSFORM, write_raster

GRID = Grid(CRS.from_epsg(32633), TRANSFORM, 20, 20)


def read(path):
    with open_for_one_pass(path) as raster:
        return raster.read().floats()


def test_a_fourth_band_tagged_alpha_is_data_unless_it_looks_like_transparency(tmp_path):
    values = np.random.default_rng(0).integers(0, 200, (4, 20, 20), np.uint8)
    assert (read(write_raster(tmp_path / "nir.tif", values)) == values).all()
    values[3] = 255 * (np.arange(20) > 4)
    found = read(write_raster(tmp_path / "rgba.tif", values))
    assert np.isnan(found[..., :5]).all()
    assert (found[..., 5:] == values[:3, :, 5:]).all()


@pytest.mark.parametrize("marking", ["nodata", "mask", "nan"])
@pytest.mark.parametrize("resampling", ["nearest", "bilinear"])
def test_missing_data_stays_missing_on_another_grid(tmp_path, marking, resampling):
    valid = np.broadcast_to(np.arange(10) > 2, (10, 10))
    values = np.where(valid, 7, np.nan if marking == "nan" else -9999).astype("f4")
    options = {"nodata": {"nodata": -9999}, "mask": {"mask": valid}, "nan": {}}[marking]
    coarse = Affine(60, 0, TRANSFORM.c, 0, -60, TRANSFORM.f)
    path = write_raster(tmp_path / "a.tif", values, transform=coarse, **options)
    with open_on_grid(path, GRID, None, resampling) as raster:
        found = raster.read().floats()[0]
    assert np.isnan(found[:, :6]).all()
    assert (found[:, 7:] == 7).all()


@pytest.mark.parametrize("layout", [{}, {"tiled": True}, {"compress": "deflate"}])
def test_a_file_that_is_cut_short_is_named(tmp_path, layout):
    path = write_raster(tmp_path / "half.tif", np.random.default_rng(0).random((300, 300), "f4"), **layout)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(RszooError, match=r"half\.tif is damaged"):
        read(path)


def test_windows_come_in_order_and_are_not_computed_far_ahead():
    windows, started = GRID.windows(2), []
    with map_windows(lambda _, window: started.append(window), contextlib.nullcontext, windows, 2) as results:
        for count, (window, _) in enumerate(results):
            assert window == windows[count]
            assert len(started) <= count + 10
