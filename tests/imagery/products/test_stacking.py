import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.control import GroundControlPoint

from rszoo import RszooError, pixels
from rszoo.imagery.products import derived, stacking
from tests.geodata import (
    CRS,
    LEFT,
    TOP,
    TRANSFORM,
    read_bands,
    read_raster,
    square,
    write_raster,
    write_vectors,
)

VALUES = np.arange(1, 1601, dtype="f4").reshape(40, 40)


@pytest.fixture
def band(tmp_path):
    return write_raster(tmp_path / "band.tif", VALUES)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.tif"


@pytest.fixture
def dem(tmp_path):
    """A plane that rises 3 m in 10 to the east and 4 to the north, on a coarse grid in degrees."""
    lon, lat = np.meshgrid(14.99 + 0.001 * (np.arange(40) + 0.5), 45.16 - 0.001 * (np.arange(30) + 0.5))
    x, y = np.array(rasterio.warp.transform("EPSG:4326", CRS, lon.ravel(), lat.ravel())).reshape(2, 30, 40)
    heights = (1000 + 0.3 * (x - LEFT) + 0.4 * (y - TOP)).astype("f4")
    return write_raster(
        tmp_path / "dem.tif", heights, crs="EPSG:4326", transform=Affine(0.001, 0, 14.99, 0, -0.001, 45.16)
    )


@pytest.mark.parametrize("block", [512, 16])
def test_a_dem_in_degrees_is_interpolated_onto_the_bands_without_seams(band, dem, out, monkeypatch, block):
    monkeypatch.setattr(stacking, "BLOCK", block)
    pixels.stack(band, out, dem=dem, slope=True, compress=block == 16)
    bands, (rows, columns) = read_bands(out), np.mgrid[:40, :40] + 0.5
    assert (bands["band"] == VALUES).all()
    assert bands["dem"] == pytest.approx(1000 + 9 * columns - 12 * rows, abs=0.05)
    assert bands["slope"] == pytest.approx(np.degrees(np.arctan(0.5)), abs=0.05)


def test_packed_heights_become_metres(band, out, tmp_path):
    dem = write_raster(tmp_path / "dem.tif", np.full((40, 40), 1234, np.int16))
    with rasterio.open(dem, "r+") as dataset:
        dataset.scales, dataset.offsets = (0.1,), (500,)
    pixels.stack(band, out, dem=dem)
    assert read_bands(out)["dem"] == pytest.approx(623.4)


def test_slope_holds_up_to_the_edge_of_the_dem():
    heights = np.pad(np.tile(30.0 * np.arange(4), (3, 1)), 1, constant_values=np.nan)
    assert derived.slope(heights, np.full((2, 3), 30.0)) == pytest.approx(45)


def test_ndvi_stays_in_range_over_dark_water():
    assert derived.ndvi(np.array([0.02, 0, np.nan]), np.array([-0.019, 0, 1])) == pytest.approx(
        [-1, 0, np.nan], nan_ok=True
    )


def test_reprojection_keeps_each_value_in_its_place(band, out):
    pixels.stack(band, out, crs="EPSG:3035")
    x, y = rasterio.warp.transform(CRS, "EPSG:3035", [LEFT + 30 * 10.5], [TOP - 30 * 20.5])
    with rasterio.open(out) as dataset:
        assert (dataset.crs.to_epsg(), dataset.res) == (3035, (30, 30))
        assert next(dataset.sample(zip(x, y, strict=True))) == VALUES[20, 10]


def test_cropping_keeps_the_pixels_and_masks_outside_the_area(band, out, tmp_path):
    pixels.stack(band, out, bounds=square(5, 10, 8).bounds)
    assert (read_raster(out)[0] == VALUES[10:18, 5:13]).all()
    area = write_vectors(tmp_path / "a.gpkg", [shapely.difference(square(5, 10, 8), square(5, 10, 2))], {})
    assert pixels.stack(band, out, area=area)["valid_pixels"] == 60
    assert np.isnan(read_raster(out)[0, :2, :2]).all()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("embedded", [False, True])
def test_control_points_turn_a_raw_image_north_up(tmp_path, out, embedded):
    # The image is transposed: its columns run south.
    points = [(column, row, LEFT + 30 * row, TOP - 30 * column) for column in (0, 40) for row in (0, 40)]
    table = tmp_path / "points.csv"
    table.write_text("Column;Row;X;Y\n" + "\n".join(";".join(map(str, point)) for point in points))
    own = {"gcps": [GroundControlPoint(row, column, x, y) for column, row, x, y in points]}
    raw = write_raster(tmp_path / "raw.tif", VALUES.T, transform=None, **(own if embedded else {"crs": None}))
    pixels.stack(raw, out, **({} if embedded else {"gcps": table, "gcp_crs": CRS}))
    with rasterio.open(out) as dataset:
        assert dataset.transform.almost_equals(TRANSFORM)
        assert (dataset.read(1) == VALUES).all()


def test_mistakes_are_named_and_write_nothing(band, out, tmp_path):
    far = write_raster(tmp_path / "far.tif", VALUES, transform=Affine(30, 0, LEFT + 9000, 0, -30, TOP))
    unplaced = write_raster(tmp_path / "unplaced.tif", VALUES, crs=None)
    (tmp_path / "line.csv").write_text("col,row,x,y\n0,0,0,0\n1,1,1,1\n2,2,2,2\n")
    mistakes = {
        "far.tif lies outside": {"dem": far},
        "unplaced.tif has no CRS": {"dem": unplaced},
        "--slope needs --dem": {"slope": True},
        "--bounds lies outside": {"bounds": (0, 0, 9, 9)},
        "not a CRS": {"crs": "utm"},
        "past the limit": {"resolution": 1e-4},
        "not on one line": {"gcps": tmp_path / "line.csv"},
        "Unknown band 'red'": {"bands": ["red"]},
        "2 names": {"names": ["a", "b"]},
    }
    for message, options in mistakes.items():
        with pytest.raises(RszooError, match=message):
            pixels.stack(band, out, **options)
    assert not list(tmp_path.glob("*out.tif"))
    with pytest.raises(RszooError, match="also an input"):
        pixels.stack(band, far, dem=far)
