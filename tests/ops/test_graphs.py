"""All three ops under torch.compile, export and tracing."""

import pytest
import torch
from torch import nn

from rszoo import ops
from rszoo.ops import attention, covariance
from tests.ops.agreement import cbam_weights, random_map


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.ParameterList([torch.randn(16, 1, 3, 3), *cbam_weights(16)])

    def forward(self, x):
        taps, *gates = self.weights
        return ops.log_covariance(ops.cbam(ops.parallel_dilated_conv(x, taps), *gates, 4.0).flatten(2))


@pytest.mark.parametrize("compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiles_to_one_graph_with_gradients(compiler, monkeypatch):
    monkeypatch.setattr(attention, "_is_cheap", lambda *_: False)  # as on a GPU
    network = Network()
    compiled = torch.compile(network, fullgraph=True, backend=compiler)
    for shape in [(2, 16, 3, 4), (3, 16, 3, 4)]:  # the second makes the batch dynamic
        x = random_map(shape).requires_grad_()
        results = []
        for module in (network, compiled):
            out = module(x)
            results.append([out, *torch.autograd.grad(out.sin().sum(), [x, *network.weights])])
        torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_the_series_for_gpus_compiles_to_one_graph():
    def form(x):
        return covariance.small_side_by_products(x, 5e-3, torch.float64)

    compiled = torch.compile(form, fullgraph=True, backend="eager")
    for x in (torch.randn(2, 6, 4), torch.randn(3, 6, 5)):
        torch.testing.assert_close(compiled(x), form(x))


def test_an_exported_graph_has_only_portable_ops_and_any_batch():
    network, x = Network(), random_map((5, 16, 3, 4))
    program = torch.export.export(network, (x[:2],), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    called = {str(node.target) for node in program.graph.nodes}
    assert not [name for name in called if "rszoo" in name or "_eigh" in name]
    torch.testing.assert_close(program.module()(x), network(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("batch", [0, 2])
def test_empty_batches_and_meta_tensors(device, batch):
    assert Network().to(device)(torch.ones(batch, 16, 3, 4, device=device)).shape == (batch, 136)


def test_the_registrations_are_sound():
    x, taps = random_map((2, 4, 3, 5)).requires_grad_(), torch.randn(4, 1, 3, 3, requires_grad=True)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    for op, arguments in [
        (torch.ops.rszoo.dilated, (x, taps, [1, 2], "auto")),
        (torch.ops.rszoo.dilated_taps, (x, x, 3, [1, 2], "auto")),
        (torch.ops.rszoo.cbam, (x, *cbam_weights(4), 1.0, "auto")),
    ]:
        torch.library.opcheck(op.default, arguments, test_utils=checks)
