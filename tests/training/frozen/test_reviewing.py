"""`review`, and learning from a pool, with a tiny network in place of the pretrained one."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import rszoo
from rszoo.data.sources import open_scenes
from rszoo.data.splits import make_split
from rszoo.data.survey import survey_scenes
from rszoo.engine import Engine
from rszoo.training.frozen import embeddings
from rszoo.training.frozen.pool import Pool
from tests.scenes import shade_folders


@pytest.fixture(autouse=True)
def _tiny_embeddings(request, monkeypatch, backbone):
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setattr(embeddings, "MODEL", f"local-dir:{backbone}")


@pytest.fixture
def data(tmp_path):
    return shade_folders(tmp_path / "data", red=20, green=20, blue=20)


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_wrong_labels_come_first_and_stay_as_they_are(data, tmp_path, cli, open_page):
    moved = {"green/<b>=0.png": "red/0.png", "blue/stray.png": "green/1.png"}
    for target, source in moved.items():
        (data / source).rename(data / target)
    before = sorted(data.rglob("*"))
    result = json.loads(cli("review", "--data", data, "--out", tmp_path / "out", "--json").out)
    rows = read(tmp_path / "out/suspects.csv")
    assert {row["path"]: row["suggested"] for row in rows[:2]} == {
        k: v.split("/")[0] for k, v in moved.items()
    }
    assert (next(iter(rows[0])), len(rows), result["images"]) == ("path", 60, 60)
    assert sorted(data.rglob("*")) == before
    page = open_page(tmp_path / "out/review.html")
    assert "<b>=0.png" in page.inner_text(".cards")
    page.click(".card")
    assert page.locator("input:checked").count() == 1


def test_copies_of_a_wrong_label_do_not_vouch_for_it(data, tmp_path):
    with Image.open(data / "red/0.png") as image:
        for turn in range(4):
            image.rotate(90 * turn).save(data / f"blue/copy{turn}.png")
    (data / "red/0.png").unlink()
    rszoo.review(data, tmp_path / "out")
    assert all("copy" in row["path"] for row in read(tmp_path / "out/suspects.csv")[:4])


def test_a_class_of_one_image_is_not_accused(data, tmp_path):
    shade_folders(data, seed=1, yellow=1)
    assert rszoo.review(data, tmp_path / "out")["unchecked"] == 1
    assert all(row["label"] != "yellow" for row in read(tmp_path / "out/suspects.csv"))


def test_several_labels_an_image_are_reviewed(data, tmp_path):
    rows = [
        (path, f"{path.parent.name};{'cold' if 'blue' in path.parts else 'warm'}")
        for path in data.glob("*/*")
    ]
    rows[7] = rows[7][0], "red;green;blue"
    with (table := tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "labels"), *rows])
    rszoo.review(table, tmp_path / "out", multi_label=True)
    assert read(tmp_path / "out/suspects.csv")[0]["path"] == str(rows[7][0])


def test_what_is_new_is_suggested_first_and_once(data, tmp_path):
    pool = shade_folders(tmp_path / "pool", seed=1, red=10, green=10, yellow=10)
    shutil.copy(data / "red/0.png", pool / "labelled.png")
    shutil.copytree(pool / "yellow", pool / "again")
    rszoo.review(data, tmp_path / "out", unlabelled=pool)
    paths = [row["path"].replace("again", "yellow") for row in read(tmp_path / "out/next.csv")]
    assert "yellow" in paths[0]
    assert len(set(paths)) == len(paths)
    assert not any("labelled.png" in path for path in paths)


def test_a_table_that_was_worked_on_is_kept(data, tmp_path):
    for _ in range(2):
        rszoo.review(data, tmp_path / "out")
    (table := tmp_path / "out/suspects.csv").write_text(edited := table.read_text() + "my note")
    with pytest.raises(rszoo.RszooError, match="--overwrite"):
        rszoo.review(data, tmp_path / "out")
    assert table.read_text() == edited


def test_no_test_image_enters_the_pool_in_any_form(data, tmp_path):
    survey = survey_scenes(open_scenes(data))
    split, pool = make_split(survey, 0.7, 0, shots=2), shutil.copytree(data, tmp_path / "pool")
    for number, index in enumerate(split.test):
        with Image.open(data / survey.scenes.names[index]) as image:
            image.rotate(90).save(pool / f"turned{number}.png")
    joined, indices = Pool(survey, pool, Engine.start()).learned(split)
    added = indices[len(split.train) :]
    names = [joined.scenes.names[index].removeprefix(f"{pool}/") for index in added]
    assert len(names) > 20
    assert set(names) <= set(survey.scenes.names) - {
        survey.scenes.names[i] for i in [*split.test, *split.train]
    }
    assert [name.split("/")[0] for name in names] == list(map(joined.scenes.label_text, added))


@pytest.mark.parametrize("settings", [{"recipe": "probe"}, {"epochs": 1}])
def test_train_learns_from_a_pool_and_remembers_it(backbone, data, tmp_path, settings):
    pool = shade_folders(tmp_path / "pool", seed=1, red=10, green=10, blue=10)
    report = rszoo.train(
        backbone, data, tmp_path / "run", shots=2, unlabelled=pool, image_size=32, **settings
    )
    assert report["train_images"] == 6
    assert rszoo.evaluate(tmp_path / "run", pool)["left_out"] == report["pool_images"] >= 20


def test_a_pool_has_its_own_track_on_the_same_splits(backbone, data, tmp_path):
    options = {"shots": 2, "repeats": 1, "out": tmp_path / "results", "image_size": 32}
    alone, pooled = (
        rszoo.benchmark(backbone, data, unlabelled=pool, **options)["results"][0] for pool in (None, data)
    )
    assert (alone["track"], pooled["track"]) == ("probe", "semi-supervised")
    assert alone["runs"][0]["split"] == pooled["runs"][0]["split"]
    assert "--unlabelled" in pooled["command"]
    assert len(rszoo.leaderboard(tmp_path / "results", tmp_path / "board")["groups"]) == 2


def test_a_pool_of_nothing_new_is_refused(backbone, data, tmp_path):
    with pytest.raises(rszoo.RszooError, match="copy of a labelled one"):
        rszoo.train(backbone, data, tmp_path / "run", unlabelled=data, recipe="probe")
    assert not (tmp_path / "run").exists()


@pytest.mark.hub
def test_flipped_labels_of_real_scenes_are_found(real_data, tmp_path):
    names = ["beach", "forest", "harbor", "parkinglot", "runway"]
    rows = [
        (path, names[(label + (number < 2)) % 5])
        for label, name in enumerate(names)
        for number, path in enumerate(sorted((real_data / "ucm" / name).iterdir())[::5])
    ]
    with (table := tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])
    rszoo.review(table, tmp_path / "out")
    assert (
        np.mean([row["label"] not in row["path"] for row in read(tmp_path / "out/suspects.csv")[:10]]) >= 0.9
    )
