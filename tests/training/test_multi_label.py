"""Any number of labels a scene, through every command."""

import csv
import json

import numpy as np
import onnxruntime
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import rszoo
from rszoo import RszooError
from rszoo.data.sources import open_scenes
from rszoo.data.splits import make_split
from rszoo.data.survey import survey_scenes
from rszoo.reports.multi_label import summarize
from rszoo.tasks import MULTI_LABEL
from tests.geodata import write_raster
from tests.scenes import as_saved, texture, write

NAMES = ("bare soil", "green", "water")
PRESENT = np.random.default_rng(0).random((120, 3)) < (0.5, 0.4, 0.15)


def image(index):
    return texture([5, index], tint=100 * PRESENT[index])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    for index in range(len(PRESENT)):
        write(folder / f"images/{index % 2}/a{index}.png", image(index))
    rows = [["IMAGE\\LABEL", *NAMES], *([f"a{index}", *own] for index, own in enumerate(PRESENT.astype(int)))]
    return write(folder / "labels.txt", as_saved(rows, "\t"))


@pytest.fixture(scope="module")
def model(table, backbone, tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "model"
    assert rszoo.train(backbone, table, out, epochs=25, learning_rate=0.01, precision="float32")["map"] > 0.95
    return out


@given(st.integers(0, 1000))
def test_scores_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    present, scores = random.random((40, 3)) < 0.3, random.random((40, 3)).round(1)
    present[0] = True
    figures = summarize(NAMES, present, scores)
    assert figures["map"] == pytest.approx(metrics.average_precision_score(present, scores))
    assert figures["oa"] == metrics.accuracy_score(present, scores >= 0.5)
    for mean in ("micro", "macro"):
        assert figures[f"f1_{mean}"] == pytest.approx(metrics.f1_score(present, scores >= 0.5, average=mean))


@pytest.mark.parametrize("mark", [";", "|", None])
def test_lists_and_rows_of_labels_are_the_same_as_columns(table, mark):
    cells = [(f"a{index}.png", np.array(NAMES)[own]) for index, own in enumerate(PRESENT)]
    rows = (
        [(name, mark.join(own)) for name, own in cells]
        if mark
        else [(n, e) for n, own in cells for e in own.tolist() or [""]]
    )
    other = write(table.with_name("other.csv"), as_saved([("path", "labels"), *rows], ","))
    assert np.array_equal(open_scenes(other, multi_label=True).present, PRESENT)
    assert np.array_equal(open_scenes(table.parent / "images", labels=table).present, PRESENT)


@pytest.mark.parametrize("spelling", [("0.0e+00", "1.0e+00"), ("FALSE", "TRUE"), ("0,0", "1,0"), ("", "1")])
def test_a_column_that_is_spelled_another_way_is_not_dropped(table, spelling):
    rows = [(f"a{i}", spelling[int(own[0])], *map(int, own[1:])) for i, own in enumerate(PRESENT)]
    other = write(table.with_name("spelled.csv"), as_saved([("image", *NAMES), *rows], ";"))
    if spelling[0]:
        assert np.array_equal(open_scenes(table.parent / "images", labels=other).present, PRESENT)
    else:
        with pytest.raises(RszooError, match="must be 0 or 1"):
            open_scenes(table.parent / "images", labels=other)


def test_a_slip_in_a_column_is_named(table):
    text = table.read_text(encoding="utf-8-sig").replace("a7\t", "a7\tx")
    with pytest.raises(RszooError, match=r"line 11: 'bare soil' must be 0 or 1"):
        open_scenes(write(table.with_name("slip.txt"), text.encode()))


def test_the_split_keeps_each_labels_share(table):
    survey = survey_scenes(open_scenes(table))
    for seed in range(3):
        shares = PRESENT[make_split(survey, 0.5, seed).train].sum(0) / PRESENT.sum(0)
        assert abs(shares[2] - 0.5) < 0.04 and abs(shares - 0.5).max() < 0.1
    assert PRESENT[make_split(survey, 0.5, 0, shots=4).train].sum(0).min() == 4


def test_the_report(cli, model, table, open_page):
    report = json.loads(cli("evaluate", model, "--data", table, "--json").out)
    assert report["map"] == pytest.approx(json.loads((model / "report.json").read_text())["map"])
    assert "mAP" in cli("evaluate", model, "--data", table).out
    assert open_page(model / "report.html").locator("#classes td:first-child").all_inner_texts() == list(
        NAMES
    )


def test_predict_map_and_export_agree(model, tmp_path):
    index = int(np.flatnonzero((PRESENT == (True, False, True)).all(1))[0])
    file = write(tmp_path / "a.png", image(index))
    for _ in range(2):  # the table is ours, and may be replaced
        rszoo.predict(model, file, tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    shares = np.array([float(row[f"probability_{name}"]) for name in NAMES])
    assert row["labels"] == "bare soil;water" == ";".join(rszoo.Classifier(model).predict(file)[0].labels)
    values = np.pad(image(index).transpose(2, 0, 1), ((0, 0), (0, 0), (0, 32)))
    result = rszoo.map_raster(model, write_raster(tmp_path / "a.tif", values, nodata=0), tmp_path / "map.tif")
    with rasterio.open(result["map"]) as bands:
        assert bands.descriptions == NAMES and (bands.read()[..., 32:] == 255).all()
        np.testing.assert_allclose(bands.read()[:, 0, 0], 100 * shares, atol=0.51)
    assert [each["share"] for each in result["classes"]] == [1, 0, 1]
    session = onnxruntime.InferenceSession(rszoo.export(model, tmp_path / "a.onnx").path)
    np.testing.assert_allclose(
        session.run(["probabilities"], {"images": values[None, ..., :32]})[0][0], shares, atol=2e-3
    )


def test_a_benchmark_ranks_by_map_and_shuffled_labels_score_at_chance(table, backbone, tmp_path):
    rows = [["path", *NAMES], *([f"a{(7 * n + 3) % 120}", *own] for n, own in enumerate(PRESENT.astype(int)))]
    shuffled = write(table.with_name("shuffled.csv"), as_saved(rows, ";"))
    real, chance = rszoo.benchmark(backbone, [table, shuffled], train_ratio=0.5, out=tmp_path)["results"]
    assert real["map"] > 0.9 and chance["map"] == pytest.approx(PRESENT.mean(), abs=0.12)
    overview = rszoo.leaderboard(tmp_path, tmp_path / "site")["overview"]
    assert (
        overview["columns"][0]["metric"] == "mAP" and overview["rows"][0]["cells"][0]["score"] == real["map"]
    )


def test_uc_merced_as_published(real_data):
    scenes = open_scenes(real_data / "ucm", labels=real_data / "ucm_multilabel")
    assert (
        scenes.present.shape == (2100, 17)
        and scenes.label_text(scenes.names.index("agricultural00")) == "field;trees"
    )
    assert set(scenes.parts) == {"train", "val", "test"}
    with pytest.raises(RszooError, match="folder of images as --data"):
        open_scenes(real_data / "ucm_multilabel")


def test_a_new_head_starts_at_each_labels_share():
    labels = np.arange(98)[:, None] < [9, 49, 89]
    assert MULTI_LABEL.first_logits(labels).sigmoid().tolist() == pytest.approx([0.1, 0.5, 0.9])
