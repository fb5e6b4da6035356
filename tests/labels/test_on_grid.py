import numpy as np
import pytest
import shapely
from affine import Affine

from rszoo import RszooError
from rszoo.imagery.sources import ImagerySource
from rszoo.pixels.samples import sample_stack
from tests.geodata import CRS, LEFT, TOP, square, write_raster, write_vectors


def assert_right(samples, scene, count, names=None):
    assert samples.class_names == (names or scene.classes)
    assert len(samples.labels) == count
    assert (samples.labels == scene.truth.ravel()[samples.cells]).all()
    assert (samples.features == scene.values.reshape(5, -1).T[samples.cells]).all()


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", CRS), ("a.shp", "EPSG:3857"), ("a.geojson", "EPSG:4326")]
)
@pytest.mark.parametrize("points", [False, True])
def test_polygons_and_points_in_any_format_and_crs(scene, tmp_path, name, crs, points):
    shapes = (
        [shapely.Point(np.add(shape.bounds[:2], 15)) for shape in scene.shapes] if points else scene.shapes
    )
    fields = {"id": range(12), "area": np.arange(12) + 0.5, "cover": scene.names}
    samples = sample_stack(ImagerySource(scene.stack), write_vectors(tmp_path / name, shapes, fields, crs))
    assert_right(samples, scene, 12 if points else 192)
    assert len(set(samples.groups)) == 12


def test_two_candidate_fields_are_listed_and_numbers_are_classes_too(scene, tmp_path):
    labels = write_vectors(
        tmp_path / "a.gpkg", scene.shapes, {"code": np.repeat([2.0, 9, 10], 4), "cover": scene.names}
    )
    with pytest.raises(RszooError, match="--field: code, cover"):
        sample_stack(ImagerySource(scene.stack), labels)
    assert_right(sample_stack(ImagerySource(scene.stack), labels, "CODE"), scene, 192, ["2", "9", "10"])


def test_spellings_merge_and_pixels_with_two_classes_are_left_out(scene, tmp_path):
    shapes = [square(0, 0, 4), square(2, 0, 4), square(0, 10, 4), square(2, 10, 4)]
    labels = write_vectors(
        tmp_path / "a.gpkg", shapes, {"c": ["bare soil", "Bare_Soil ", "bare soil", "ice"]}
    )
    counts = sample_stack(ImagerySource(scene.stack), labels).counts()
    assert [(row["name"], row["pixels"]) for row in counts] == [("bare soil", 24 + 8), ("ice", 8)]


@pytest.mark.parametrize(("nodata", "blank", "first"), [(255, 255, 0), (None, 0, 1)])
def test_a_label_raster_on_another_grid_is_taken_nearest_and_in_blocks(scene, tmp_path, nodata, blank, first):
    codes = (first + 2 * scene.truth[::4, ::4]).astype(np.uint8)
    codes[0] = blank
    labels = write_raster(
        tmp_path / "a.tif", codes, nodata=nodata, transform=Affine(120, 0, LEFT, 0, -120, TOP)
    )
    samples = sample_stack(ImagerySource(scene.stack), labels)
    assert_right(samples, scene, 44 * 48, [str(first + step) for step in (0, 2, 4)])
    rows, columns = np.divmod(samples.cells, 48)
    assert (
        len(set(zip(samples.groups, rows // 6, columns // 6, strict=True))) == len(set(samples.groups)) == 64
    )


def test_thinning_is_even_and_spares_a_rare_class(tmp_path):
    codes = np.ones((600, 600), np.uint8)
    codes[300:], codes[0, :50] = 2, 3
    raster = write_raster(tmp_path / "a.tif", codes)
    samples = sample_stack(ImagerySource(raster), raster, max_pixels=2000)
    assert np.bincount(samples.labels) == pytest.approx([1000, 1000, 50], rel=0.08)
    assert (samples.features[:, 0] == samples.labels + 1).all()


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_labels_that_cannot_be_used_say_why(scene, tmp_path):
    def vectors(name, shapes=scene.shapes[:2], values=("a", "b"), **options):
        return write_vectors(tmp_path / name, shapes, {"c": values}, **options)

    vectors("layers.gpkg", layer="first")
    mistakes = [
        ("outside the raster", vectors("far.gpkg", [square(99, 0, 4)] * 2)),
        ("has no CRS", vectors("bare.shp", crs=None)),
        ("has no CRS", vectors("bare.gpkg", crs=None)),
        ("CRS is wrong", vectors("metres.geojson", crs=None)),
        ("feature 2 has no 'c'", vectors("gap.gpkg", values=["a", None])),
        ("first, second.*--layer", vectors("layers.gpkg", layer="second")),
        ("has no CRS", write_raster(tmp_path / "bare.tif", np.ones((4, 4), np.uint8), crs=None)),
        ("not a label raster", write_raster(tmp_path / "heights.tif", scene.values[0])),
        ("cuts a path at '!'", vectors("new.gpkg").rename(tmp_path / "new!.gpkg")),
        ("has 5 bands", scene.stack),
        ("does not exist", tmp_path / "absent.gpkg"),
    ]
    for message, labels in mistakes:
        with pytest.raises(RszooError, match=message):
            sample_stack(ImagerySource(scene.stack), labels)
