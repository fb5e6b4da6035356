import shutil

import pytest

import rszoo
from rszoo import RszooError


def names(board):
    return [[row["name"] for row in group["rows"]] for group in board["groups"]]


def test_rows_are_ranked_by_mean_accuracy_and_ties_share_a_place(add, results):
    add("last", [0.50, 0.51, 0.49])
    add("tied b", [0.7, 0.8, 0.9])
    add("best", [0.95, 0.96, 0.95])
    add("tied a", [0.9, 0.8, 0.7])
    rows = rszoo.leaderboard(results)["groups"][0]["rows"]
    assert [(row["rank"], row["name"]) for row in rows] == [
        (1, "best"),
        (2, "tied a"),
        (2, "tied b"),
        (4, "last"),
    ]
    assert rows[0]["against_best"] is None
    assert (rows[3]["against_best"]["verdict"], rows[3]["splits"]) == ("clear", 3)
    assert rows[3]["against_above"]["difference"] == pytest.approx(-0.3)


@pytest.mark.parametrize(
    "change",
    [{"data_fingerprint": "f1"}, {"train_ratio": 0.5}, {"track": "finetune"}, {"protocol": "given-split"}],
)
def test_unlike_records_are_never_ranked_together(add, results, change):
    add("a")
    add("b", **change)
    assert sorted(names(rszoo.leaderboard(results))) == [["a"], ["b"]]


def test_the_same_images_under_another_name_are_ranked_together(add, results):
    add("a", [0.8])
    add("b", [0.9], data="copies/ucm", hardware="Other CPU")
    assert names(rszoo.leaderboard(results)) == [["b", "a"]]


def test_two_given_splits_of_the_same_images_are_ranked_apart(add, results, runs):
    for label, splits in (("a", ["x"]), ("b", ["x", "x"]), ("c", ["y"])):
        add(label, runs=runs([0.9] * len(splits), splits), protocol="given-split", train_ratio=None)
    board = rszoo.leaderboard(results)
    assert names(board) == [["a", "b"], ["c"]]
    assert [(row["splits"], row["runs"]) for row in board["groups"][0]["rows"]] == [(1, 1), (1, 2)]


def test_records_that_cannot_be_ranked_stand_apart_or_vanish(add, results, tmp_path):
    add("honest")
    add("leaky", [0.99], protocol="leaky-augment-then-split")
    add("foreign", [0.99], unranked="Trained on another split.")
    add("toy_model", [1.0], synthetic=True, unranked="Any reason.")
    board = rszoo.leaderboard(results, tmp_path / "out")
    assert (names(board), board["synthetic_left_out"]) == ([["honest"]], 1)
    reasons = {row["name"]: row["reason"] for row in board["unranked"]}
    assert reasons["foreign"] == "Trained on another split."
    assert "twins in training" in reasons["leaky"]
    assert all("toy_model" not in path.read_text() for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"image_size": 160}, ["m (160 px)", "m (224 px)"]),
        ({"hardware": "GPU"}, ["m (GPU)", "m (Some CPU)"]),
        ({"recipe": {"name": "poep-paper", "epochs": 3}}, ["m (poep-paper)", "m (probe)"]),
        ({"recipe": {"name": "probe", "epochs": 3}, "commit": "abc"}, ["m (epochs=3)", "m"]),
        ({"date": "2026-02-02"}, ["m (1.json)", "m (0.json)"]),
    ],
)
def test_records_of_one_model_are_told_apart(add, results, change, expected):
    add("m", [0.8])
    add("m", [0.9], **change)
    add("other", [0.1], **change)
    assert names(rszoo.leaderboard(results)) == [[*expected, "other"]]


def test_unscored_images_are_noted(add, results, runs):
    add("m", runs=runs([0.9], left_out=7), notes=["Frozen."])
    first, second = rszoo.leaderboard(results)["groups"][0]["rows"][0]["notes"]
    assert first == "Frozen."
    assert "7 test images" in second


def test_records_are_found_in_subfolders_and_counted_once(add, results):
    add("deep", file="a/b/deep.json")
    shutil.copy(results / "a/b/deep.json", results / "copy.json")
    for skipped in (".partial-1.json", ".runs/x.json", "speed/x.json", "a/pixels/x.json", "notes.txt"):
        (results / skipped).parent.mkdir(exist_ok=True)
        (results / skipped).write_text("not a record")
    assert names(rszoo.leaderboard(results)) == [["deep"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "holds no result records"), ("{", r"bad\.json is not valid JSON"), ("[]", "not a result record")],
)
def test_bad_folders_are_refused(results, content, message):
    if content:
        (results / "bad.json").write_text(content)
    with pytest.raises(RszooError, match=message):
        rszoo.leaderboard(results)


def test_only_the_rdn_papers_figures_are_marked_as_leaked(add, results):
    add("m")
    reported = rszoo.leaderboard(results)["reported"]
    assert {row["source"] for row in reported if row["leaked"]} == {"RDN paper"}
    assert all(0.8 < row["reported_oa"] < 1 and "oa" not in row for row in reported)
