"""How unlike a model's training images an image is, from 0 to 1.

An image is embedded as the direction of its logits, beside that of a random projection of its features. Its
score rises with the distance to the nearest training images there, and falls with its highest logit.
"""

import base64
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rszoo.errors import RszooError
from rszoo.inference.heads import output_layers
from rszoo.runtime.dataflow import replace_modules
from rszoo.runtime.rewriting import sharing_copy

WIDTH, REFERENCES = 128, 512  # of the projection, and how many training images are kept, at a byte a number
_NEIGHBOURS = 3
_LOGIT_WEIGHT = 1.5  # beside the distance's 1, with each in units of its spread among held-out images


def projection(features: int) -> Tensor:
    """(WIDTH, features) of random signs. NumPy promises this stream of bits for good, so it is not stored."""
    words = np.random.PCG64(0).random_raw(WIDTH * features // 64).astype("<u8")
    signs = torch.from_numpy(np.unpackbits(words.view(np.uint8))).view(WIDTH, features).float()
    return signs.sub_(0.5).mul_(2 / math.sqrt(WIDTH * features))


class _WithProjection(nn.Module):
    """A last layer that also puts out the projection of its input."""

    def __init__(self, layer: Any, width: int) -> None:
        super().__init__()
        self.layer = layer
        self.projected: Any = nn.Linear(1, WIDTH, bias=False)
        if isinstance(layer, nn.Conv2d):
            self.projected = nn.Conv2d(1, WIDTH, layer.kernel_size, layer.stride, layer.padding, bias=False)  # type: ignore[arg-type]
        shape = layer.weight.shape[1:] if hasattr(layer, "weight") else (width,)
        self.projected.weight = nn.Parameter(projection(math.prod(shape)).view(WIDTH, *shape), False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.layer(x), self.projected(x)], 1)


def with_projection(model: nn.Module, classes: int) -> nn.Module:
    """A copy whose logits are followed by the projection, so that one pass in any runtime gives both."""
    network, width = sharing_copy(model), getattr(model, "head_hidden_size", 0)
    with torch.random.fork_rng(devices=[]):
        replace_modules(
            network, {own: _WithProjection(own, width) for own in output_layers(network, classes)}
        )
    return network.eval()


def _embedded(outputs: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's embedding, and its highest logit."""
    logits = outputs[:, :-WIDTH] - outputs[:, :-WIDTH].mean(1, keepdim=True)
    parts = functional.normalize(logits), functional.normalize(outputs[:, -WIDTH:] - centre)
    return torch.cat(parts, 1), logits.amax(1)


def _distances(embeddings: Tensor, references: Tensor) -> Tensor:
    nearest = torch.cdist(embeddings, references).topk(min(_NEIGHBOURS, len(references)), largest=False)
    return nearest.values.mean(1)


def _scale(values: Tensor) -> list[float]:
    """The median, and how far above it the 95th percentile lies."""
    median, high = np.quantile(values.numpy(), (0.5, 0.95), method="weibull").tolist()
    return [median, max(high - median, 1e-3)]


def _joined(distances: Tensor, highest: Tensor, scales: list[list[float]]) -> Tensor:
    far, unsure = (
        (value - median) / spread
        for value, (median, spread) in zip((distances, -highest), scales, strict=False)
    )
    return far + _LOGIT_WEIGHT * unsure.clamp(min=-1)  # a network can be very sure of what it has never seen


def fit_familiarity(training: Tensor, held_out: Tensor) -> dict[str, Any]:
    """What a model stores, from the outputs of `with_projection` for some training images and for others."""
    centre = training[:, -WIDTH:].mean(0)
    references = (127 * _embedded(training, centre)[0]).round().to(torch.int8)
    embeddings, highest = _embedded(held_out, centre)
    distances = _distances(embeddings, references / 127)
    scales = [_scale(distances), _scale(-highest)]
    return {
        "centre": _packed(centre),
        "references": _packed(references),
        "scales": [*scales, _scale(_joined(distances, highest, scales))],
    }


def _packed(tensor: Tensor) -> str:
    return base64.b64encode(tensor.numpy().tobytes()).decode()


class Unfamiliarity:
    """Scores the outputs of `with_projection`. Half of the held-out images pass 0.5, and 5% pass 0.95."""

    def __init__(self, stored: dict[str, Any], classes: int, device: torch.device) -> None:
        def unpacked(key: str, dtype: torch.dtype) -> Tensor:
            return torch.frombuffer(bytearray(base64.b64decode(stored[key])), dtype=dtype).to(device)

        try:
            self._centre, self._scales = unpacked("centre", torch.float32).view(WIDTH), stored["scales"]
            self._references = unpacked("references", torch.int8).view(-1, classes + WIDTH) / 127
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise RszooError("The model's config.json is damaged, at 'familiarity'.") from error

    def __call__(self, outputs: Tensor) -> Tensor:
        embeddings, highest = _embedded(outputs, self._centre)
        joined = _joined(_distances(embeddings, self._references), highest, self._scales)
        median, spread = self._scales[2]
        return (math.log(0.95 / 0.05) * (joined - median) / spread).sigmoid()
