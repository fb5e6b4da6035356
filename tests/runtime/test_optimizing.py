import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import rszoo
from rszoo import RszooError, optimize
from rszoo.runtime import optimizing, racing
from rszoo.runtime.agreement import relative_error, synthetic_images
from rszoo.runtime.timing import Timing
from rszoo.runtime.winograd import WinogradConv
from rszoo.weights.description import describe

pytestmark = pytest.mark.usefixtures("_own_cache")
ON_CPU = {"device": "cpu", "precision": "float32"}


@pytest.fixture
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("RSZOO_CACHE", str(tmp_path / "cache"))


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(3, 4, 3), function

    def forward(self, x):
        return self.function(self.conv(x))


def assert_same(fast, model, x, tolerance=1e-3):
    with torch.no_grad():
        assert relative_error(fast(x), model(x)) < tolerance


def test_any_batch_and_image_size_on_each_runtime(small, runtime):
    fast = optimize(small, torch.randn(4, 3, 32, 32), runtime=runtime, **ON_CPU)
    assert (fast.runtime, fast.precision) == (runtime, "float32")
    for shape in [(1, 32, 32), (4, 32, 32), (11, 32, 32), (2, 40, 24), (9, 240, 240)]:
        assert_same(fast, small, torch.randn(shape[0], 3, *shape[1:]))
    assert fast(torch.zeros(0, 3, 32, 32)).shape == (0, 3)
    batches = list(torch.randn(6, 5, 3, 32, 32))
    with ThreadPoolExecutor(3) as pool:
        torch.testing.assert_close(list(pool.map(fast, batches)), list(map(fast, batches)))


def test_side_by_side_streams_keep_the_order_of_images(small, runtime, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    fast = optimize(small, torch.randn(4, 3, 32, 32), runtime=runtime, **ON_CPU)
    assert_same(fast, small, synthetic_images(14, 3, 32, 32))


def test_the_model_is_left_as_it_was_and_shares_nothing(small):
    x, before = torch.randn(2, 3, 32, 32), copy.deepcopy(small)
    seed = torch.get_rng_state()
    fast = optimize(small.train(), runtime="torch", **ON_CPU)
    assert torch.equal(torch.get_rng_state(), seed)
    assert all(layer.training for layer in small.modules()) and str(small) == str(before)
    assert all(p.requires_grad and p.is_contiguous() for p in small.parameters())
    torch.testing.assert_close(small.state_dict(), before.state_dict(), atol=0, rtol=0)
    for parameter in small.parameters():
        nn.init.zeros_(parameter)
    assert_same(fast.train(), before, x)
    assert describe(fast) == describe(small)


def test_it_is_made_and_used_in_any_grad_mode(small):
    x = torch.randn(2, 3, 32, 32)
    with torch.inference_mode(), torch.autocast("cpu"):
        fast = optimize(small, x.clone(), runtime="torch", **ON_CPU)
        features = fast(x.clone())
    nn.Linear(3, 1)(features).sum().backward()
    assert relative_error(features, small(x).detach()) < 1e-3
    assert not fast(x.requires_grad_()).requires_grad


@pytest.mark.parametrize("name", ["rdn_cbam", "densenet121", "lie_glnet", "test_vit"])
def test_models_on_torch(name, lively):
    size = 160 if name == "test_vit" else 64
    model, x = lively(name, size), synthetic_images(3, 3, size, size).flip(2)
    fast = optimize(model, x[:1], runtime="torch", **ON_CPU)
    assert type(fast.main).__name__ == "TorchRuntime"
    assert_same(fast, model, x)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*rszoo.list_models(), "convnext_atto", "efficientnet_b0", "mobilevit_xxs"])
def test_every_model_on_the_fastest_runtime(name, lively, capsys):
    model, x = lively(name, 64), synthetic_images(5, 3, 64, 64).flip(2)
    assert_same(optimize(model, x[:2], **ON_CPU), model, x)
    assert "left out" not in capsys.readouterr().err


def test_winograd_serves_every_batch_size_of_a_graph(runtime, lively):
    model = lively(nn.Sequential(nn.Conv2d(3, 64, 1), nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64)))
    fast = optimize(model, torch.randn(2, 3, 14, 17), runtime=runtime, **ON_CPU)
    assert any(isinstance(layer, WinogradConv) for layer in fast.modules())
    assert_same(fast, model, torch.randn(5, 3, 14, 17))


def test_reduced_precision_stores_its_weights_and_returns_float32(small):
    x = synthetic_images(3, 3, 32, 32)
    fast = optimize(small, x, device="cpu", precision="bfloat16", runtime="torch")
    assert {p.dtype for p in fast.parameters()} == {torch.bfloat16} and fast(x).dtype == torch.float32
    assert_same(fast, small, x, 0.05)


def test_a_precision_that_disagrees_is_passed_over_or_refused(monkeypatch):
    model, x = Function(lambda y: (y + 500 - 500).flatten(1)), torch.randn(2, 3, 8, 8)
    with pytest.raises(RszooError, match=r"bfloat16.*differ"):
        optimize(model, x, device="cpu", precision="bfloat16")
    monkeypatch.setattr(optimizing, "pick_precision", lambda device, name: "bfloat16")
    assert optimize(model, x, device="cpu").precision == "float32"


