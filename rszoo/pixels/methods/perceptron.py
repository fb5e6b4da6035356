"""Back-propagation networks with one hidden layer of sigmoid units, trained with or without EDBD."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from rszoo.errors import RszooError
from rszoo.labels.splits import split_groups
from rszoo.optim.rule import Rule
from rszoo.pixels.methods import screening
from rszoo.pixels.methods.base import Arrays, PixelClassifier, with_ones

# (hidden, bands + 1) and (outputs, hidden + 1), biases last. A first axis may hold several networks.
Layers = tuple[np.ndarray, np.ndarray]
# Input noise stops overfitting where bands are many and samples few; otherwise it only blurs the classes.
NOISE_LEVELS = (0.25, 0.0)


@dataclasses.dataclass
class Plateau:
    """Says when an error has not fallen by a hundredth for `patience` epochs."""

    patience: int
    least: float = math.inf
    best_epoch: int = 0
    _mark: float = math.inf
    _marked_at: int = 0

    def reached(self, epoch: int, error: float) -> bool:
        if error < self.least:
            self.least, self.best_epoch = error, epoch
        if error < 0.99 * self._mark:
            self._mark, self._marked_at = error, epoch
        return epoch - self._marked_at >= self.patience


def sigmoid_(xp: ModuleType, negated: Any) -> Any:
    """The sigmoid of minus `negated`, in place. NumPy vectorises these three; SciPy's expit is scalar."""
    xp.exp(negated, out=negated)
    negated += 1
    return xp.divide(1, negated, out=negated)


def forward(xp: ModuleType, layers: Layers, inputs: Any) -> tuple[Any, Any]:
    """The hidden units, and the outputs before their activation. `inputs` end in a row of ones."""
    hidden = sigmoid_(xp, -layers[0] @ inputs)
    return hidden, _outputs(layers[1], hidden)


def _outputs(second: Any, hidden: Any) -> Any:
    return second[..., :-1] @ hidden + second[..., -1:]


