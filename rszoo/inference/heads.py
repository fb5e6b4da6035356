"""A model's last layer: finding it and setting it."""

from typing import Any

import torch
from torch import Tensor, nn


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


def output_layers(model: Any, classes: int) -> list[nn.Module]:
    """What makes the logits. For a user's network that is a guess: the last layer of that width."""
    if fits_itself(model):
        return [model.classifier]
    wide = [m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d) and len(m.weight) == classes]
    return [*(head_layers(model) or wide[-1:])]


@torch.no_grad()
def divide_logits(model: Any, classes: int, temperature: float) -> None:
    """In the weights, so that every runtime, an export and plain timm all give the result."""
    if fits_itself(model):
        model.set_temperature(temperature * model.classifier.temperature)
        return
    for layer in output_layers(model, classes):
        for parameter in layer.parameters():
            parameter.div_(temperature)
