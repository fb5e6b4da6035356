import numpy as np
import pytest

from rszoo import RszooError
from rszoo.metrics.area import area_adjusted
from rszoo.metrics.confusion import Confusion

# The example of Olofsson et al. 2014, with the map in the rows.
COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
HECTARES = 0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000])


def test_the_published_example():
    confusion = Confusion("abcd", COUNTS.T, np.zeros(4, int))
    assert (confusion.oa, confusion.kappa) == pytest.approx((0.9171875, 0.869964), abs=1e-6)
    result = area_adjusted(confusion, HECTARES)
    assert (result["oa"], result["oa_standard_error"]) == pytest.approx((0.946512, 0.009430), abs=1e-6)
    expected = {
        "users_accuracy": ([0.880000, 0.733333, 0.927273, 0.963077], 1e-6),
        "producers_accuracy": ([0.748661, 0.847156, 0.934509, 0.961609], 1e-6),
        "area": ([21_157.76, 11_686.15, 285_769.93, 581_386.15], 0.01),
        "area_margin": ([6_157.63, 3_755.83, 15_509.84, 16_281.66], 0.01),
    }
    for key, (values, tolerance) in expected.items():
        assert [row[key] for row in result["per_class"]] == pytest.approx(values, abs=tolerance)


def test_the_margins_of_the_accuracies_match_their_spread_over_repeated_samples():
    random, totals = np.random.default_rng(0), 10 * COUNTS.sum(1)
    shares = COUNTS / COUNTS.sum(1, keepdims=True)
    draws = random.multinomial(totals, shares, (4000, 4)) / totals[:, None]
    cells = draws * HECTARES[:, None]
    spreads = {"users": draws.diagonal(0, 1, 2), "producers": cells.diagonal(0, 1, 2) / cells.sum(1)}
    result = area_adjusted(Confusion("abcd", 10 * COUNTS.T, np.zeros(4, int)), HECTARES)
    for key, values in spreads.items():
        assert [row[f"{key}_margin"] for row in result["per_class"]] == pytest.approx(
            1.96 * values.std(0), 0.06
        )


def test_unclassified_area_is_a_stratum_of_errors():
    result = area_adjusted(Confusion("ab", np.diag([10, 10]), np.array([4, 0])), [40, 40], unclassified=20)
    assert result["oa"] == pytest.approx(0.8)
    assert [row["area"] for row in result["per_class"]] == pytest.approx([60, 40])


def test_a_stratum_needs_two_samples_unless_it_is_not_on_the_map():
    confusion = Confusion(["big", "rare"], np.array([[9, 0], [1, 0]]), np.zeros(2, int))
    assert area_adjusted(confusion, [100, 0])["per_class"][1]["users_accuracy"] is None
    with pytest.raises(RszooError, match="Too few in: rare"):
        area_adjusted(confusion, [100, 5])
