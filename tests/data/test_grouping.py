import json

import numpy as np
import pytest
from affine import Affine
from rasterio.warp import transform

import rszoo
from rszoo import RszooError, pixels
from rszoo.data.crops import crop_positions, find_anchors
from rszoo.data.sources import open_scenes
from rszoo.data.splits import make_split
from rszoo.data.survey import survey_scenes
from tests.geodata import CRS, LEFT, TOP, square, write_raster, write_vectors
from tests.scenes import texture, write

SITES = 60


def chip(root, label, name, values, column, row, kind="tif"):
    if kind == "png":
        return write(root / label / f"{name}.png", values)
    (root / label).mkdir(parents=True, exist_ok=True)
    place = Affine(30, 0, LEFT + 30 * column, 0, -30, TOP - 30 * row)
    return write_raster(root / label / f"{name}.{kind}", values.transpose(2, 0, 1), transform=place)


def sites(root, kind, count=SITES):
    """Four chips a site that overlap by half. A site has its own colour, and a class that is random."""
    random, rows = np.random.default_rng(0), ["path,label,group"]
    for site, label in enumerate(random.permutation(["a", "b"] * (count // 2))):
        ground = texture(site, (48, 48), random.integers(0, 100, 3))
        for top, left in ((0, 0), (0, 16), (16, 0), (16, 16)):
            values = ground[top : top + 32, left : left + 32]
            path = chip(
                root,
                label,
                f"{site}_{top}_{left}",
                values,
                100 * site + left,
                top,
                kind.replace("table", "png"),
            )
            if kind == "table":  # no pixel is shared
                write(path, (values + random.integers(0, 3, values.shape)).astype(np.uint8))
            rows.append(f"{path.relative_to(root)},{label},site {site}")
    return write(root / "labels.csv", "\n".join(rows).encode()) if kind == "table" else root


def site_of(scenes, indices):
    return {scenes.names[index].split("/")[1].split("_")[0] for index in indices}


@pytest.mark.parametrize("kind", ["tif", "png", "table"])
def test_overlapping_chips_with_random_labels_score_at_chance(tmp_path, kind):
    survey = survey_scenes(scenes := open_scenes(sites(tmp_path, kind)))
    colours = np.array([scenes.imagery(index).pixels.mean((0, 1)) for index in range(len(scenes))])

    def nearest_neighbour_oa(train, test):
        nearest = np.linalg.norm(colours[test, None] - colours[train], axis=2).argmin(1)
        return (scenes.labels[train[nearest]] == scenes.labels[test]).mean()

    splits = [make_split(survey, 0.7, seed) for seed in range(10)]
    assert not any(site_of(scenes, s.train) & site_of(scenes, s.test) for s in splits)
    assert 0.35 < np.mean([nearest_neighbour_oa(s.train, s.test) for s in splits]) < 0.65
    assert nearest_neighbour_oa(*np.split(np.random.default_rng(0).permutation(len(scenes)), [168])) > 0.8


@pytest.mark.parametrize("kind", ["tif", "png"])
def test_a_sliding_window_is_split_by_blocks_and_no_test_chip_touches_training(tmp_path, kind):
    ground = np.random.default_rng(0).integers(0, 255, (272, 272, 3), np.uint8)
    for top, left in np.ndindex(16, 16):
        values = ground[16 * top :, 16 * left :][:32, :32]
        chip(tmp_path, "ab"[(top + left) % 2], f"{top}_{left}", values, 16 * left, 16 * top, kind)
    split = make_split(survey_scenes(scenes := open_scenes(tmp_path)), 0.7, 0)
    places = np.array([name[2:-4].split("_") for name in scenes.names], int)
    assert np.abs(places[split.test, None] - places[split.train]).max(2).min() >= 2
    assert len(split.test) >= 20
    assert len(split.left_out)


def test_check_reports_groups_blocks_and_a_given_split_that_they_cross(tmp_path, cli):
    root = sites(tmp_path / "set" / "train", "tif", 8)
    assert rszoo.check(root)["groups"] == {"groups": 8, "largest": 4, "across_splits": 0}
    assert rszoo.check(root, block=9000)["groups"]["groups"] < 8
    for label, column in (("a", 8), ("b", 5000)):
        chip(root.parent / "test", label, "new", texture(column + 99), column, 8)
    assert "1 test images are too close" in cli("check", root.parent).out
    assert len(make_split(survey_scenes(open_scenes(root.parent)), None, 0).left_out) == 1
    with pytest.raises(RszooError, match="--block needs georeferenced"):
        rszoo.check(sites(tmp_path / "plain", "png", 4), block=100)


def test_a_model_leaves_out_its_places_and_does_not_publish_them(tmp_path, backbone, hub):
    report = rszoo.train(backbone, sites(tmp_path / "set", "tif", 8), tmp_path / "run", recipe="probe")
    assert "overlapping footprints" in report["held_apart"]
    trained = {
        row[2] for row in (tmp_path / "run/split.csv").read_text().splitlines() if row.endswith("train")
    }
    for site in range(8):  # another date: the same ground, and other pixels
        chip(tmp_path / "later", "ab"[site % 2], site, texture(100 + site), 100 * site + 8, 8)
    assert rszoo.evaluate(tmp_path / "run", tmp_path / "later")["left_out"] == len(trained) == 6

    ortho = write_raster(tmp_path / "ortho.tif", texture(0, (48, 768)).transpose(2, 0, 1))
    rszoo.map_raster(tmp_path / "run", ortho, tmp_path / "map.tif")
    shapes = [square(100 * site + 8, 8, 2) for site in range(8)]
    labels = write_vectors(tmp_path / "labels.gpkg", shapes, {"class": list("abababab")})
    assert pixels.assess(tmp_path / "map.tif", labels)["left_out"]["training"] == 6 * 4

    for name, with_places in (("without", False), ("with", True)):
        rszoo.publish(tmp_path / "run", f"someone/{name}", with_places=with_places)
        published = rszoo.Classifier(f"hf-hub:someone/{name}").description
        assert bool(published.footprints) == with_places


@pytest.mark.parametrize(
    ("rows", "message"),
    [(["0,a", "1,b", "2,a;b"], "several labels"), (["0,a", "1,b", "0,b"], "second label")],
)
def test_several_labels_for_an_image_are_refused(tmp_path, rows, message):
    for index in range(3):
        write(tmp_path / f"{index}.png", texture(index))
    write(
        tmp_path / "metadata.csv",
        "\n".join(["file_name,label", *(r.replace(",", ".png,") for r in rows)]).encode(),
    )
    with pytest.raises(RszooError, match=message):
        open_scenes(tmp_path)


def test_linked_class_folders_give_each_file_once_in_numeric_order(tmp_path, cli):
    for name in ("10", "9", "11"):
        write(tmp_path / name / "0.jfif", texture(int(name)))
        (tmp_path / name / "other").symlink_to(tmp_path / ("9" if name != "9" else "10"))
    write(tmp_path / "9" / "photo.heic", b"?")
    done = cli("check", tmp_path, "--json")
    assert json.loads(done.out)["classes"] == [{"name": name, "images": 1} for name in ("9", "10", "11")]
    assert "1 files are skipped" in done.err


def test_world_files_and_other_crss_place_images_too(tmp_path):
    for index in range(4):
        chip(tmp_path, "ab"[index % 2], index, texture(index), 100 * index, 0)
    (x,), (y,) = transform(CRS, "EPSG:4326", [LEFT + 300], [TOP - 300])
    place = Affine(3e-4, 0, x, 0, -3e-4, y)
    write_raster(tmp_path / "a/degrees.tif", texture(4).transpose(2, 0, 1), crs="EPSG:4326", transform=place)
    for index, left in ((5, 0), (6, 16)):
        write(tmp_path / f"b/{index}.png", texture(index))
        (tmp_path / f"b/{index}.pgw").write_text(f"1\n0\n0\n-1\n{left}\n0\n")
    assert rszoo.check(tmp_path)["groups"] == {"groups": 5, "largest": 2, "across_splits": 0}


def test_any_column_can_name_the_groups(tmp_path):
    table = sites(tmp_path, "table", 8)
    table.write_text(table.read_text().replace("label,group", "label,Farm"))
    assert rszoo.check(table, groups="farm")["groups"] == {"groups": 8, "largest": 4, "across_splits": 0}
    with pytest.raises(RszooError, match="Farm"):
        rszoo.check(table, groups="field")


@pytest.mark.parametrize(("others", "left", "found"), [(20, 46, True), (500, 46, False), (500, 32, True)])
def test_only_rare_and_slight_overlaps_are_passed_over(others, left, found):
    random = np.random.default_rng(0)
    ground = random.integers(0, 255, (64, 128, 3), np.uint8)
    images = [
        ground[:, :64],
        ground[:, left : left + 64],
        *random.integers(0, 255, (others, 64, 64, 3), np.uint8),
    ]
    positions = crop_positions(list(map(find_anchors, images)), np.full((len(images), 2), 64))
    assert (positions[1, 2] - positions[0, 2] == left) == found
    assert (positions[2:] == -1).all()