def test_rounding_is_judged_on_the_example_unless_that_is_blank():
    """This network rounds badly only on images with values under −1, as the synthetic one has."""
    model = nn.Sequential(Function(lambda y: y), nn.Flatten())
    model.register_forward_hook(lambda _, x, y: y + (big := 500 * (x[0].amin((1, 2, 3)) < -1)[:, None]) - big)
    assert optimize(model, torch.rand(2, 3, 8, 8), device="cpu", precision="bfloat16").precision == "bfloat16"
    with pytest.raises(RszooError, match="differ"):
        optimize(model, torch.zeros(2, 3, 8, 8), device="cpu", precision="bfloat16")


@pytest.mark.parametrize("function", [lambda y: y.view(len(y), -1), lambda y: (y - y.mean(0)).flatten(1)])
def test_a_model_that_cannot_be_tuned_runs_as_it_is(function, capsys):
    model = Function(function)
    assert_same(optimize(model, torch.randn(2, 3, 8, 8), **ON_CPU), model, torch.randn(9, 3, 240, 240))
    assert "Tuning left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y: torch.linalg.eigvalsh(y[:, 0]), "no ONNX form"),
        (lambda y: y.flatten(1) * (2 if torch.jit.is_tracing() else 1), "differ"),
    ],
)
def test_a_runtime_that_fails_or_disagrees_is_passed_over_or_refused(function, cause, onnxruntime):
    model, x = Function(function), torch.randn(2, 3, 8, 8)
    fast = optimize(model, x, **ON_CPU)
    assert fast.runtime == "torch" and cause in fast.notes[0]
    with pytest.raises(RszooError, match=cause):
        optimize(model, x, runtime="onnxruntime", **ON_CPU)


@pytest.mark.parametrize(
    ("torch_time", "spread", "trials"), [(0.5, 1.2, 1), (2.0, 1.2, 1), (1.01, 1.2, 2), (1.01, 1, 1)]
)
def test_the_faster_runtime_wins_and_a_clear_result_is_kept(
    torch_time, spread, trials, small, onnxruntime, monkeypatch
):
    run = []

    def timed(calls, *args, **kwargs):
        run.append(calls)
        times = {name: torch_time if name == "torch" else 1.0 for name in calls}
        return {name: Timing(time, (time, time * spread), 3) for name, time in times.items()}

    monkeypatch.setattr(racing, "time_calls", timed)
    for _ in range(2):
        assert (optimize(small, **ON_CPU).runtime == "torch") == (torch_time < 1)
    assert len(run) == trials


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"runtime": "tensorrt"}, "Unknown runtime"),
        ({"precision": "int4"}, "Unknown precision.*int8"),
        ({"precision": "int8"}, "given together"),
        ({"data": "scenes"}, "given together"),
        ({"precision": "int8", "data": "scenes", "runtime": "torch"}, "not on torch"),
        ({"example": torch.zeros(3, 8, 8)}, r"shaped \(B, C, H, W\)"),
        ({"example": torch.zeros(0, 3, 8, 8)}, "no images"),
        ({"example": torch.zeros(1, 3, 8, 8, dtype=torch.uint8)}, "normalised"),
        ({"example": torch.zeros(1, 4, 8, 8)}, r"cannot run on images shaped \(4, 8, 8\)"),
        ({"example": torch.full((1, 3, 8, 8), torch.nan)}, "NaN"),
        ({"model": "resnet50"}, "create_model"),
        ({"model": Function(lambda y: [y])}, "one tensor"),
    ],
)
def test_bad_arguments_are_named(arguments, message, small):
    with pytest.raises(RszooError, match=message):
        optimize(**({"model": small} | arguments))


def test_bad_use_is_named(small):
    fast = optimize(small, runtime="torch", **ON_CPU).to("cpu").float()
    with pytest.raises(RszooError, match=r"\(B, 3, H, W\)"):
        fast(torch.zeros(1, 4, 8, 8))
    with pytest.raises(RszooError, match="moved or cast"):
        fast.half()


def test_it_works_without_the_extras(small, monkeypatch):
    for package in ("onnx", "onnxruntime", "openvino", "triton"):
        monkeypatch.setitem(sys.modules, package, None)
    assert optimize(small, **ON_CPU).runtime == "torch"
    with pytest.raises(RszooError, match="pip install openvino"):
        optimize(small, runtime="openvino")


NO_TELEMETRY = """
import os, sys, torch, rszoo

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        os._exit(3)

sys.addaudithook(refuse)
rszoo.optimize(torch.nn.Conv2d(3, 4, 3), torch.randn(1, 3, 8, 8), runtime=sys.argv[1])
assert not [name for name in sys.modules if name.startswith("openvino_telemetry")]
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""


@pytest.mark.parametrize("runtime", ["openvino"], indirect=True)
def test_no_telemetry_is_loaded(runtime):
    subprocess.run([sys.executable, "-c", NO_TELEMETRY, runtime], check=True)
