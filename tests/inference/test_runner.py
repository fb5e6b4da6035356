import numpy as np
import pytest
import torch
from torch import nn

from rszoo.inference import runner as module
from rszoo.inference.runner import Runner, plain_output
from rszoo.weights.description import Preprocessing

AS_STORED = Preprocessing(4, (0.0,), (1.0,), "float32", 1.0)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def numbered(numbers):
    return ((n, None if n % 3 == 0 else np.full((4, 4, 1), n, np.float32)) for n in numbers)


@pytest.mark.parametrize("device", DEVICES)
def test_rows_keep_their_order_and_batches_are_full(device):
    sizes = []
    runner = Runner(
        nn.Flatten(), AS_STORED, torch.device(device), "float32", lambda f, x: sizes.append(len(x)) or f(x)
    )
    rows = list(runner.rows(numbered(range(3000))))
    assert [(n, None if row is None else row[0]) for n, row in rows] == [
        (n, n if n % 3 else None) for n in range(3000)
    ]
    assert set(sizes[:-1]) == {runner.batch_size}
    assert list(runner.rows([])) == [] and list(runner.rows(numbered([0, 3]))) == [(0, None), (3, None)]


def test_a_batch_starts_before_the_last_is_waited_for(monkeypatch):
    events = []

    def download(tensor):
        events.append("start")
        return lambda: events.append("wait") or tensor.numpy()

    monkeypatch.setattr(module, "download", download)
    runner = Runner(nn.Flatten(), AS_STORED, torch.device("cpu"), "float32", plain_output)
    list(runner.rows_of([np.zeros((4, 4, 1), np.float32)] * 3 * runner.batch_size))
    assert events == ["start", "start", "wait", "start", "wait", "wait"]


@pytest.mark.parametrize(
    ("device", "images", "runtimes"),
    [
        ("cpu", 10**4, []),
        ("cpu", 10**6, ["torch"]),
        ("cpu", 10**7, ["auto"]),
        ("cuda", 10, ["torch"]),
        ("cuda", 10**7, ["torch"]),
        ("cuda", 10**8, ["torch", "auto"]),
    ],
)
def test_a_job_is_tuned_as_far_as_it_repays(device, images, runtimes, monkeypatch):
    asked, runner = [], Runner(nn.Flatten(), AS_STORED, torch.device("cpu"), "float32")
    monkeypatch.setattr("rszoo.runtime.optimizing.optimize", lambda *a, runtime, **k: asked.append(runtime))
    runner.device, runner._seconds_each = torch.device(device), 1e-5
    for _ in range(2):
        runner._tune(torch.zeros(1, 1, 4, 4), images)
    assert asked == runtimes
