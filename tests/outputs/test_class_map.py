import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from rasterio.crs import CRS

from rszoo.imagery.grid import Grid
from rszoo.labels.raster_names import read_class_names
from rszoo.outputs.class_map import write_class_map
from rszoo.outputs.legend import class_colors
from tests.geodata import TRANSFORM, read_raster, write_raster

NAMES = ["forêt", "<a_b&c>", "water"]


def write(path, codes, side, names=NAMES, crs=32633, transform=TRANSFORM):
    grid = Grid(CRS.from_epsg(crs), transform, *codes.shape[::-1])
    return write_class_map(
        path, grid, names, ((window, codes[window.toslices()]) for window in grid.windows(side))
    )


@pytest.mark.parametrize("shape", [(300, 517), (40, 40), (3, 1500)])
def test_the_map_and_its_preview_do_not_depend_on_the_blocks(tmp_path, shape):
    codes = np.random.default_rng(0).choice(np.array([0, 1, 2, 3, 255], np.uint8), shape)
    results = [write(tmp_path / f"{side}.tif", codes, side) for side in (256, 37)]
    for result in results:
        assert (read_raster(result["map"])[0] == codes).all()
        assert [row["hectares"] for row in result["classes"]] == pytest.approx(
            0.09 * np.bincount(codes.ravel())[:4]
        )
        assert result["nodata_pixels"] == (codes == 255).sum()
    first, second = (np.array(Image.open(result["preview"])) for result in results)
    assert (first == second).all()


def test_gdal_finds_the_position_colours_and_names(tmp_path):
    path = tmp_path / "map.tif"
    write(path, np.ones((40, 40), np.uint8), 256)
    expected = dict(enumerate(["Unclassified", *NAMES]))
    with rasterio.open(path) as dataset:
        assert (dataset.crs.to_epsg(), dataset.transform, dataset.nodata) == (32633, TRANSFORM, 255)
        assert dataset.profile["tiled"] and dataset.profile["compress"] == "deflate"
        red, _, blue, _ = dataset.colormap(1)[3]
        assert blue > 2 * red
    other = write_raster(tmp_path / "other.tif", np.ones((2, 2), np.uint8))
    (tmp_path / "map.tif.aux.xml").rename(tmp_path / "other.tif.aux.xml")
    for file in (path, other):  # the first from its tag alone, the second from the sidecar alone
        with rasterio.open(file) as dataset:
            assert read_class_names(dataset) == expected


def test_names_are_read_from_an_attribute_table(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.ones((2, 2), np.uint8))
    (tmp_path / "a.tif.aux.xml").write_text(
        """<PAMDataset><PAMRasterBand band="1"><GDALRasterAttributeTable>
        <FieldDefn index="0"><Name>Value</Name><Type>0</Type><Usage>5</Usage></FieldDefn>
        <FieldDefn index="1"><Name>Cover</Name><Type>2</Type><Usage>2</Usage></FieldDefn>
        <Row index="0"><F>11</F><F>ice</F></Row>
        </GDALRasterAttributeTable></PAMRasterBand></PAMDataset>"""
    )
    with rasterio.open(path) as dataset:
        assert read_class_names(dataset) == {11: "ice"}


def test_areas_in_degrees_shrink_with_latitude(tmp_path):
    codes = np.full((601, 1), 255, np.uint8)
    codes[0], codes[-1] = 1, 2
    result = write(tmp_path / "a.tif", codes, 256, crs=4326, transform=Affine(0.1, 0, 0, 0, -0.1, 60.05))
    north, equator, _ = (row["hectares"] for row in result["classes"])
    assert (north, equator) == pytest.approx((6217, 12309), abs=2)


def test_more_classes_than_a_byte_holds(tmp_path):
    names = [f"c{index}" for index in range(300)]
    result = write(tmp_path / "a.tif", np.array([[255, 300, 65535]], np.uint16), 256, names)
    assert (result["classes"][254]["pixels"], result["nodata_pixels"]) == (1, 1)
    assert len(set(class_colors(names))) > 290


def test_a_failure_leaves_the_old_map(tmp_path):
    write(tmp_path / "a.tif", np.ones((4, 4), np.uint8), 2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ZeroDivisionError):
        write_class_map(tmp_path / "a.tif", Grid(None, TRANSFORM, 4, 4), NAMES, (1 / 0 for _ in "a"))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
