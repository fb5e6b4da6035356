import math

import pytest
import torch

from rszoo.runtime.agreement import relative_error


def test_an_offset_that_all_outputs_share_hides_no_error():
    expected = torch.tensor([[1.0, -1.0, 1.0, -1.0]])
    got = expected + torch.tensor([0.2, 0, 0, 0])
    assert relative_error(got, expected) == pytest.approx(0.1)
    assert relative_error(got + 50, expected + 50) == pytest.approx(0.1, rel=1e-3)


def test_one_wrong_image_among_many_counts_in_full():
    expected = torch.randn(50, 100)
    got = torch.cat([expected[:-1], -expected[-1:]])
    assert relative_error(got, expected) > 1.9


def test_values_that_are_not_finite():
    expected = torch.tensor([[0.0, -1.0, -math.inf]])
    assert relative_error(expected, expected) == relative_error(torch.zeros(1, 3), torch.zeros(1, 3)) == 0
    for got in (expected * math.nan, expected.clamp(min=-9), expected[:, :2]):
        assert relative_error(got, expected) == math.inf
