"""`optimize`: the same function as a model, tuned for its device."""

import copy

import torch
from torch import Tensor, nn

from rszoo.hardware import PRECISIONS, pick_device, pick_precision
from rszoo.inference.folding import fold_batch_norms
from rszoo.weights.description import describe


class Optimized(nn.Module):
    def __init__(self, network: nn.Module, device: torch.device, precision: str) -> None:
        super().__init__()
        self.network, self.device, self.precision, self.runtime = network, device, precision, "torch"

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        images = images.to(self.device, torch.float32, memory_format=torch.channels_last)
        with torch.autocast(self.device.type, PRECISIONS[self.precision], self.precision != "float32"):
            return self.network(images).float()


def optimize(
    model: nn.Module,
    example: Tensor | None = None,
    *,
    device: str | torch.device | None = None,
    precision: str = "auto",
    runtime: str = "auto",
) -> Optimized:
    """A faster module that computes what `model` does in eval mode. `model` is left as it was."""
    device = pick_device(device)
    if example is None:
        preprocessing = describe(model).preprocessing
        example = torch.zeros(1, preprocessing.bands, preprocessing.size, preprocessing.size)
    network = copy.deepcopy(model).to(device, torch.float32).eval().requires_grad_(False)
    fold_batch_norms(network, example.to(device))
    return Optimized(network.to(memory_format=torch.channels_last), device, pick_precision(device, precision))
