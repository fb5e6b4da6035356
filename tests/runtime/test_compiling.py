import pytest
import torch
from timm.models import densenet
from torch import nn

from rszoo import optimize
from rszoo.layers.dense import FusedDenseBlock
from rszoo.layers.gates import CBAM
from rszoo.ops.dispatch import failed_kernels
from rszoo.runtime import compiling, optimizing, racing
from rszoo.runtime.agreement import relative_error, synthetic_images
from rszoo.runtime.rewriting import simplify
from rszoo.runtime.timing import Timing

ON_CPU = {"device": "cpu", "precision": "float32"}


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("RSZOO_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def gated(lively):
    blocks = [densenet.DenseBlock(2, 4, 2, 2), densenet.DenseBlock(1, 8, 2, 2)]
    return lively(nn.Sequential(nn.Conv2d(3, 4, 4, 4), *blocks, CBAM(10, 2), nn.Flatten()))


@pytest.fixture
def graphs(monkeypatch):
    """What the compiler is given. It is traced, but no code is generated."""
    found, compile_ = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **k: compile_(f, backend=lambda g, _: found.append(g) or g, **k)
    )
    return found


def with_winners(monkeypatch, *winners):
    """Each race goes to the next of `winners`. Returns the entrants of the races that were run."""
    races = []

    def timed(calls, *args, **kwargs):
        races.append(list(calls))
        times = {name: 1 if name == winners[len(races) - 1] else 2 for name in calls}
        return {name: Timing(time, (time, time), 3) for name, time in times.items()}

    monkeypatch.setattr(racing, "time_calls", timed)
    return races


def assert_same(fast, model, x, tolerance=1e-3):
    with torch.no_grad():
        assert relative_error(fast(x), model(x)) < tolerance


@pytest.mark.slow
def test_inductor_compiles_around_the_dense_op(gated, monkeypatch):
    monkeypatch.setattr(compiling, "suits_triton", lambda x: True)
    with_winners(monkeypatch, "deep", "torch")
    fast = optimize(gated, synthetic_images(4, 3, 32, 32), runtime="inductor", **ON_CPU)
    assert fast.runtime == "inductor" and any(isinstance(m, FusedDenseBlock) for m in fast.modules())
    for shape in [(4, 32, 32), (3, 32, 32), (4, 16, 24)]:
        assert_same(fast, gated, torch.randn(shape[0], 3, *shape[1:]))


def test_a_dense_block_gets_the_kernels_only_where_they_win(gated, monkeypatch):
    monkeypatch.setattr(compiling, "suits_triton", lambda x: True)
    races, x = with_winners(monkeypatch, "torch", "small"), synthetic_images(2, 3, 32, 32)
    simplify(gated, x)
    with torch.no_grad():
        compiling.use_dense_kernels(gated, x, "float32")
    assert [getattr(block, "tiling", None) for block in gated[1:3]] == [None, "small"]
    assert races == [["torch", "large", "deep", "small", "cudnn"]] * 2


def test_a_batch_size_is_compiled_once_it_keeps_coming(small, graphs):
    fast = optimize(small, torch.randn(4, 3, 32, 32), runtime="inductor", **ON_CPU)
    for sizes, compiled in [([4, 4, 4, 3, 4, 3, 3, 2], 1), ([2, 2, 2, 4], 2)]:
        for size in sizes:
            assert_same(fast, small, torch.randn(size, 3, 32, 32))
        assert len(graphs) == compiled


def test_many_models_in_one_process_are_all_compiled(graphs):
    for channels in range(1, 11):
        optimize(nn.Conv2d(3, channels, 3), torch.randn(2, 3, 4, 4), runtime="inductor", **ON_CPU)
    assert len(graphs) == 10


@pytest.mark.parametrize(
    ("winner", "backend"), [("inductor", "auto"), (optimizing._WITHOUT_KERNELS, "reference")]
)
def test_the_compiler_alone_is_in_the_race_and_only_the_winner_is_built_again(
    winner, backend, gated, graphs, monkeypatch
):
    monkeypatch.setattr(optimizing, "_rivals", lambda _: ["inductor", optimizing._WITHOUT_KERNELS])
    races, x = with_winners(monkeypatch, winner), synthetic_images(2, 3, 32, 32)
    for compiled in (2, 3):
        fast = optimize(gated, x, **ON_CPU)
        assert (fast.runtime, fast.main.network[3].backend) == ("inductor", backend)
        assert (len(races), len(graphs)) == (1, compiled)
    assert_same(fast, gated, x.flip(2))
    assert gated[3].backend == "auto"


def test_a_transformers_residual_sums_stay_in_16_bits(lively, graphs):
    model, x = lively("test_vit", 160), synthetic_images(2, 3, 160, 160)
    fast = optimize(model, x, device="cpu", precision="bfloat16", runtime="inductor")
    network = fast.main.network
    assert (network.pos_embed.dtype, network.norm.weight.dtype) == (torch.bfloat16, torch.float32)
    assert_same(fast, model, x, 0.12)


@pytest.mark.gpu
def test_on_a_gpu(gated):
    x = synthetic_images(8, 3, 32, 32)
    for runtime in ("inductor", "auto"):
        fast = optimize(gated, x, runtime=runtime)
        for batch in (x, x, x, x[:3]):
            assert_same(fast, gated, batch, 0.12)
        assert not fast.notes and not failed_kernels()
