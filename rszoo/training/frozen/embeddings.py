"""Embeddings that say which scenes are alike before any training, and a quick classifier on them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.labels.balance import sample_weights
from rszoo.training.describing import trained_description
from rszoo.training.frozen.features import extract
from rszoo.training.plan import TrainingPlan
from rszoo.training.recipes import Recipe
from rszoo.weights.description import describe

MODEL = "rszoo_fast"
_RECIPE = Recipe(name="probe", probe=True, image_size=144, max_enlargement=2)
_SAMPLE, _WIDTH = 2048, 512  # images for the principal components, and how many of those are kept
_EVENNESS = 0.4  # 0 leaves the components' variances as they are, and 1 whitens them


def embed(survey: Survey, engine: Engine) -> Tensor:
    """Unit vectors: the frozen features of `MODEL` over four turns, along their principal components."""
    plan = TrainingPlan.of(MODEL, {}, _RECIPE, survey)
    model, sample = plan.create(0), np.argsort(survey.fingerprints["exact"], kind="stable")[:_SAMPLE]
    inputs = trained_description(describe(model), plan, survey, sample).preprocessing
    features = extract(model, {}, inputs, survey, engine, turns=4)[0]
    std, mean = torch.std_mean(features[sample], 0, correction=0)
    features.sub_(mean).div_(std + 0.01 * std.mean() + 1e-12)
    features.div_(features.norm(dim=1, keepdim=True) + 1e-12)
    basis = features[sample]
    variances, vectors = (part[..., -_WIDTH:] for part in torch.linalg.eigh(basis @ basis.T))
    gains = variances.clamp(min=1e-3) ** (-(1 + _EVENNESS) / 2)
    return functional.normalize(features @ (basis.T @ (vectors * gains)))


def fit_ridge(embeddings: Tensor, labels: np.ndarray, classes: int, penalty: float) -> Tensor:
    """(width, classes) of least squares to the labels as zeros and ones, with the classes balanced."""
    targets = torch.from_numpy(labels)
    targets = functional.one_hot(targets, classes) if labels.ndim == 1 else targets
    weights = sample_weights(labels)
    weighted = (
        embeddings
        if weights is None
        else embeddings * torch.from_numpy(weights / weights.mean()).float()[:, None]
    )
    gram = weighted.T @ embeddings + penalty * torch.eye(embeddings.shape[1])
    return torch.linalg.solve(gram, weighted.T @ targets.float())
