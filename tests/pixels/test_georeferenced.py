"""Rasters, labels and tables as a GIS writes them."""

import zipfile

import numpy as np
import pyogrio.raw
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.warp import transform

from rszoo import RszooError, pixels
from tests.geodata import CRS, LEFT, TOP, read_raster, square, write_raster, write_vectors


def train(source, out, labels=None, **options):
    return pixels.train(source, out, labels=labels, method="min-distance", **options)


def test_scale_tags_are_applied_and_an_undeclared_fill_is_nodata(tmp_path, scene):
    packed = np.rint((scene.values + 50) * 100).astype("int16")
    packed[:, :4] = -9999
    with rasterio.open(write_raster(tmp_path / "packed.tif", packed, scene.bands), "r+") as dataset:
        dataset.scales, dataset.offsets = (0.01,) * 5, (-50,) * 5
    pixels.classify(scene.model, tmp_path / "packed.tif", tmp_path / "map.tif")
    (codes,) = read_raster(tmp_path / "map.tif")
    assert (codes[:4] == 255).all()
    assert (codes[4:] == scene.truth[4:] + 1).all()


def test_areas_are_true_in_a_sheared_grid(tmp_path, scene):
    crs = "+proj=sinu +R=6371007.181 +units=m"
    (x,), (y,) = transform("EPSG:4326", crs, [116], [40])
    stack = write_raster(
        tmp_path / "a.tif", scene.values, scene.bands, crs=crs, transform=Affine(500, 0, x, 0, -500, y)
    )
    classes = pixels.classify(scene.model, stack, tmp_path / "map.tif")["classes"]
    assert sum(row["hectares"] for row in classes) == pytest.approx(48 * 48 * 25, rel=0.005)


@pytest.mark.parametrize("numbers", [(1, 4, 30), (0, 7, 1000)])
def test_numbered_classes_keep_their_numbers(tmp_path, scene, numbers):
    labels = write_vectors(tmp_path / "labels.gpkg", scene.shapes, {"class": np.repeat(numbers, 4)})
    train(scene.stack, tmp_path / "model", labels)
    pixels.classify(tmp_path / "model", scene.stack, tmp_path / "map.tif")
    assert (read_raster(tmp_path / "map.tif")[0] == np.array(numbers)[scene.truth]).all()
    assert pixels.assess(tmp_path / "map.tif", labels)["oa"] == 1


def test_dissolved_polygons_in_a_zipped_folder_split_apart(tmp_path, scene):
    (tmp_path / "labels").mkdir()
    shapes = [shapely.MultiPolygon(scene.shapes[first : first + 4]) for first in (0, 4, 8)]
    write_vectors(tmp_path / "labels/cover.shp", shapes, {"class": scene.classes})
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as archive:
        for file in (tmp_path / "labels").iterdir():
            archive.write(file, file.relative_to(tmp_path))
    report = train(scene.stack, tmp_path / "model", tmp_path / "labels.zip")
    assert (report["oa"], report["tested_on"]) == (1, "48 pixels in 3 polygons")


def test_an_arcgis_attribute_table_names_the_classes(tmp_path, scene):
    labels = write_raster(tmp_path / "labels.tif", (scene.truth + 11).astype("uint8"), nodata=0)
    columns = [np.array([11, 12, 13], "int32"), np.array(scene.classes, object)]
    pyogrio.raw.write(f"{labels}.vat.dbf", None, columns, ["Value", "Class_Name"], driver="ESRI Shapefile")
    train(scene.stack, tmp_path / "model", labels)
    assert pixels.load_model(tmp_path / "model").class_names == scene.classes
    pixels.classify(tmp_path / "model", scene.stack, tmp_path / "map.tif")
    assert (read_raster(tmp_path / "map.tif")[0] == scene.truth + 11).all()


def test_a_copied_map_knows_its_training_and_a_foreign_one_says_that_it_does_not(tmp_path, scene):
    rasterio.shutil.copy(scene.class_map, tmp_path / "copy.tif", driver="GTiff")
    assert pixels.assess(tmp_path / "copy.tif", scene.labels)["left_out"]["training"] == 9 * 16
    foreign = write_raster(tmp_path / "foreign.tif", (scene.truth + 1).astype("uint8"))
    labels = write_vectors(tmp_path / "labels.gpkg", [square(0, 0, 2), square(20, 0, 2)], {"class": [1, 9]})
    report = pixels.assess(foreign, labels)
    assert report["oa"] == 0.5  # the map has no class 9
    assert "does not say" in report["held_apart"]