def backward(layers: Layers, inputs: np.ndarray, hidden: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The mean gradient of both layers, flat, from the loss's gradient at the outputs."""
    error, flat = error / error.shape[-1], (*error.shape[:-2], -1)
    hidden_error = layers[1][..., :-1].mT @ error
    hidden_error *= hidden - hidden * hidden
    second = np.concatenate([error @ hidden.mT, error.sum(-1, keepdims=True)], axis=-1)
    return np.concatenate([(hidden_error @ inputs.mT).reshape(flat), second.reshape(flat)], axis=-1)


def split_layers(weights: np.ndarray, inputs: int, hidden: int) -> Layers:
    """Views of a flat vector, on which one optimizer step serves both layers."""
    first, second = np.split(weights, [hidden * inputs], axis=-1)
    networks = weights.shape[:-1]
    return first.reshape(*networks, hidden, inputs), second.reshape(*networks, -1, hidden + 1)


def fixed_rule(lr: float, momentum: float) -> Rule:
    """Plain back-propagation is EDBD that never adapts."""
    return Rule(lr, lr, 0, 0, 0, momentum, momentum, 0, 0, 0, 0)


@dataclasses.dataclass
class Perceptron(PixelClassifier):
    """One output a class, softmax cross-entropy, and a running average of the weights.

    Trial runs find the input noise and the epoch that are best on validation groups. The final run then
    trains that way on all the samples.
    """

    edbd: bool = True
    hidden: int | None = None  # by default four for each band, from 32 to 256
    lr: float = 2.0  # the fixed rate without EDBD, and the cap on the rates with it
    batches: int = 16  # updates an epoch
    noise: float | None = None  # added to the inputs, in standard deviations; by default chosen by validation
    weight_decay: float = 1e-5
    max_epochs: int = 600
    patience: int = 100
    validation_ratio: float = 0.15
    seed: int = 0

    def _rule(self) -> Rule:
        if not self.edbd:
            return fixed_rule(self.lr, 0.9)
        return Rule(self.lr / 10, self.lr, self.lr / 10, 20, 0.1, 0.5, 0.9, 0.1, 10, 0.1, 0.7)

    def _learn(self, pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Arrays:
        self._require_positive("hidden", "lr", "batches", "max_epochs", "patience")
        inputs = with_ones(np, pixels)
        held = split_groups(
            labels, groups, self.validation_ratio, np.random.default_rng(self.seed).permutation
        )
        levels = NOISE_LEVELS[: None if held.any() else 1] if self.noise is None else (self.noise,)
        with np.errstate(over="ignore", invalid="ignore"):
            trials = {noise: self._trial(inputs, labels, held, noise) for noise in levels}
            noise = min(trials, key=lambda level: trials[level][0].least)
            plateau, self.history_ = trials[noise]
            layers, _ = next(
                itertools.islice(self._epochs(inputs, labels, noise), plateau.best_epoch - 1, None)
            )
        return {"first": layers[0], "second": layers[1], "lead": screening.certain_lead(layers[1])}

    def restore(self, arrays: Arrays, classes: int) -> None:
        super().restore(
            {"lead": screening.certain_lead(arrays["second"])} | arrays, classes
        )  # early folders lack it

    def _trial(
        self, inputs: np.ndarray, labels: np.ndarray, held: np.ndarray, noise: float
    ) -> tuple[Plateau, list[dict[str, float]]]:
        """Train without the `held` samples, and watch them; if there are none, watch the training samples."""
        watched = held if held.any() else ~held
        watched_inputs, watched_labels = inputs.compress(watched, axis=1), labels[watched]
        plateau, history = Plateau(self.patience), []
        for epoch, (layers, row) in enumerate(
            self._epochs(inputs.compress(~held, axis=1), labels[~held], noise), 1
        ):
            error, _, accuracy = _cross_entropy(forward(np, layers, watched_inputs)[1], watched_labels)
            history.append({"epoch": epoch, **row, **({"val_oa": accuracy} if held.any() else {})})
            # Squared error follows accuracy; cross-entropy turns up sooner, on a few confident mistakes.
            if plateau.reached(epoch, float((error**2).mean())):
                break
        return plateau, history

    def _epochs(
        self, inputs: np.ndarray, labels: np.ndarray, noise: float
    ) -> Iterator[tuple[Layers, dict[str, float]]]:
        """After each epoch, the averaged layers, and the loss and accuracy of its batches."""
        random, rule = np.random.default_rng(self.seed), self._rule()
        (bands, count), classes = inputs.shape, len(self.classes_)
        units = self.hidden or min(max(4 * (bands - 1), 32), 256)
        first = random.uniform(-1, 1, units * bands) * math.sqrt(12 / bands)
        second = random.uniform(-1, 1, classes * (units + 1)) / math.sqrt(units)
        weights = np.concatenate([first, second], dtype=np.float32)
        average, state = weights.copy(), rule.start(np, weights)
        layers = split_layers(weights, bands, units)
        for epoch in range(self.max_epochs):
            order = random.permutation(count)
            shuffled, targets = inputs.take(order, axis=1), labels[order]
            if noise:
                shuffled[:-1] += (random.random((bands - 1, count), np.float32) - 0.5) * (noise * 12**0.5)
            totals = np.zeros(2)
            size = math.ceil(count / self.batches)
            for start in range(0, count, size):
                batch, wanted = shuffled[:, start : start + size], targets[start : start + size]
                hidden, outputs = forward(np, layers, batch)
                error, *figures = _cross_entropy(outputs, wanted)
                totals += np.multiply(figures, len(wanted) / count)
                gradient = backward(layers, batch, hidden, error) + self.weight_decay * weights
                weights += rule.step(np, state, gradient)
            if not np.isfinite(totals[0] + weights.sum()):
                raise RszooError(f"Training diverged at a learning rate of {self.lr}. Lower the setting lr.")
            average += (weights - average) * (8 / (epoch + 8))  # about the last eighth of the run so far
            yield split_layers(average, bands, units), {"loss": totals[0], "train_oa": totals[1]}

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        layers, inputs = (arrays["first"], arrays["second"]), with_ones(xp, pixels)
        if xp is not np:
            return forward(xp, layers, inputs)[1]
        outputs = _outputs(layers[1], screening.rough_hidden(layers[0], inputs))
        doubtful = screening.doubtful(outputs, arrays["lead"])
        outputs[:, doubtful] = forward(np, layers, inputs.take(doubtful, axis=1))[1]
        return outputs

    def _chunk(self) -> int:
        return max((1 << 19) // len(self.arrays_["first"]), 256)


def _cross_entropy(outputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The gradient at the outputs, the mean loss, and the accuracy."""
    right = labels, np.arange(len(labels))
    outputs = outputs - outputs.max(0)
    error = np.exp(outputs)
    total = error.sum(0)
    error /= total
    error[right] -= 1
    margin = outputs[right]
    return error, float((np.log(total) - margin).mean()), float((margin == 0).mean())
