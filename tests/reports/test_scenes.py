import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from rszoo import RszooError
from rszoo.metrics.probabilities import BINS, roc_curve
from rszoo.reports.scenes import EXAMPLES, PAIRS, ROC_PANELS, summarize, write_report


def predictions(classes, samples, seed=0, present=None):
    """Labels, and probabilities from whole-number logits, so that scores often tie."""
    random = np.random.default_rng(seed)
    labels = random.integers(present or classes, size=samples)
    weights = np.exp(random.integers(3, size=(samples, classes)) + 1.0 * np.eye(classes)[labels])
    return labels, weights / weights.sum(axis=1, keepdims=True)


def report(folder, class_names, labels, probabilities, **changes):
    options = {
        "title": "A report",
        "names": [f"images/{index}.png" for index in range(len(labels))],
        "thumbnail": lambda index: np.zeros((200, 180, 3), np.uint8),
        "facts": {},
        "history": [],
    }
    arrays = {"class_names": class_names, "labels": labels, "probabilities": probabilities}
    return write_report(folder, **arrays, **options | changes)


@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 4))
def test_agrees_with_scikit_learn_also_with_absent_classes(seed, samples, present):
    labels, probabilities = predictions(4, samples, seed, present)
    scores = summarize("abcd", labels, probabilities)
    assert scores["oa"] == pytest.approx(np.mean(probabilities.argmax(axis=1) == labels))

    aucs = []
    for index, row in enumerate(scores["per_class"]):
        positive, column = labels == index, probabilities[:, index]
        if 0 < positive.sum() < samples:
            aucs.append(metrics.roc_auc_score(positive, column))
            assert row["auc"] == pytest.approx(aucs[-1])
            expected = metrics.roc_curve(positive, column, drop_intermediate=False)[:2]
            np.testing.assert_allclose(roc_curve(positive, column), expected)
        else:
            assert row["auc"] is None
    assert scores["macro_auc"] == (pytest.approx(np.mean(aucs)) if aucs else None)

    found, every = scores["calibration"], {"labels": range(4)}
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities, **every))
    assert found["brier"] == pytest.approx(np.square(probabilities - np.eye(4)[labels]).sum(axis=1).mean())
    right = (probabilities.argmax(axis=1) == labels).astype(int)
    expected = calibration_curve(
        right, probabilities.max(axis=1), n_bins=BINS, pos_label=1, strategy="uniform"
    )
    np.testing.assert_allclose(
        [[b[key] for b in found["bins"]] for key in ("accuracy", "confidence")], expected
    )


def test_calibration_error_weights_each_bin_by_its_images():
    # One image that is certain and wrong, and three at 0.75 that are all right.
    scores = summarize("ab", [1, 0, 0, 1], [[1, 0], [0.75, 0.25], [0.75, 0.25], [0.25, 0.75]])
    assert scores["calibration"]["ece"] == pytest.approx((1 + 3 * 0.25) / 4)
    assert scores["confused_pairs"] == [{"reference": "b", "predicted": "a", "count": 1}]
    assert np.isfinite(scores["calibration"]["log_loss"])


@pytest.mark.parametrize(
    ("labels", "probabilities", "message"),
    [
        ([0], [[0.2, 0.3, 0.5]], r"shape \(1, 2\)"),
        ([0, 1], [[np.nan, 0], [0, 1]], "NaN or infinite for 1 of 2"),
        ([0], [[3, -2]], "logits"),
        ([0], [[0.9, 0.9]], "sum to 1"),
        ([2], [[0.5, 0.5]], "integers from 0 to 1"),
        ([], np.empty((0, 2)), "no samples"),
    ],
)
def test_bad_predictions_are_refused_before_anything_is_written(tmp_path, labels, probabilities, message):
    with pytest.raises(RszooError, match=message):
        report(tmp_path, "ab", labels, probabilities)
    assert not list(tmp_path.iterdir())


def test_writes_the_json_that_it_returns(tmp_path):
    history = [{"epoch": epoch, "loss": 1 / epoch, "train_oa": 0.5, "val_oa": 0.4} for epoch in (1, 2)]
    facts = {"seed": 3, "oa": "not measured"}
    document = report(tmp_path, "ab", [0, 0], [[1, 0], [1, 0]], facts=facts, history=history)
    assert (document["oa"], document["kappa"], document["seed"]) == (1, None, 3)
    assert json.loads((tmp_path / "report.json").read_text()) == document
    assert {path.name for path in tmp_path.iterdir()} == {"report.json", "report.html", "curves.png"}


def test_examples_are_the_surest_mistakes(tmp_path):
    asked = []

    def thumbnail(index):
        asked.append(index)
        return np.zeros((8, 8, 3), np.uint8)

    second = np.array([0.6, 0.9, 0.1, 0.7, 0.8, 0.95, 0.99])
    report(tmp_path, "ab", [0, 0, 0, 0, 0, 1, 1], np.column_stack([1 - second, second]), thumbnail=thumbnail)
    assert asked == [1, 4, 3, 6]


def test_names_stay_text_in_a_browser(tmp_path, open_page):
    script = '"><script>window.ran=1</script>'
    classes = ["=1+1", script, "a_b&c", "森林"]
    labels, probabilities = predictions(4, 40)
    changes = {"title": script, "facts": {script: script}, "names": [script + "\udcff"] * 40}
    report(tmp_path, classes, labels, probabilities, **changes)
    page = open_page(tmp_path / "report.html")
    assert page.locator("#classes td:first-child").all_inner_texts() == classes
    assert (page.title(), page.evaluate("window.ran")) == (script, None)


@pytest.mark.parametrize("classes", [2, 45, 300])
def test_the_page_is_legible(tmp_path, open_page, classes):
    report(
        tmp_path, [f"thermal_power_station_{i}" for i in range(classes)], *predictions(classes, 8 * classes)
    )
    page = open_page(tmp_path / "report.html")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert 0 < page.locator(".examples img").count() <= PAIRS * (EXAMPLES + 1)
    assert page.locator(".roc figure").count() == min(classes, ROC_PANELS)
    row_names = page.locator(".matrix text[text-anchor=end]")
    boxes = row_names.evaluate_all("names => names.map(name => name.getBoundingClientRect().toJSON())")
    assert min(box["height"] for box in boxes) >= 9
    assert min(box["left"] for box in boxes) >= page.locator(".matrix").bounding_box()["x"]
    assert all(above["bottom"] <= below["top"] for above, below in itertools.pairwise(boxes))
