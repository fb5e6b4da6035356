import pytest
import torch
from torch import nn

from rszoo.bench.throughput import measure_speed
from rszoo.runtime import timing


def test_rates_come_from_the_batch_and_latency_from_one_image(monkeypatch):
    monkeypatch.setattr(timing, "_time_once", lambda call, device: 0.01 + 0.01 * len(call()))
    speed = measure_speed(nn.Identity(), torch.zeros(4, 3, 2, 2), seconds=0)
    assert (speed.samples_per_s, *speed.quartiles, speed.latency_ms) == pytest.approx((80, 80, 80, 20))
    assert speed.batch_size == 4


def test_peak_memory_is_weights_input_and_the_maps_alive_at_once(capfd):
    module = nn.Sequential(nn.Tanh(), nn.Tanh(), nn.Tanh(), nn.Tanh())
    module.weight, module.outside_bytes = nn.Buffer(torch.zeros(500_000)), 3_000_000
    speed = measure_speed(module, torch.zeros(4, 1, 250, 250), seconds=0)
    assert speed.peak_memory_mb == pytest.approx(2 + 3 + 1 + 2 * 1, abs=0.01)
    assert capfd.readouterr().err == ""
