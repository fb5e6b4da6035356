import pytest

import rszoo
from rszoo import RszooError
from tests.scenes import as_saved, class_folders, write


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("data") / "other", classes=("Blue", "town", "red"))


def test_only_shared_classes_are_scored(namer, other):
    with pytest.raises(RszooError, match=r"'town'.*--class-map.*--shared-classes"):
        rszoo.evaluate(namer, other)
    report = rszoo.evaluate(namer, other, shared_classes=True)
    assert (report["oa"], report["samples"], report["images_of_other_classes"]) == (1, 20, 10)
    assert report["confusion"]["classes"] == ["blue", "red"]


@pytest.mark.parametrize(
    ("rows", "counts"),
    [
        ([("data", "model"), ("town", "Dense Residential")], [[10, 0, 0], [0, 10, 0], [0, 0, 10]]),
        ([("dense_residential", "town")], [[10, 0, 0], [0, 10, 0], [0, 0, 10]]),
        ([("a note", "town", "dense_residential")], [[10, 0, 0], [0, 10, 0], [0, 0, 10]]),
        ([("town", "red")], [[10, 0, 0], [0, 0, 0], [0, 10, 10]]),
        ([("town", "red"), ("town", "dense_residential"), ("red", "red")], [[10, 0], [0, 20]]),
    ],
)
def test_a_class_map_pairs_and_merges(namer, other, tmp_path, rows, counts):
    path = write(tmp_path / "map.csv", as_saved(rows, ";"))
    assert rszoo.evaluate(namer, other, class_map=path)["confusion"]["counts"] == counts


def test_a_slip_in_a_class_map_is_named(namer, other, tmp_path):
    with pytest.raises(RszooError, match="line 2: the model has no class 'rde'"):
        rszoo.evaluate(namer, other, class_map=write(tmp_path / "map.csv", b"town,red\nred,rde"))
    with pytest.raises(RszooError, match="pairs no class"):
        rszoo.evaluate(namer, other, class_map=write(tmp_path / "map.csv", b"data,model"))
