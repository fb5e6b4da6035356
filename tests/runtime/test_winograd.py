import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rszoo.runtime.winograd import WinogradConv, use_winograd


@given(st.integers(1, 3), st.integers(1, 13), st.integers(1, 13), st.booleans())
def test_it_equals_the_float64_convolution(batch, height, width, bias):
    conv, x = nn.Conv2d(5, 3, 3, padding=1, bias=bias), torch.randn(batch, 5, height, width)
    with torch.no_grad():
        got = WinogradConv(conv)(x)
        torch.testing.assert_close(got.double(), conv.double()(x.double()), atol=3e-5, rtol=0)


def test_only_wide_plain_convolutions_on_fitting_maps_are_replaced():
    def replaced(channels=64, side=16, largest=1e9, **settings):
        module = nn.Sequential(nn.Conv2d(channels, 64, 3, **({"padding": 1} | settings)))
        use_winograd(module, torch.zeros(1, channels, side, side), largest)
        return isinstance(module[0], WinogradConv)

    assert replaced()
    others = {"channels": 8, "side": 7, "largest": 100, "stride": 2, "dilation": 2, "groups": 2, "padding": 0}
    for name, value in (others | {"padding_mode": "reflect"}).items():
        assert not replaced(**{name: value}), name
