import contextlib
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from rszoo import optimize
from rszoo.runtime import cuda_graphs
from rszoo.runtime.agreement import relative_error, synthetic_images


@pytest.fixture
def fake(monkeypatch):
    """A stand-in for torch.cuda. A replay repeats the recorded call on the same memory."""
    cuda = mock.create_autospec(torch.cuda)
    state = SimpleNamespace(cuda=cuda, calls=0, graph=None, replays=True, waits=False)
    cuda.is_current_stream_capturing.return_value = False
    cuda.memory_reserved.return_value = 0
    cuda.CUDAGraph.side_effect = SimpleNamespace
    cuda.device = cuda.stream = lambda _: contextlib.nullcontext()

    @contextlib.contextmanager
    def graph(recorded, *args, **kwargs):
        state.graph = recorded
        yield
        state.graph = None

    def function(x):
        state.calls += 1
        if state.waits and cuda.set_sync_debug_mode.call_args == mock.call("error"):
            raise RuntimeError("called a synchronizing CUDA operation")
        if state.graph is None:
            return 2 * x
        output = torch.zeros_like(x)  # recording computes nothing
        state.graph.replay = lambda: state.replays and output.copy_(2 * x)
        return output

    cuda.graph.side_effect = graph
    monkeypatch.setattr(cuda_graphs, "torch", SimpleNamespace(cuda=cuda, _C=mock.Mock()))
    state.call = cuda_graphs.GraphedCall(function, torch.device("cpu"))
    return state


def assert_doubles(call, sizes):
    inputs = [torch.randn(size, 3) for size in sizes]
    torch.testing.assert_close([call(x) for x in inputs], [2 * x for x in inputs])


def test_a_repeated_shape_is_replayed_and_earlier_outputs_survive(fake):
    assert_doubles(fake.call, [4, 1, 4, 1, 3])
    calls = fake.calls
    assert_doubles(fake.call, [4, 4, 1, 4])
    assert fake.calls == calls and fake.cuda.graph.call_count == 2


def test_the_number_of_graphs_is_bounded(fake):
    assert_doubles(fake.call, list(range(1, 15)) * 3)
    assert fake.cuda.graph.call_count == cuda_graphs.MAX_GRAPHS


@pytest.mark.parametrize(("waits", "captures"), [(True, 0), (False, 1)])
def test_what_waits_for_the_device_or_replays_wrongly_runs_without_graphs(fake, waits, captures, capsys):
    fake.waits, fake.replays = waits, False
    assert_doubles(fake.call, [2, 2, 2, 3, 3])
    assert fake.cuda.graph.call_count == captures
    assert capsys.readouterr().err.count("without CUDA graphs") == 1


@pytest.mark.parametrize("replays", [True, False])
def test_a_step_changes_its_state_once_for_each_call(fake, replays, capsys):
    """Without `replays`, a replay gives the right output but leaves the state as it was."""
    total = torch.zeros(3)

    def step(x, factor):
        def work():
            total.add_(factor * x.sum(0))
            return x.sum()

        if fake.graph is None:
            return work()
        output = torch.zeros(())
        fake.graph.replay = lambda: output.copy_(work() if replays else x.sum())
        return output

    call = cuda_graphs.GraphedCall(step, torch.device("cpu"), lambda: [total])
    calls = [
        (torch.randn(size, 3), factor) for size, factor in [(2, 1), (2, 1), (2, 5), (2, 5), (4, 1), (2, 1)]
    ]
    torch.testing.assert_close([call(*each) for each in calls], [x.sum() for x, _ in calls])
    torch.testing.assert_close(total, sum(factor * x.sum(0) for x, factor in calls))
    assert ("without CUDA graphs" in capsys.readouterr().err) != replays


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["rdn_cbam", "lie_glnet", "poep_resnet50"])
def test_on_a_gpu(name, lively):
    model, x = lively(name, 64), synthetic_images(12, 3, 64, 64)
    fast = optimize(model, x[:4], runtime="torch")
    batches = [*x.split(4), *x[:3].split(1), x[:4].cuda()]
    outputs = [fast(batch) for batch in batches]
    with torch.no_grad():
        for output, batch in zip(outputs, batches, strict=True):
            assert output.device == batch.device and relative_error(output, model(batch.cpu())) < 0.1
