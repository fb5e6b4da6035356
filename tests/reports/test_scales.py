from hypothesis import given
from hypothesis import strategies as st

from rszoo.reports.scales import Scale


def test_ticks_are_round_values_at_their_pixels():
    assert Scale(0.1, 0.3, 200, 0).ticks == [
        (200, "0.1"),
        (150, "0.15"),
        (100, "0.2"),
        (50, "0.25"),
        (0, "0.3"),
    ]
    assert Scale(1, 1000, 0, 300, log=True).ticks == [(0, "1"), (100, "10"), (200, "100"), (300, "1,000")]


@given(st.floats(0.01, 1e4), st.floats(5.2, 1e5), st.booleans())
def test_there_are_always_a_few_ticks(low, factor, log):
    assert 2 <= len(Scale(low, low * factor, 0, 100, log).ticks) <= 10