def test_loose_bands_are_all_stacked_on_the_finest_grid(tmp_path):
    (tmp_path / "bands").mkdir()
    for band, metres in (("B01", 60), ("B08", 10), ("B8A", 20)):
        values, place = np.ones((120 // metres,) * 2, "uint16"), Affine(metres, 0, LEFT, 0, -metres, TOP)
        write_raster(tmp_path / f"bands/T33UUP_{band}_{metres}m.tif", values, transform=place)
    result = pixels.stack(tmp_path / "bands", tmp_path / "stack.tif")
    assert ([band["name"] for band in result["bands"]], result["width"]) == (["coastal", "nir", "nir08"], 12)


def test_a_scene_across_180_degrees_is_not_drawn_around_the_world(tmp_path):
    place = Affine(1000, 0, 780_000, 0, -1000, 1_000_000)
    source = write_raster(tmp_path / "a.tif", np.ones((100, 100), "f4"), crs="EPSG:32660", transform=place)
    with pytest.raises(RszooError, match="cannot be drawn"):
        pixels.stack(source, tmp_path / "stack.tif", crs="EPSG:3857")


def site_table(path, *extra):
    """Ten rows a site. The bands tell the site, and nothing tells its class."""
    random, site = np.random.default_rng(0), np.arange(1500) // 10
    label = random.permutation(150)[site] % 2
    places = random.random((150, 2))[site] * 1e5 + random.random((1500, 2)) * 30
    bands = random.random((150, 2))[site] + random.normal(0, 1e-3, (1500, 2))
    kinds = {"row": np.arange(1500), "site": site, "label": label, "x": places[:, 0], "y": places[:, 1]}
    columns = {name: kinds[kind] for name, kind in extra} | {
        "red": bands[:, 0],
        "nir": bands[:, 1],
        "class": label,
    }
    np.savetxt(
        path, np.column_stack(list(columns.values())), "%.10g", ",", header=",".join(columns), comments=""
    )
    return path


@pytest.mark.parametrize(
    "extra",
    [
        [("OBJECTID", "row"), ("POINT_X", "x"), ("POINT_Y", "y")],
        [("ID", "site"), ("class_id", "label")],
        [("poly_id", "site")],
        [("easting", "x"), ("northing", "y")],
        [("col", "x"), ("row", "y")],
    ],
)
def test_identifiers_and_noise_score_at_chance(tmp_path, extra):
    report = pixels.train(
        site_table(tmp_path / "pixels.csv", *extra), tmp_path / "model", method="random-forest"
    )
    assert report["bands"] == ["red", "nir"]
    assert report["oa"] < 0.7


@pytest.mark.parametrize("kind", ["row", "site", "label"])
def test_a_column_that_may_be_an_identifier_is_named(tmp_path, kind):
    table = site_table(tmp_path / "pixels.csv", ("nummer", kind))
    with pytest.raises(RszooError, match=r"'nummer' may be an identifier.*--features"):
        train(table, tmp_path / "model")
    report = train(table, tmp_path / "model", features=["red", "nir"], groups="nummer", test_ratio=0)
    assert report["bands"] == ["red", "nir"]


def test_a_vrt_of_mixed_types_is_read(tmp_path, scene):
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}" band="{number}"><SimpleSource><SourceFilename>{scene.stack}'
        f"</SourceFilename><SourceBand>{number}</SourceBand></SimpleSource></VRTRasterBand>"
        for number, kind in enumerate(("UInt16", "Float32"), 1)
    )
    (tmp_path / "a.vrt").write_text(
        f'<VRTDataset rasterXSize="48" rasterYSize="48"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{LEFT},30,0,{TOP},0,-30</GeoTransform>{bands}</VRTDataset>"
    )
    assert train(tmp_path / "a.vrt", tmp_path / "model", scene.labels)["oa"] == 1


@pytest.mark.parametrize("way", ["rounded", "NODATA_VALUES"])
def test_nodata_is_that_of_gdals_mask(tmp_path, scene, way):
    values = scene.values.copy()
    values[:, 20:23, 20:23] = np.finfo("f4").min if way == "rounded" else 7
    with rasterio.open(write_raster(tmp_path / "a.tif", values, scene.bands), "r+") as dataset:
        if way == "rounded":
            dataset.nodata = -3.40282e38
        else:
            dataset.update_tags(NODATA_VALUES="7 7 7 7 7")
    assert pixels.classify(scene.model, tmp_path / "a.tif", tmp_path / "map.tif")["nodata_pixels"] == 9


def test_points_side_by_side_are_one_group_and_one_without_a_place_is_counted(tmp_path, scene, capsys):
    centres = shapely.get_coordinates(shapely.centroid(scene.shapes)) + 15
    points = [*shapely.points([(x + step, y) for x, y in centres for step in (-30, 0, 30)]), shapely.Point()]
    labels = write_vectors(tmp_path / "a.gpkg", points, {"class": [*np.repeat(scene.names, 3), "crop"]})
    assert train(scene.stack, tmp_path / "model", labels)["tested_on"] == "9 pixels in 3 points"
    assert "1 features have no coordinates" in capsys.readouterr().err


def test_each_folder_of_a_kml_file_is_a_class(tmp_path, scene):
    def placemark(shape):
        ring = zip(*transform(CRS, "EPSG:4326", *shape.exterior.xy), strict=True)
        line = f"<LinearRing><coordinates>{' '.join(f'{x},{y}' for x, y in ring)}</coordinates></LinearRing>"
        return f"<Placemark><Polygon><outerBoundaryIs>{line}</outerBoundaryIs></Polygon></Placemark>"

    folders = "".join(
        f"<Folder><name>{name}</name>{''.join(map(placemark, scene.shapes[4 * n : 4 * n + 4]))}</Folder>"
        for n, name in enumerate(scene.classes)
    )
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    (tmp_path / "a.kml").write_text(text)
    report = train(scene.stack, tmp_path / "model", tmp_path / "a.kml")
    assert (report["oa"], report["confusion"]["classes"]) == (1, scene.classes)
