"""Fitting a linear head to frozen features."""

import warnings

import numpy as np
import torch
from torch import Tensor

from rszoo.labels.balance import sample_weights

_LEAST_FLOOR = 1e-5  # of the mean deviation. It keeps the head's weights in the range of float16.
_SEPARATED, _SHIFT = 0.99, 0.75  # a training accuracy, and the share of logit adjustment (Menon et al. 2021)


def fit_linear(
    features: Tensor, labels: np.ndarray, floor: float, balanced: bool = True
) -> tuple[Tensor, Tensor]:
    """Logistic regression on standardised features, with a fixed penalty, so that nothing is tuned.

    A feature that is at its least in most images, as a ReLU that seldom fires is, may be far larger in other
    images. Its deviation is raised by `floor` times the mean deviation. Other features may be tiny and still
    tell much, as half of DenseNet's do.

    Several labels an image, as (images, classes), get a regression each. `features` is overwritten.
    Returns the weight and bias for features as they were.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    shares = sample_weights(labels) if balanced else None
    weights = None if shares is None else torch.from_numpy(shares / shares.sum()).float()
    mean, least = features.mean(0) if weights is None else weights @ features, features.amin(0)
    sparse = torch.stack([(rows == least).sum(0) for rows in features.split(256)]).sum(0) > len(features) / 2
    features.sub_(mean)
    if weights is None:
        std = features.norm(dim=0) / len(features) ** 0.5
    else:
        parts = zip(weights.split(256), features.split(256), strict=True)
        std = torch.stack([own @ rows.square() for own, rows in parts]).sum(0).sqrt()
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
            fitted = LogisticRegression(alpha=1.0, max_iter=300).fit(inputs, targets, shares)
        bias = fitted.intercept_
        # Weights move nothing once every image is on its side, and a large class still covers more room.
        if shares is not None and fitted.score(inputs, targets, shares) > _SEPARATED:
            shifts = _SHIFT * np.log(shares[np.unique(targets, return_index=True)[1]])
            bias = bias + (np.diff(shifts) if len(bias) == 1 else shifts).astype(bias.dtype)
        return np.column_stack([fitted.coef_, bias])

    rows = torch.from_numpy(np.vstack(list(map(fit, np.atleast_2d(labels.T)))))
    weight, bias = rows[:, :-1], rows[:, -1].float()
    if wide:
        weight = torch.linalg.solve_triangular(root, weight, upper=False, left=False).float() @ features
    weight = weight.float() / std
    bias = bias - weight @ mean
    if len(weight) == 1:  # two classes get one score
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    return weight, bias
