import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from rszoo import RszooError
from rszoo.metrics.confusion import UNCLASSIFIED, Confusion, wilson_interval

NAMES = ["a", "b", "c", "d", "e"]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(UNCLASSIFIED, 4)), min_size=1, max_size=40))
def test_agrees_with_scikit_learn(pairs):
    reference, predicted = np.array(pairs).T
    confusion = Confusion.from_labels(NAMES, reference, predicted)
    users, producers, _, _ = metrics.precision_recall_fscore_support(
        reference, predicted, labels=range(5), average=None, zero_division=np.nan
    )
    table = metrics.confusion_matrix(reference, predicted, labels=[*range(5), UNCLASSIFIED])
    np.testing.assert_array_equal(confusion.counts, table[:5, :5])
    np.testing.assert_array_equal(confusion.unclassified, table[:5, 5])
    np.testing.assert_allclose(confusion.users_accuracy, users)
    np.testing.assert_allclose(confusion.producers_accuracy, producers)
    assert confusion.oa == pytest.approx(metrics.accuracy_score(reference, predicted))
    assert confusion.macro_f1 == pytest.approx(
        metrics.f1_score(reference, predicted, labels=np.unique(reference), average="macro")
    )
    kappa = metrics.cohen_kappa_score(reference, predicted)
    assert confusion.kappa == (None if np.isnan(kappa) else pytest.approx(kappa))


def test_the_example_of_olofsson_et_al():
    by_map = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    confusion = Confusion(NAMES[:4], by_map.T, np.zeros(4, int))
    assert confusion.oa == 0.9171875
    assert confusion.kappa == pytest.approx(0.869964, abs=1e-6)
    assert confusion.users_accuracy == pytest.approx([0.88, 0.733333, 0.927273, 0.963077], abs=1e-6)
    assert confusion.confused_pairs(3) == [(3, 1), (3, 2), (2, 3)]


@pytest.mark.parametrize(("correct", "total"), [(0, 7), (7, 7), (1, 1), (409, 420), (299_000, 300_000)])
def test_wilson_interval_agrees_with_scipy(correct, total):
    expected = binomtest(correct, total).proportion_ci(method="wilson")
    assert wilson_interval(correct, total) == pytest.approx(tuple(expected), abs=1e-12)


def test_undefined_figures_are_null_in_json():
    confusion = Confusion.from_labels(["found", "missed", "absent"], [0, 0, 1, 1], [0, 2, 0, UNCLASSIFIED])
    document = json.loads(json.dumps(confusion.to_json(), allow_nan=False))
    _, missed, absent = document["per_class"]
    assert (document["oa"], document["unclassified"]) == (0.25, 1)
    assert (missed["users_accuracy"], missed["omission"], missed["f1"]) == (None, 1, 0)
    assert (absent["producers_accuracy"], absent["commission"], absent["f1"]) == (None, 1, None)


def test_narrow_integers_do_not_overflow():
    labels = np.arange(200, dtype=np.uint8)
    assert Confusion.from_labels([str(label) for label in labels], labels, labels).oa == 1


@pytest.mark.parametrize(
    ("reference", "predicted", "message"),
    [
        ([], [], "no samples"),
        ([0, 5], [0, 0], "Reference labels must be integers from 0 to 4"),
        ([UNCLASSIFIED], [0], "Reference labels must"),
        ([0], [-2], "Predictions must"),
        ([0], [0.5], "Predictions must"),
        ([0, 1], [0], "shape"),
    ],
)
def test_bad_labels_are_refused(reference, predicted, message):
    with pytest.raises(RszooError, match=message):
        Confusion.from_labels(NAMES, reference, predicted)
