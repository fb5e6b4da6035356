import pytest

from rszoo import RszooError
from rszoo.labels.names import distinct, find_classes, positions


@pytest.mark.parametrize(
    "pair",
    [
        ("Dense_Residential", "denseresidential"),
        ("3.0", "3"),
        ("a & b", "A&B"),
        ("1 1", "1_1"),
        ("e\u0301", "É"),
    ],
)
def test_spellings_of_one_class(pair):
    assert distinct(pair) == [pair[0]] and positions(pair, ["x", pair[1]]).tolist() == [1, 1]


@pytest.mark.parametrize("pair", [("1_1", "11"), ("1 1", "11"), ("1-1", "11"), ("-1", "1"), ("1.5", "15")])
def test_different_classes(pair):
    assert distinct(pair) == list(pair)
    with pytest.raises(RszooError, match=f"does not know the class '{pair[0]}'"):
        positions(pair, pair[1:])


def test_a_model_with_two_alike_takes_only_their_exact_names():
    assert find_classes(["3", "3.0", "3.00"], ["3.0", "3"]) == {"3": 1, "3.0": 0}
