import torch

from rszoo.runtime import timing


def test_rivals_take_turns_and_the_warm_up_is_not_timed(monkeypatch):
    order, times = [], iter([99, 99, 1, 10, 3, 10, 2, 10])

    def timed(call, device):
        call()
        return next(times)

    monkeypatch.setattr(timing, "_time_once", timed)
    calls = {name: lambda name=name: order.append(name) for name in "ab"}
    result = timing.time_calls(calls, torch.device("cpu"), seconds=0)
    assert "".join(order) == "ab" * 4
    assert result == {"a": timing.Timing(2, (1.5, 2.5), 3), "b": timing.Timing(10, (10, 10), 3)}
