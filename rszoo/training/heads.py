"""A model's linear head: finding it, setting it, and fitting it to frozen features."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LEAST_FLOOR = 1e-5  # of the mean deviation. It keeps the head's weights in the range of float16.


def fits_itself(model: nn.Module) -> bool:
    """Whether the classifier learns by a method of its own, as a forest does, and not by gradients."""
    return hasattr(getattr(model, "classifier", None), "fit")


def classifiers(model: Any) -> list[nn.Module]:
    """Most models have one. Distilled transformers have two, and average them."""
    classifier = model.get_classifier() if hasattr(model, "get_classifier") else ()
    return list(classifier) if isinstance(classifier, tuple | list) else [classifier]


def head_layers(model: Any) -> list[nn.Linear | nn.Conv2d]:
    """The layer of each classifier that puts out the classes."""
    heads = classifiers(model)
    layers = ([m for m in head.modules() if isinstance(m, nn.Linear | nn.Conv2d)] for head in heads)
    return [found[-1] for found in layers if found]


@torch.no_grad()
def set_head(model: nn.Module, weight: Tensor, bias: Tensor) -> None:
    for layer in head_layers(model):
        layer.weight.copy_(weight.reshape_as(layer.weight))
        layer.bias = nn.Parameter(bias.to(layer.weight).clone())


@torch.no_grad()
def clear_head(model: nn.Module, logits: Tensor) -> None:
    """Make it give these logits for every image, as far as it has a bias."""
    for layer in head_layers(model):
        layer.weight.zero_()
        if layer.bias is not None:
            layer.bias.copy_(logits)


def fit_linear(features: Tensor, labels: np.ndarray, floor: float) -> tuple[Tensor, Tensor]:
    """Logistic regression on standardised features, with a fixed penalty, so that nothing is tuned.

    A feature that is at its least in most images, as a ReLU that seldom fires is, may be far larger in other
    images. Its deviation is raised by `floor` times the mean deviation. Other features may be tiny and still
    tell much, as half of DenseNet's do.

    Several labels an image, as (images, classes), get a regression each. `features` is overwritten.
    Returns the weight and bias for features as they were.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    mean, least = features.mean(0), features.amin(0)
    sparse = torch.stack([(rows == least).sum(0) for rows in features.split(256)]).sum(0) > len(features) / 2
    std = features.sub_(mean).norm(dim=0) / len(features) ** 0.5
    std += (floor * sparse + _LEAST_FLOOR) * std.mean() + 1e-12
    features.div_(std)
    # The solution lies in the span of the images. With far more features than images, solve it there.
    wide = features.shape[1] > 2 * len(features)
    if wide:
        gram = (features @ features.T).double()
        gram.diagonal().add_(1e-4 * gram.diagonal().mean() + 1e-12)
        root = torch.linalg.cholesky(gram)
    inputs = (root if wide else features).numpy()

    def fit(targets: np.ndarray) -> np.ndarray:
        """Rows of weights, each with its bias last."""
        if targets.dtype == bool and targets.all() == targets.any():  # a label that all have, or none
            return np.append(np.zeros(inputs.shape[1]), 10 if targets.all() else -10)[None].astype(
                inputs.dtype
            )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(C=1.0, max_iter=300).fit(inputs, targets)
        return np.column_stack([fitted.coef_, fitted.intercept_])

    rows = torch.from_numpy(np.vstack(list(map(fit, np.atleast_2d(labels.T)))))
    weight, bias = rows[:, :-1], rows[:, -1].float()
    if wide:
        weight = torch.linalg.solve_triangular(root, weight, upper=False, left=False).float() @ features
    weight = weight.float() / std
    bias = bias - weight @ mean
    if len(weight) == 1:  # two classes get one score
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    return weight, bias
