import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rszoo.labels.splits import split_groups


def hold_out(labels, groups, ratio, seed):
    return split_groups(labels, groups, ratio, np.random.default_rng(seed).permutation)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1),
    st.floats(0, 0.99),
    st.integers(0, 9),
)
def test_a_split_keeps_groups_whole_and_every_class_in_training(rows, ratio, seed):
    labels, groups = np.array(rows).T
    held = hold_out(labels, groups, ratio, seed)
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)


def test_a_split_takes_its_share_of_each_class():
    labels = np.repeat([0, 1, 2], [100, 10, 2])
    assert np.bincount(labels[hold_out(labels, np.arange(112), 0.3, 0)]).tolist() == [30, 3, 1]


def test_the_share_is_of_groups_or_of_samples():
    labels, groups = np.zeros(12, int), np.array([0] * 6 + [1, 2, 3, 4, 5, 6])
    assert [split_groups(labels, groups, 0.5, by_samples=by).sum() for by in (False, True)] == [9, 6]
