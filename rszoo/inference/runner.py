"""Running a network on a stream of decoded images. Every command that scores images does so here."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.data.transfer import download, upload_images
from rszoo.errors import RszooError
from rszoo.hardware import batch_size_for
from rszoo.runtime.timing import time_calls
from rszoo.weights.description import Preprocessing

Scorer = Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]  # from a network and a batch to its rows
# Pixels of a job. With fewer, `optimize`, or setting up another runtime, costs more than it saves.
_TUNING_PAYS, _RACING_PAYS = 20 * 224**2, 1000 * 224**2
# Seconds of a GPU's work on a job. An estimate: compiling takes a minute or two, and may save a third.
_COMPILING_PAYS = 300
_MOST_ITEMS = 4096  # in a batch, with those that have no image


def plain_output(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    return network(images)


class Headless(nn.Module):
    """From images to the vector that the classifier receives."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        if not hasattr(model, "forward_head"):
            raise RszooError(
                f"{type(model).__name__} has no forward_features and forward_head to give its features."
            )
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.forward_head(self.model.forward_features(images), pre_logits=True).flatten(1)


class Runner:
    """Starts with the network as it is, and calls `optimize` once there are enough images to justify it."""

    def __init__(
        self,
        network: nn.Module,
        preprocessing: Preprocessing,
        device: torch.device,
        precision: str,
        scorer: Scorer = plain_output,
    ) -> None:
        self.network = self.tuned = network
        self.preprocessing = preprocessing
        self.size, self.device, self.batch_size = (
            preprocessing.size,
            device,
            batch_size_for(device, preprocessing.size, preprocessing.bands),
        )
        self._normalize, self._precision, self._scorer = preprocessing.normalizer(device), precision, scorer
        self._runtime: str | None = None
        self._seconds_each: float | None = None
        self._done = self._expected = 0
        self._lock = threading.Lock()

    @property
    def precision(self) -> str:
        """That of the latest batch."""
        return getattr(self.tuned, "precision", "float32") if self._runtime else "float32"

    def expect(self, images: int) -> None:
        """Say how many images are about to come, so that it tunes before them."""
        self._expected = self._done + images

    def rows[Item](
        self, items: Iterable[tuple[Item, np.ndarray | None]]
    ) -> Iterator[tuple[Item, np.ndarray | None]]:
        """Each item in order, with its image, if it has one, replaced by a row of float32.

        A batch is started before the one before it is read, so a GPU works while the host decodes and writes.
        """
        started: Iterator[tuple[Item, np.ndarray | None]] = iter(())
        for batch in self._batches(items):
            images = [image for _, image in batch if image is not None]
            previous, started = started, _filled(batch, self._start(images) if images else list)
            yield from previous
        yield from started

    def rows_of(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """`rows`, for images alone."""
        return (row for _, row in self.rows((None, image) for image in images) if row is not None)

    def _batches[Item](
        self, items: Iterable[tuple[Item, np.ndarray | None]]
    ) -> Iterator[list[tuple[Item, np.ndarray | None]]]:
        """Items without an image do not count: graphs and compiled code are made for full batches."""
        batch, images = [], 0
        for item in items:
            batch.append(item)
            images += item[1] is not None
            if images == self.batch_size or len(batch) == _MOST_ITEMS:
                yield batch
                batch, images = [], 0
        yield batch

    def _start(self, images: list[np.ndarray]) -> Callable[[], np.ndarray]:
        stored = upload_images(images, self.device)
        # With the bands last, a CPU cannot normalise with vector instructions, and takes five times as long.
        batch = self._normalize(stored.contiguous() if stored.is_cpu else stored)
        with self._lock, torch.no_grad():
            self._done += len(images)
            self._tune(batch, max(self._done, self._expected))
            return download(self._scorer(self.tuned, batch))

    def _tune(self, batch: Tensor, job: int) -> None:
        pixels = job * self.size**2
        as_it_is = self.device.type == "cpu" and self._precision == "float32" and pixels <= _TUNING_PAYS
        if as_it_is or self._runtime == "auto":
            return
        large = pixels > _RACING_PAYS
        if self._runtime is None and (self.device.type == "cuda" or not large):
            self._optimize(batch, "torch")
        if large and (self.device.type != "cuda" or job * self._time_an_image(batch) > _COMPILING_PAYS):
            self._optimize(batch, "auto")

    def _optimize(self, batch: Tensor, runtime: str) -> None:
        from rszoo.runtime.optimizing import optimize

        self.tuned = optimize(
            self.network, batch, device=self.device, precision=self._precision, runtime=runtime
        )
        self._runtime = runtime

    def _time_an_image(self, batch: Tensor) -> float:
        if self._seconds_each is None:
            call = functools.partial(self._scorer, self.tuned, batch)
            self._seconds_each = time_calls({"": call}, self.device, 0)[""].median / len(batch)
        return self._seconds_each


def _filled[Item](
    batch: list[tuple[Item, np.ndarray | None]], wait: Callable[[], Iterable[np.ndarray]]
) -> Iterator[tuple[Item, np.ndarray | None]]:
    rows = iter(wait())
    for item, image in batch:
        yield item, None if image is None else next(rows)
