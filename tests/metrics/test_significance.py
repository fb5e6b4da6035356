import math

import numpy as np
import pytest
from scipy import stats

from rszoo.metrics.significance import compare


def test_is_the_paired_t_test_widened_for_overlapping_splits(runs):
    ours, theirs = [0.95, 0.91, 0.97, 0.92, 0.94], [0.97, 0.96, 0.98, 0.96, 0.95]
    plain = stats.ttest_rel(ours, theirs)
    widened = plain.statistic / math.sqrt(1 + 5 * 420 / 1680)
    result = compare(runs(ours), runs(theirs))
    assert result["difference"] == pytest.approx(-0.026)
    assert result["p"] == pytest.approx(2 * stats.t.sf(abs(widened), 4))
    assert plain.pvalue < 0.05
    assert result["verdict"] == "noise"


def test_equal_models_are_seldom_told_apart_on_overlapping_splits(runs):
    # Both models are right on 90% of all possible images; one finite data set favours one by luck.
    random = np.random.default_rng(0)
    corrected = plain = 0
    for _ in range(200):
        right = random.random((2, 600)) < 0.9
        oas = np.array([right[:, random.permutation(600)[:300]].mean(axis=1) for _ in range(10)]).T
        sides = [runs(side, train_images=300, test_images=300) for side in oas]
        corrected += compare(*sides)["verdict"] == "clear"
        plain += stats.ttest_rel(*oas).pvalue < 0.05
    assert corrected <= 16
    assert plain > 60


def test_runs_pair_by_split_and_not_by_position(runs):
    ours = runs([0.50, 0.70, 0.90, 0.10], ["a", "b", "c", "only ours"])
    theirs = runs([0.80, 0.61, 0.39], ["c", "b", "a"])
    result = compare(ours, theirs)
    assert (result["shared_splits"], result["verdict"]) == (3, "clear")
    assert result["difference"] == pytest.approx(0.1)


@pytest.mark.parametrize(("images", "verdict"), [(0, "noise"), (1, "noise"), (40, "clear")])
def test_a_constant_difference_is_clear_only_if_it_is_many_images(runs, images, verdict):
    base = np.array([350, 360, 370])
    assert compare(runs((base + images) / 420), runs(base / 420))["verdict"] == verdict


@pytest.mark.parametrize("splits", [["a"], ["a", "b"], ["a", "a"], ["a", "a", "b"]])
def test_too_few_splits_give_no_verdict(runs, splits):
    result = compare(runs([0.9] * len(splits), splits), runs([0.2] * len(splits), splits))
    assert (result["verdict"], result["p"]) == ("too few", None)


def test_without_a_shared_split_there_is_no_difference(runs):
    result = compare(runs([0.9] * 3), runs([0.2] * 3, ["x", "y", "z"]))
    assert result == {"shared_splits": 0, "difference": None, "p": None, "verdict": "too few"}


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [([0.910, 0.911, 0.909], "noise"), ([0.98, 0.98, 0.98], "clear"), ([0.99, 0.70, 0.72], "noise")],
)
def test_seeds_on_one_split_do_not_hide_the_test_sets_own_noise(runs, ours, verdict):
    assert compare(runs(ours, ["a"] * 3), runs([0.9] * 3, ["a"] * 3))["verdict"] == verdict
