"""What a trained model says of its own doubt: calibrated probabilities, and how unfamiliar an image is.

Calibration is temperature scaling (Guo et al. 2017): one divisor of the logits, fitted on images that the
model has not yet learned.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.data.conversion import Converter
from rszoo.data.splits import make_folds
from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.inference.familiarity import REFERENCES, WIDTH, fit_familiarity, with_projection
from rszoo.inference.heads import divide_logits
from rszoo.inference.runner import Runner
from rszoo.labels.groups import ranks_within
from rszoo.progress import note
from rszoo.runtime.agreement import synthetic_images
from rszoo.tasks import SINGLE_LABEL, Task
from rszoo.training.frozen.probe import Probe
from rszoo.training.recipes import Recipe
from rszoo.weights.description import Description

_LEAST_IMAGES, _MOST_IMAGES = 20, 2000  # to hold out. Fewer say less than the expected temperature does.


def held_out(survey: Survey, train: np.ndarray, share: float, seed: int) -> np.ndarray:
    """About that `share` of `train`, or less of a large set, that shares no group or ground with the rest."""
    if (wanted := min(share * len(train), _MOST_IMAGES)) < _LEAST_IMAGES:
        return train[:0]
    first = make_folds(survey, train, round(len(train) / wanted), seed, only=1) == 0
    return train[first & ~survey.grouping.near(train[~first])[train]]


def expected_temperature(recipe: Recipe, task: Task) -> float:
    """Label smoothing makes a fine-tuned network too modest: with 0.1, six runs called for 0.4 to 0.7."""
    modest = recipe.pretrained and task is SINGLE_LABEL
    return max(1 - 4.7 * recipe.label_smoothing, 0.5) if modest else 1.0


def fit_temperature(task: Task, logits: Tensor, labels: Tensor, expected: float = 1.0) -> float:
    """The likeliest one, with a log-normal prior around `expected`, which counts where images are few."""
    spread = 0.5 if expected == 1 else 0.2

    def cost(shift: float) -> float:
        loss = task.loss(logits / (expected * math.exp(shift)), labels)
        return labels.numel() * loss.item() + (shift / spread) ** 2 / 2

    return round(expected * math.exp(min(np.linspace(-4, 4, 401), key=cost)), 4)


@torch.no_grad()
def set_temperature(model: nn.Module, description: Description, temperature: float) -> bool:
    """Put the temperature into the weights. False, with no change, if its last layer cannot be found."""
    inputs, classes = description.preprocessing, len(description.class_names or ())
    images, probabilities = (
        synthetic_images(2, inputs.bands, inputs.size, inputs.size),
        description.task.probabilities,
    )
    expected = probabilities(model(images) / temperature)
    divide_logits(model, classes, temperature)
    if torch.allclose(probabilities(model(images)), expected, atol=1e-3, equal_nan=True):
        return True
    divide_logits(model, classes, 1 / temperature)
    note("The network does not end in a linear layer or a convolution, so it is not calibrated.")
    return False


def familiarity(
    model: nn.Module,
    description: Description,
    survey: Survey,
    train: np.ndarray,
    others: np.ndarray,
    engine: Engine,
    probe: Probe | None = None,
) -> dict[str, Any] | None:
    """From some of each class of `train`, scaled by `others` like them. A `probe` has their features."""
    lots, inputs = survey.fingerprints["exact"], description.preprocessing
    train = train[
        np.lexsort((lots[train], ranks_within(survey.scenes.labels[train], lots[train])))[:REFERENCES]
    ]
    others = others[np.argsort(lots[others])[:REFERENCES]]
    if probe:
        return fit_familiarity(probe.with_projection(train), probe.with_projection(others))
    network = with_projection(model, len(description.class_names or ()))
    if not _projects(network, model, synthetic_images(2, inputs.bands, inputs.size, inputs.size)):
        note("The network's features cannot be read at its last layer, so it cannot tell what is unfamiliar.")
        return None
    runner, indices = Runner(network, inputs, engine.device, "float32"), np.concatenate([train, others])
    runner.expect(len(mine := engine.share(indices)))
    rows = engine.merged(runner.rows_of(Converter(inputs).images(survey.scenes, mine)), len(indices))
    outputs = torch.from_numpy(np.stack(list(rows)))
    return fit_familiarity(outputs[: len(train)], outputs[len(train) :])


@torch.no_grad()
def _projects(network: nn.Module, model: nn.Module, images: Tensor) -> bool:
    """Whether `network` gives the logits of `model`, and then the projection."""
    try:
        expected, outputs = model(images), network(images)[:, :-WIDTH]
    except Exception:  # whatever a user's code raises for a wider layer
        return False
    return outputs.shape == expected.shape and torch.allclose(outputs, expected, atol=1e-3, equal_nan=True)
