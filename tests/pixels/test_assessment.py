import numpy as np
import pytest
import shapely

from rszoo import RszooError, pixels
from rszoo.imagery.opening import open_raster
from rszoo.metrics.confusion import grouped_score, wilson_interval
from rszoo.outputs.class_map import write_class_map
from tests.geodata import square, write_raster, write_vectors


def test_training_polygons_are_left_out_even_from_another_file_and_grid(scene, tmp_path):
    copy = write_vectors(tmp_path / "a.geojson", scene.shapes[::-1], {"c": scene.names[::-1]}, "EPSG:4326")
    pixels.stack(scene.stack, tmp_path / "moved.tif", crs="EPSG:3035")
    pixels.classify(scene.model, tmp_path / "moved.tif", tmp_path / "map.tif")
    assert pixels.assess(tmp_path / "map.tif", copy)["groups"] == 3
    report = pixels.assess(scene.class_map, copy)
    assert (report["oa"], report["samples"], report["left_out"]) == (1, 48, {"training": 144, "nodata": 0})
    assert pixels.assess(scene.class_map, copy, include_training=True)["samples"] == 192


def test_assess_scores_the_blocks_that_train_held_out(scene, tmp_path):
    noisy = np.where(np.random.default_rng(0).random((48, 48)) < 0.2, 1, scene.truth + 1).astype(np.uint8)
    labels = write_raster(tmp_path / "labels.tif", noisy)
    trained = pixels.train(scene.stack, tmp_path / "m", labels=labels, method="min-distance")
    pixels.classify(tmp_path / "m", scene.stack, tmp_path / "map.tif")
    assert pixels.assess(tmp_path / "map.tif", labels)["confusion"] == trained["confusion"]


def test_classes_are_matched_by_name(scene, tmp_path):
    def assess(names):
        labels = write_vectors(
            tmp_path / f"{names[0]}.gpkg", [square(33, 0, 2), square(17, 0, 2)], {"c": names}
        )
        return pixels.assess(scene.class_map, labels)

    assert assess(["WATER", "Forest"])["oa"] == 1
    assert assess(["lake", "forest"])["oa"] == 0.5
    with pytest.raises(RszooError, match="not know the class 'pond'"):
        assess(["pond", "wood"])


def test_unclassified_is_an_error_and_nodata_is_left_out(scene, tmp_path):
    with open_raster(scene.stack) as raster:
        grid = raster.grid
    codes = (scene.truth + 1).astype(np.uint8)
    codes[:12], codes[12:24] = 0, 255
    write_class_map(tmp_path / "map.tif", grid, scene.classes, [(grid.windows(48)[0], codes)])
    report = pixels.assess(tmp_path / "map.tif", scene.labels)
    assert (report["oa"], report["unclassified"], report["left_out"]["nodata"]) == (2 / 3, 48, 48)
    assert [(row["omission"], row["commission"]) for row in report["per_class"]] == [
        pytest.approx((1 / 3, 0))
    ] * 3


def test_a_stratified_sample_of_another_programs_map(cli, scene, tmp_path):
    class_map = write_raster(tmp_path / "map.tif", np.repeat([[0] * 9 + [7]], 10, axis=0).astype(np.uint8))
    points = shapely.centroid([square(column, row, 1) for column in (0, 9) for row in range(4)])
    labels = write_vectors(tmp_path / "a.gpkg", points, {"c": [0, 0, 0, 7, 7, 7, 7, 7]})
    report = pixels.assess(class_map, labels, stratified=True, out=tmp_path / "r")
    assert (report["oa"], report["area_adjusted"]["oa"]) == pytest.approx((7 / 8, 0.9 * 0.75 + 0.1))
    assert [row["area"] for row in report["area_adjusted"]["per_class"]] == pytest.approx([6.075, 2.925])
    assert "77.50% ± 44.10%" in cli("pixels", "assess", class_map, "--labels", labels, "--stratified").out
    assert "Estimated hectares" in (tmp_path / "r/report.html").read_text()
    with pytest.raises(RszooError, match="not polygons"):
        pixels.assess(scene.class_map, scene.labels, stratified=True)


def test_the_interval_counts_polygons_when_their_pixels_go_wrong_together():
    reference, predicted = np.zeros(1000, int), np.repeat([0, 1], [800, 200])
    for groups, independent in ((np.arange(1000), 1000), (np.arange(1000) // 100, 10)):
        interval = grouped_score("ab", reference, predicted, groups)[1]["oa_interval"]
        assert interval == pytest.approx(wilson_interval(independent * 8 // 10, independent))
