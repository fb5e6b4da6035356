"""Choosing the fastest of several ways to run a network, by a short race that a machine runs once."""

import contextlib
import functools
from collections.abc import Callable, Mapping

from torch import Tensor, nn

from rszoo import hardware
from rszoo.cache import cache_dir, digest, remember
from rszoo.runtime.timing import Timing, time_calls

_NOISE = 1.05


def fastest[Entrant: Callable[[Tensor], Tensor]](
    entrants: Mapping[str, Callable[[], Entrant | None]], network: nn.Module, batch: Tensor, precision: str
) -> tuple[str, Entrant]:
    """The name and result of the entrant that takes least time on `batch`.

    The winner is kept for networks built like `network`, whatever their weights, and then only it is built.

    Args:
        entrants: Each builds its way, warm on a CPU, or gives None if that fails. The first never fails.
    """
    layers = [type(layer).__qualname__ for layer in network.modules()]
    weights = [tensor.shape for tensor in (*network.parameters(), *network.buffers())]
    machine = hardware.describe_device(batch.device), hardware.versions("triton", *entrants)
    name = digest(list(entrants), layers, weights, batch.shape, precision, machine) + ".txt"
    builders = {key: functools.cache(build) for key, build in entrants.items()}
    last = None
    with contextlib.suppress(OSError, UnicodeError):
        last = (cache_dir("runtimes") / name).read_text()
    if last in builders and (known := builders[last]()) is not None:
        return last, known

    built = {key: way for key, build in builders.items() if (way := build()) is not None}
    if len(built) == 1:
        return built.popitem()
    calls = {key: functools.partial(way, batch) for key, way in built.items()}
    timings = time_calls(calls, batch.device, seconds=0.3, min_runs=3, warm=batch.is_cpu)
    winner = min(timings, key=lambda key: timings[key].median)
    if len(built) == len(entrants) and _conclusive(timings, winner):
        remember(cache_dir("runtimes") / name, winner.encode())
    return winner, built[winner]


def _conclusive(timings: Mapping[str, Timing], winner: str) -> bool:
    """A clear lead, or steady times. On a busy machine, chance should not decide for good."""
    lead = all(
        t.quartiles[0] > timings[winner].quartiles[1] * _NOISE for n, t in timings.items() if n != winner
    )
    return lead or all(t.quartiles[1] < t.quartiles[0] * _NOISE for t in timings.values())
