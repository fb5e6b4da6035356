import pytest
import torch
import torch.nn.functional as F
from torch import nn

from rszoo.runtime.onnx.graph import to_onnx
from rszoo.runtime.runtimes import OnnxRuntime

FUNCTIONS = {
    "mT": lambda x: x.mT @ x,
    "unflatten": lambda x: (y := x.unflatten(-3, (-1, 2)).mean(2)).view(*y.shape[:2], -1),
    "uneven pooling": lambda x: F.adaptive_avg_pool2d(x, (4, 13)),
    "even pooling": lambda x: F.adaptive_avg_pool2d(x, (None, 3)),
    "antialiasing": lambda x: F.interpolate(x, (4, 13), mode="bicubic", antialias=True),
    "rms_norm": lambda x: F.rms_norm(x, (9,), torch.arange(9.0), 1e-3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_spelling_exports_for_any_batch(name, onnxruntime):
    module, x = nn.Identity().eval(), torch.randn(5, 4, 10, 9)
    module.forward = FUNCTIONS[name]
    torch.testing.assert_close(OnnxRuntime(to_onnx(module, x), "float32", x)(x), module(x))
