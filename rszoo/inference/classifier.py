"""`Classifier`: from images to class names, probabilities or embeddings."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.data.conversion import Converter
from rszoo.errors import RszooError
from rszoo.hardware import pick_device, pick_precision
from rszoo.imagery.fill import stray_mark, stray_mark_error
from rszoo.imagery.image import Imagery
from rszoo.imagery.pictures import Source, each_source, read_scene
from rszoo.inference.familiarity import Unfamiliarity, with_projection
from rszoo.inference.runner import Headless, Runner, plain_output
from rszoo.models.factory import create_model, scene_classes
from rszoo.progress import note
from rszoo.runtime.rewriting import frozen_copy
from rszoo.threads import threaded
from rszoo.weights.description import describe

# An image's path, if it has one, and its row of numbers or the reason why it has none.
Output = tuple[str | None, np.ndarray | RszooError]


_SAMPLE = 24  # images that show a job's range of values


@dataclass(frozen=True)
class Prediction:
    """The result for one image.

    Attributes:
        path: None for an image that was given in memory.
        label: The likeliest class. None if the file could not be used; `error` then says why.
        probability: That of `label`.
        top: The likeliest classes with their probabilities, best first.
        labels: For a multi-label model, all whose probability is a half or more; else just `label`.
        unfamiliar: From 0 to 1, if the model can tell. Of images like its training images, 5% pass 0.95.
    """

    path: str | None
    label: str | None
    probability: float | None
    top: tuple[tuple[str, float], ...] = field(default=(), repr=False)
    error: str | None = None
    labels: tuple[str, ...] = field(default=(), repr=False)
    unfamiliar: float | None = None


class Classifier:
    """A trained model with its preprocessing.

    Args:
        model: A name such as ``rszoo_fast.ucm``, a model folder, ``hf-hub:owner/name``, or a module from
            `create_model`, which is copied.
        network: For a folder of your own network, that network: ``mynet.py:MyNet``, a class or a function.
        bands: The images' bands to give the model, counted from 1.
        scale: A factor that brings the images' values to the model's range.
        offset: Is added after that. Without `scale` it is in the images' own units.
        nodata: A mark of missing data that the files do not declare; NaN for none.
        any_range: Take values that seem to be on another scale than the model's.
        device: By default the GPU, if there is one.
        precision: ``auto`` takes the lowest that the device has. It is faster, but a close call can change.
    """

    def __init__(
        self,
        model: str | Path | nn.Module,
        *,
        network: Any = None,
        bands: Sequence[int] | None = None,
        scale: float | None = None,
        offset: float | None = None,
        nodata: float | None = None,
        any_range: bool = False,
        device: str | torch.device | None = None,
        precision: str = "float32",
    ) -> None:
        self.device, self.precision = pick_device(device), precision
        pick_precision(self.device, precision)
        if hasattr(model, "runtime"):
            raise RszooError("Classifier tunes a model itself. Give it the model from before `optimize`.")
        if isinstance(model, nn.Module):
            self.name, self.model = type(model).__name__, frozen_copy(model, torch.device("cpu"))
        else:
            self.name, self.model = str(model), create_model(model, pretrained=True, network=network).eval()
        self.description = describe(self.model)
        self.converter = Converter(self.description.preprocessing, bands, scale, offset, any_range)
        self.nodata = nodata

    @functools.cached_property
    def class_names(self) -> tuple[str, ...]:
        return scene_classes(self.model, self.name)

    @functools.cached_property
    def scores(self) -> Runner:
        """Its rows are the classes' probabilities, then how unfamiliar the image is, if the model knows."""
        classes, task, stored = len(self.class_names), self.description.task, self.description.familiarity
        unfamiliarity = Unfamiliarity(stored, classes, self.device) if stored else None

        def score(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
            probabilities = task.probabilities((outputs := network(images))[:, :classes])
            return (
                torch.cat([probabilities, unfamiliarity(outputs)[:, None]], 1)
                if unfamiliarity
                else probabilities
            )

        network = with_projection(self.model, classes) if stored else self.model
        return Runner(network, self.converter.preprocessing, self.device, self.precision, score)

    def parts(self, row: np.ndarray) -> tuple[np.ndarray, float | None]:
        """The probabilities in a row of `scores`, and how unfamiliar its image is."""
        return (row[:-1], float(row[-1])) if self.description.familiarity else (row, None)

    @functools.cached_property
    def features(self) -> Runner:
        return Runner(
            Headless(self.model), self.converter.preprocessing, self.device, self.precision, plain_output
        )

    def predict(self, images: Any, top_k: int = 3) -> list[Prediction]:
        """One result for each image, in order.

        Args:
            images: A file, folder or pattern, a Pillow image, an array or tensor of values as stored, or a
                list of those. A file that cannot be used gets a result with an `error`.

        Raises:
            RszooError: No file can be used, or an image in memory does not fit the model.
        """
        results = list(self.predictions(list(each_source(images)), top_k))
        errors = [result.error for result in results if result.error]
        if errors and len(errors) == len(results):
            raise RszooError(errors[0])
        for error in errors:
            note(f"Not labelled: {error}")
        return results

    def stream(self, images: Any, top_k: int = 3) -> Iterator[Prediction]:
        """As `predict`, in bounded memory, for any iterable. Every unusable file gets an `error`."""
        return self.predictions(each_source(images), top_k)

    def embed(self, images: Any) -> np.ndarray:
        """The vector that the classifier receives for each image, (images, width). A bad file raises."""
        inputs, vectors = list(each_source(images)), np.empty((0, 0), np.float32)
        # Into one array: each batch's output, if kept, would pin the freed memory around it.
        for index, (_, row) in enumerate(self.rows(inputs, embeddings=True)):
            if isinstance(row, RszooError):
                raise row
            if index == 0:
                vectors = np.empty((len(inputs), len(row)), np.float32)
            vectors[index] = row
        return vectors

    def predictions(self, inputs: Iterable[Source], top_k: int) -> Iterator[Prediction]:
        """As `stream`, for inputs that are single images."""
        if top_k < 1:
            raise RszooError(f"top_k must be 1 or more, not {top_k}.")
        names = self.class_names

        def prediction(path: str | None, row: np.ndarray | RszooError) -> Prediction:
            if isinstance(row, RszooError):
                return Prediction(path, None, None, error=str(row))
            row, unfamiliar = self.parts(row)
            top = tuple((names[i], float(row[i])) for i in np.argsort(-row, kind="stable")[:top_k].tolist())
            chosen = np.array(names, object)[self.description.task.decided(row[None])[0]]
            return Prediction(
                path, *top[0], top, labels=tuple(np.atleast_1d(chosen).tolist()), unfamiliar=unfamiliar
            )

        return itertools.starmap(prediction, self.rows(inputs))

    def rows(self, inputs: Iterable[Source], embeddings: bool = False) -> Iterator[Output]:
        """Each input's probabilities or embedding. Later inputs are decoded while the model computes."""
        runner = self.features if embeddings else self.scores
        runner.expect(operator.length_hint(inputs))
        inputs = self.in_range(inputs)
        for (path, error), row in runner.rows(threaded(self._read, enumerate(inputs))):
            if row is not None and np.isfinite(row).all():
                yield path, row
            else:
                yield (
                    path,
                    RszooError(error or f"The model's output for {path or 'an image'} is NaN or infinite."),
                )

    def in_range(self, inputs: Iterable[Source]) -> Iterable[Source]:
        """`inputs`, once a sample of them is known to be on the model's scale."""
        if isinstance(inputs, Sequence):
            sample = list(inputs[:: max(len(inputs) // _SAMPLE, 1)])
        else:
            sample = list(itertools.islice(inputs := iter(inputs), _SAMPLE))
            inputs = itertools.chain(sample, inputs)

        def scenes() -> Iterator[Imagery]:
            for item in sample:
                with contextlib.suppress(RszooError):
                    yield read_scene(item, "", self.nodata)

        if sample and self.converter.may_misfit:
            name = sample[0] if isinstance(sample[0], str) else "The image"
            others = ", with the images after it," if len(sample) > 1 else ""
            self.converter.require_range(scenes(), name + others, varied=len(sample) >= _SAMPLE // 2)
        return inputs

    def _read(self, numbered: tuple[int, Source]) -> tuple[tuple[str | None, str | None], np.ndarray | None]:
        """The path and the reason why there is no image, and the image."""
        index, item = numbered
        if not isinstance(item, str):
            return (None, None), self.read(item, f"Image {index}")
        try:
            return (item, None), self.read(item, item)
        except RszooError as error:
            return (item, str(error)), None  # without the traceback, which holds the file's content

    def read(self, item: Source, name: str) -> np.ndarray:
        """One input as the model takes it, before normalisation: (size, size, bands)."""
        imagery = read_scene(item, name, self.nodata)
        image = self.converter(imagery, name)
        if self.nodata is None and (mark := stray_mark(imagery.pixels)) is not None:
            raise stray_mark_error(name, mark)
        self.converter.require_near(imagery, name)
        return image
