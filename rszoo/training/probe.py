"""Fitting a model's head on its frozen features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.inference.headless import Headless
from rszoo.training.blueprint import Blueprint, fits_itself
from rszoo.training.features import equal_backbone, extract
from rszoo.training.heads import fit_linear, head_layers, set_head
from rszoo.weights.description import Preprocessing


class Probe:
    """Holds the features of every image, so that each further split costs only the fitting of a head."""

    def __init__(self, blueprint: Blueprint, model: Any, engine: Engine) -> None:
        self.blueprint, self.model, self.engine = blueprint, model, engine
        self.notes: list[str] = []
        self.precision = engine.precision
        self._extracted_with: Preprocessing | None = None
        self._extractor, self._arguments = model, blueprint.model_args
        shape = (1, blueprint.kind.bands, blueprint.size, blueprint.size)
        example = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        if not fits_itself(model):
            self._require_linear_head(example)
        if blueprint.pretrained and (found := equal_backbone(model, example)):
            name, self._extractor = found
            self._arguments = {}
            self.notes.append(
                f"Frozen, this model is its backbone: its new layers start neutral. Features: {name}."
            )

    def fit(self, preprocessing: Preprocessing, train: np.ndarray, seed: int) -> dict[str, float]:
        """Fit the model's classifier in place. Returns what that reports of itself."""
        scenes = self.blueprint.scenes
        if preprocessing != self._extracted_with:
            self._features, self.precision = extract(
                self._extractor, self._arguments, preprocessing, scenes, self.blueprint.survey, self.engine
            )
            self._extracted_with = preprocessing
        features, labels = self._features[train], scenes.labels[train]
        if fits_itself(self.model):
            return self.model.get_classifier().fit(features, torch.from_numpy(labels), seed)
        self._head = fit_linear(features, labels, self.blueprint.recipe.deviation_floor)
        set_head(self.model, *self._head)
        return {}

    @torch.no_grad()
    def probabilities(self, indices: np.ndarray) -> np.ndarray:
        features = self._features[indices]
        if fits_itself(self.model):
            return self.model.get_classifier()(features).softmax(1).numpy()
        return torch.nn.functional.linear(features, *self._head).softmax(1).numpy()

    @torch.no_grad()
    def _require_linear_head(self, example: Tensor) -> None:
        """Scores come from features and a fitted matrix, so the whole model must compute just that."""
        features, layers = Headless(self.model)(example), head_layers(self.model)
        if layers and layers[0].weight[0].numel() == features.shape[1]:
            weight = torch.randn(len(layers[0].weight), features.shape[1], generator=torch.Generator())
            set_head(self.model, weight, torch.zeros(len(weight)))
            expected = features @ weight.T
            if (self.model(example) - expected).norm() <= 1e-3 * expected.norm():
                return
        raise RszooError(f"{self.blueprint.source} does not end in one linear layer, so it cannot be probed.")
