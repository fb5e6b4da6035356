"""The network of the BPN-EDBD paper, as it is described there."""

import dataclasses
import math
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
        self._require_positive("hidden", "max_epochs", "patience")
        low, span = pixels.min(1, keepdims=True), np.ptp(pixels, axis=1, keepdims=True)
        codes = np.linspace(LOW, HIGH, len(self.classes_), dtype=np.float32)[:, None]
        arrays = {"low": low, "gain": (HIGH - LOW) / np.where(span > 0, span, 1), "codes": codes}
        inputs, targets = _inputs(np, arrays, pixels).astype(float), codes[labels, 0]
        hidden = self.hidden or math.ceil(len(inputs) / 2)
        random = np.random.default_rng(self.seed)
        weights = random.uniform(-1, 1, hidden * len(inputs) + hidden + 1)
        layers = split_layers(weights, len(inputs), hidden)
        rule = Rule() if self.edbd else fixed_rule(Rule.lr, Rule.momentum)
        state = rule.start(np, weights)
        plateau = Plateau(self.patience)
        with progress("Training", self.max_epochs, "epochs") as advance, np.errstate(over="ignore"):
            for epoch in range(1, self.max_epochs + 1):
                for index in random.permutation(len(targets)):
                    sample = inputs[:, index : index + 1]
                    units, output = forward(np, layers, sample)
                    output = sigmoid_(np, -output)
                    error = (output - targets[index]) * output * (1 - output)
                    weights += rule.step(np, state, backward(layers, sample, units, error))
                outputs = sigmoid_(np, -forward(np, layers, inputs)[1])
                mse = float(np.mean((outputs - targets) ** 2))
                accuracy = float(np.mean(abs(outputs - codes).argmin(0) == labels))
                self.history_.append({"epoch": epoch, "loss": mse, "train_oa": accuracy})
                advance(1)
                if mse < plateau.least:
                    arrays.update(first=layers[0].astype("f4"), second=layers[1].astype("f4"))
                if plateau.reached(epoch, mse) or mse < self.target_mse:
                    break
        return arrays

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        output = forward(xp, (arrays["first"], arrays["second"]), _inputs(xp, arrays, pixels))[1]
        return -abs(sigmoid_(xp, -output) - arrays["codes"])

    def _odds(self, xp: ModuleType, arrays: Arrays, scores: Any) -> Any:
        """Of a Gaussian around each class's code, with the error at which the paper stops."""
        return super()._odds(xp, arrays, scores * scores / (-2 * PaperPerceptron.target_mse))


def _inputs(xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
    return with_ones(xp, (pixels - arrays["low"]) * arrays["gain"] + LOW)
