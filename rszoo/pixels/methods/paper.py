"""The network of the BPN-EDBD paper, as it is described there."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from rszoo.optim.rule import Rule
from rszoo.pixels.methods.base import Arrays, PixelClassifier, with_ones
from rszoo.pixels.methods.perceptron import Plateau, backward, fixed_rule, forward, sigmoid_, split_layers
from rszoo.progress import progress

LOW, HIGH = 0.1, 0.9  # inputs and class codes keep clear of the sigmoid's flat ends


@dataclasses.dataclass
class PaperPerceptron(PixelClassifier):
    """Sigmoid units, one output on which the classes are evenly spaced, and an update after every sample.

    Training stops once the mean squared error is under `target_mse`, or has not fallen by a hundredth in
    `patience` epochs. The weights of the best epoch are kept.
    """

    edbd: bool = True
    hidden: int | None = None  # by default half of inputs plus outputs: 3-2-1, 4-3-1, 5-3-1
    target_mse: float = 0.025
    max_epochs: int = 100
    patience: int = 10
    seed: int = 0

    def _learn(self, pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Arrays:
        with progress("Training", self.max_epochs, "epochs") as advance:
            self._train([(self, pixels, labels)], advance)
        return self.arrays_

    @staticmethod
    def fit_together(jobs: Sequence[tuple["PaperPerceptron", np.ndarray, np.ndarray]]) -> None:
        """Fit each (network, X, y), as `fit` would. All have the same `edbd`, `hidden` and number of bands.

        A step's time is nearly all Python's, so ten networks take little longer than one.
        """
        jobs[0][0]._train([(network, *network._prepared(X, y)) for network, X, y in jobs], lambda _: None)

    def _train(
        self, jobs: Sequence[tuple["PaperPerceptron", np.ndarray, np.ndarray]], advance: Callable
    ) -> None:
        self._require_positive("hidden", "max_epochs", "patience")
        inputs = len(jobs[0][1]) + 1
        hidden = self.hidden or math.ceil(inputs / 2)
        weights = np.zeros((len(jobs), hidden * inputs + hidden + 1))
        layers = split_layers(weights, inputs, hidden)
        rule = Rule() if self.edbd else fixed_rule(Rule.lr, Rule.momentum)
        state = rule.start(np, weights)
        streams = [
            network._samples(pixels, labels, own, hidden, advance)
            for (network, pixels, labels), own in zip(jobs, weights, strict=True)
        ]
        with np.errstate(over="ignore"):
            for samples in itertools.zip_longest(*streams, fillvalue=np.zeros((inputs + 1, 1))):
                columns = np.array(samples)
                sample, target = columns[:, :-1], columns[:, -1:]
                units, output = forward(np, layers, sample)
                output = sigmoid_(np, -output)
                error = (output - target) * output * (1 - output)
                weights += rule.step(np, state, backward(layers, sample, units, error))

    def _samples(
        self, pixels: np.ndarray, labels: np.ndarray, weights: np.ndarray, hidden: int, advance: Callable
    ) -> Iterator[np.ndarray]:
        """Each sample's inputs above its target, until `weights`, which the caller trains, stop improving."""
        low, span = pixels.min(1, keepdims=True), np.ptp(pixels, axis=1, keepdims=True)
        codes = np.linspace(LOW, HIGH, len(self.classes_), dtype=np.float32)[:, None]
        self.arrays_.update(low=low, gain=(HIGH - LOW) / np.where(span > 0, span, 1), codes=codes)
        inputs, targets = _inputs(np, self.arrays_, pixels).astype(float), codes[labels, 0]
        samples, random = np.vstack([inputs, targets]).T[..., None], np.random.default_rng(self.seed)
        weights[:] = random.uniform(-1, 1, len(weights))
        layers, plateau = split_layers(weights, len(inputs), hidden), Plateau(self.patience)
        for epoch in range(1, self.max_epochs + 1):
            yield from samples[random.permutation(len(samples))]
            outputs = sigmoid_(np, -forward(np, layers, inputs)[1])
            mse = float(np.mean((outputs - targets) ** 2))
            accuracy = float(np.mean(abs(outputs - codes).argmin(0) == labels))
            self.history_.append({"epoch": epoch, "loss": mse, "train_oa": accuracy})
            advance(1)
            if mse < plateau.least:
                self.arrays_.update(first=layers[0].astype("f4"), second=layers[1].astype("f4"))
            if plateau.reached(epoch, mse) or mse < self.target_mse:
                return

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        output = forward(xp, (arrays["first"], arrays["second"]), _inputs(xp, arrays, pixels))[1]
        return -abs(sigmoid_(xp, -output) - arrays["codes"])

    def _odds(self, xp: ModuleType, arrays: Arrays, scores: Any) -> Any:
        """Of a Gaussian around each class's code, with the error at which the paper stops."""
        return super()._odds(xp, arrays, scores * scores / (-2 * PaperPerceptron.target_mse))


def _inputs(xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
    return with_ones(xp, (pixels - arrays["low"]) * arrays["gain"] + LOW)
