"""The linear probe: fitting a model's head on its frozen features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.inference.familiarity import projection
from rszoo.inference.heads import fits_itself, head_layers, set_head
from rszoo.inference.runner import Headless
from rszoo.training.frozen.features import equal_backbone, extract
from rszoo.training.frozen.linear import fit_linear
from rszoo.training.recipes import Recipe
from rszoo.weights.description import Preprocessing


class Probe:
    """Holds the features of every image, so that each further split costs only the fitting of a head."""

    def __init__(
        self,
        model: Any,
        model_args: dict[str, Any],
        pretrained: bool,
        size: int,
        bands: int,
        survey: Survey,
        engine: Engine,
    ) -> None:
        self.model, self.survey, self.engine, self.precision = model, survey, engine, engine.precision
        self.notes: list[str] = []
        self._extracted_with: Preprocessing | None = None
        self._extractor = model, model_args
        shape = (1, bands, size, size)
        example = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        if fits_itself(model) and survey.scenes.multi_label:
            raise RszooError(
                f"{model.pretrained_cfg['architecture']} gives one class an image, and not several labels."
            )
        if not fits_itself(model):
            _require_linear_head(model, example)
        if pretrained and (found := equal_backbone(model, example)):
            self._extractor = found[1], {}
            self.notes = [
                f"Frozen, this model is its backbone: its new layers start neutral. Features: {found[0]}."
            ]

    def fit(
        self, preprocessing: Preprocessing, train: np.ndarray, targets: np.ndarray, recipe: Recipe, seed: int
    ) -> dict[str, float]:
        """Fit the model's classifier in place. Returns what that reports of itself."""
        if preprocessing != self._extracted_with:
            self._features, self.precision = extract(
                *self._extractor, preprocessing, self.survey, self.engine
            )
            self._extracted_with = preprocessing
        features, labels = self._features[train], targets[train]
        if fits_itself(self.model):
            self.model.set_temperature(1.0)
            return self.model.get_classifier().fit(features, torch.from_numpy(labels), seed)
        set_head(self.model, *fit_linear(features, labels, recipe.deviation_floor, recipe.balanced))
        return {}

    @torch.no_grad()
    def logits(self, indices: np.ndarray) -> Tensor:
        if fits_itself(self.model):
            return self.model.get_classifier()(self._features[indices])
        head = head_layers(self.model)[0]
        return torch.nn.functional.linear(self._features[indices], head.weight.flatten(1), head.bias)

    def with_projection(self, indices: np.ndarray) -> Tensor:
        """What `familiarity.with_projection` would give for those images."""
        return torch.cat(
            [self.logits(indices), self._features[indices] @ projection(self._features.shape[1]).T], 1
        )


@torch.no_grad()
def _require_linear_head(model: Any, example: Tensor) -> None:
    """Scores come from features and a fitted matrix, so the whole model must compute just that."""
    features, layers = Headless(model)(example), head_layers(model)
    if layers and layers[0].weight[0].numel() == features.shape[1]:
        weight = torch.randn(len(layers[0].weight), features.shape[1], generator=torch.Generator())
        set_head(model, weight, torch.zeros(len(weight)))
        expected = features @ weight.T
        if (model(example) - expected).norm() <= 1e-3 * expected.norm():
            return
    name = model.pretrained_cfg["architecture"]
    raise RszooError(f"{name} does not end in one linear layer, so it cannot be probed.")
