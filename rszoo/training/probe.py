"""The linear probe: fitting a model's head on its frozen features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.inference.runner import Headless
from rszoo.tasks import task_of
from rszoo.training.features import equal_backbone, extract
from rszoo.training.heads import fit_linear, fits_itself, head_layers, set_head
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
        self, preprocessing: Preprocessing, train: np.ndarray, floor: float, seed: int
    ) -> dict[str, float]:
        """Fit the model's classifier in place. Returns what that reports of itself."""
        if preprocessing != self._extracted_with:
            self._features, self.precision = extract(
                *self._extractor, preprocessing, self.survey, self.engine
            )
            self._extracted_with = preprocessing
        features, labels = self._features[train], self.survey.scenes.targets[train]
        if fits_itself(self.model):
            return self.model.get_classifier().fit(features, torch.from_numpy(labels), seed)
        self._head = fit_linear(features, labels, floor)
        set_head(self.model, *self._head)
        return {}

    @torch.no_grad()
    def probabilities(self, indices: np.ndarray) -> np.ndarray:
        features, task = self._features[indices], task_of(self.survey.scenes.multi_label)
        if fits_itself(self.model):
            return self.model.get_classifier()(features).softmax(1).numpy()
        return task.probabilities(torch.nn.functional.linear(features, *self._head)).numpy()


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
