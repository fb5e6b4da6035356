"""Choosing the fastest of several engines by a short trial, which is run once for a network on a machine."""

import contextlib
import functools
from collections.abc import Mapping

from torch import Tensor, nn

from rszoo import files, hardware
from rszoo.inference.engines import Engine
from rszoo.inference.timing import time_calls


class Trial:
    """The trial of `runtimes` for networks built like `network`, whatever their weights, on `batch`."""

    def __init__(self, network: nn.Module, batch: Tensor, precision: str, runtimes: list[str]) -> None:
        layers = [type(layer).__qualname__ for layer in network.modules()]
        weights = [tensor.shape for tensor in (*network.parameters(), *network.buffers())]
        machine = hardware.describe_device(batch.device), hardware.versions(*runtimes)
        self._name = files.digest(layers, weights, batch.shape, precision, machine) + ".txt"
        self._batch = batch

    def last_winner(self) -> str | None:
        with contextlib.suppress(OSError, UnicodeError):
            return (files.cache_dir("runtimes") / self._name).read_text()
        return None

    def run(self, engines: Mapping[str, Engine]) -> str:
        """The name of the fastest. Each has already run on the batch."""
        calls = {name: functools.partial(engine, self._batch) for name, engine in engines.items()}
        timings = time_calls(calls, self._batch.device, seconds=0.3, min_runs=2, warm=True)
        winner = min(timings, key=lambda name: timings[name].median)
        # On a busy machine the quartiles overlap, and chance should not decide for good.
        if all(
            t.quartiles[0] > timings[winner].quartiles[1] * 1.05 for n, t in timings.items() if n != winner
        ):
            with contextlib.suppress(OSError):  # without a writable cache, the trial is repeated
                files.write_text(files.cache_dir("runtimes") / self._name, winner)
        return winner
