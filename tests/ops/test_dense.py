import pytest
import torch
from timm.models import densenet

from rszoo import RszooError, ops
from rszoo.layers.dense import FusedDenseBlock
from rszoo.runtime.rewriting import simplify
from tests.ops.agreement import LAYOUTS, dense_weights, error, random_map


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_computes_timms_block(layout, backend):
    block, x = densenet.DenseBlock(3, 5, 2, 3).double(), random_map((2, 5, 4, 7), layout, torch.float64)
    with torch.no_grad():
        for name, tensor in block.state_dict().items():
            if "norm" in name and tensor.ndim:
                tensor.uniform_(0.5, 2) if "var" in name else tensor.normal_()
        wanted = block.eval()(x)
        simplify(block, x)
        with ops.use_backend(backend):
            got = FusedDenseBlock(block, "large")(x)
    assert error(got, wanted) < 1e-12 and got.is_contiguous(memory_format=torch.channels_last)


def test_it_is_one_call_in_a_compiled_graph_and_follows_autocast():
    x, layers, graphs = random_map((2, 4, 3, 3)), dense_weights(4, 6, 2, 2), []
    compiled = torch.compile(ops.dense_block, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    with torch.autocast("cpu"):
        got = compiled(x, layers)
    assert got.dtype == torch.bfloat16 and error(got, ops.dense_block(x.double(), layers)) < 0.02
    assert graphs[0].code.count("rszoo.dense_block") == 1 and "conv" not in graphs[0].code
    weights = [tensor for layer in layers for tensor in layer]
    torch.library.opcheck(torch.ops.rszoo.dense_block, (x, weights, "large", "auto"))


def test_gradients_come_from_the_reference():
    x, layers = random_map((1, 2, 2, 2), dtype=torch.float64), dense_weights(2, 2, 1, 2)
    assert torch.autograd.gradcheck(lambda x: ops.dense_block(x, layers), x.requires_grad_())


def test_weights_that_do_not_fit_are_named():
    x, layers = random_map((1, 4, 2, 2)), dense_weights(4, 6, 2, 2)
    with pytest.raises(RszooError, match=r"\(N, 6\).* in layer 1"):
        ops.dense_block(x, layers[:1] * 2)
    with pytest.raises(RszooError, match="Unknown tiling"):
        ops.dense_block(x, layers, "huge")
