import pytest
import torch
from timm.layers import BatchNormAct2d, StdConv2d
from torch import nn

from rszoo.runtime.rewriting import fold_batch_norms


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.conv, self.norm, self.wiring = nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), wiring

    def forward(self, x):
        return self.wiring(self.conv, self.norm, x)


CASES = {
    "conv then norm": (1, lambda: nn.Sequential(nn.Conv2d(3, 6, 3, groups=3), nn.BatchNorm2d(6))),
    "norm with activation": (1, lambda: nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), BatchNormAct2d(4))),
    "norm then 1x1": (1, lambda: nn.Sequential(nn.BatchNorm2d(3, affine=False), nn.Conv2d(3, 4, 1))),
    "norm then padding": (0, lambda: nn.Sequential(nn.BatchNorm2d(3), nn.Conv2d(3, 4, 3, padding=1))),
    "activation between": (0, lambda: nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(True), nn.BatchNorm2d(4))),
    "activation before 1x1": (0, lambda: nn.Sequential(BatchNormAct2d(3), nn.Conv2d(3, 4, 1))),
    "standardised weights": (0, lambda: nn.Sequential(StdConv2d(3, 4, 3), nn.BatchNorm2d(4))),
    "second reader": (0, lambda: Wired(lambda conv, norm, x: norm(y := conv(x)) + y)),
    "conv used twice": (0, lambda: Wired(lambda conv, norm, x: conv(norm(conv(x))))),
    "weights read outside": (0, lambda: Wired(lambda conv, norm, x: norm(conv(x)) * conv.weight.sum())),
    "changed in place": (0, lambda: Wired(lambda conv, norm, x: norm(conv(x).add_(x)))),
}


@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_only_safe_pairs_are_folded_and_the_function_stays(case, lively):
    count, make = CASES[case]
    module, x = lively(make()), torch.randn(2, 3, 9, 7)
    expected = module(x)
    assert fold_batch_norms(module, x) == count
    torch.testing.assert_close(module(x), expected, atol=1e-4, rtol=1e-4)


def test_a_hooked_layer_keeps_its_output(small):
    small[0].register_forward_hook(lambda *_: None)
    assert fold_batch_norms(small, torch.randn(1, 3, 8, 8)) == 1
    assert isinstance(small[1], nn.BatchNorm2d)
