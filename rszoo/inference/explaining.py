"""`explain`: a figure of what several models see in one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rszoo.data.conversion import Converter, displayable
from rszoo.data.transfer import upload_images
from rszoo.errors import RszooError, unknown
from rszoo.imagery.files import printable
from rszoo.imagery.pictures import each_source, read_scene
from rszoo.inference.classifier import Classifier
from rszoo.inference.saliency import grad_cam, spatial_attention
from rszoo.labels.names import find_classes
from rszoo.models.factory import needs_network
from rszoo.outputs.targets import PNG, output_file
from rszoo.reports.explanations import draw_explanations

_Model = str | Path | nn.Module
_SHOWN = 512  # pixels
MAX_MODELS = 12


@dataclass(frozen=True, eq=False)
class Explanation:
    """One model's view of the image. The maps are (size, size), at the model's input size.

    Attributes:
        label, probability: Of the class that is explained.
        grad_cam: The evidence for that class, from 0 to 1.
        attention: The product of the spatial gates, with 1 at its mean; None for a model that has none.
    """

    model: str
    label: str
    probability: float
    grad_cam: np.ndarray
    attention: np.ndarray | None


def explain(
    models: _Model | Sequence[_Model],
    image: Any,
    out: str | Path | None = None,
    *,
    network: Any = None,
    label: str | None = None,
    bands: Sequence[int] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    any_range: bool = False,
    device: str | None = None,
    overwrite: bool = False,
) -> list[Explanation]:
    """Grad-CAM, and the learned spatial attention where there is one, for each model.

    `network` and the options from `bands` to `device` are those of `Classifier`.

    Args:
        image: A file, a Pillow image or an array.
        out: A PNG file for the figure, which has the models side by side.
        label: The class to explain. By default each model's own answer.
        overwrite: Replace a file at `out` that rszoo did not write.
    """
    listed = [models] if isinstance(models, str | Path | nn.Module) else list(models)
    if not 1 <= len(listed) <= MAX_MODELS:
        raise RszooError(f"explain takes 1 to {MAX_MODELS} models, not {len(listed)}.")
    if len(inputs := list(each_source(image))) != 1:
        raise RszooError(f"explain takes one image, not {len(inputs)}.")
    name = inputs[0] if isinstance(inputs[0], str) else "The image"
    out = None if out is None else output_file(out, PNG, [name], overwrite)
    picture, results, converters = read_scene(inputs[0], name, nodata), [], []
    for model in listed:
        classifier = Classifier(
            model,
            network=network if needs_network(model) else None,
            bands=bands,
            scale=scale,
            offset=offset,
            nodata=nodata,
            any_range=any_range,
            device=device,
        )
        classifier.in_range(inputs)
        results.append(_explain(classifier, classifier.read(inputs[0], name), label))
        converters.append(classifier.converter)
    if out is not None:
        large: Converter = replace(
            converters[0], preprocessing=replace(converters[0].preprocessing, size=_SHOWN)
        )
        draw_explanations(
            displayable(large(picture, name), large.preprocessing.band_names),
            printable(Path(name).name),
            results,
            out,
        )
    return results


def _explain(classifier: Classifier, pixels: np.ndarray, label: str | None) -> Explanation:
    count = getattr(classifier.model, "num_classes", 0)
    numbered = count and not classifier.description.class_names  # as ImageNet's are
    names = tuple(f"class {index}" for index in range(count)) if numbered else classifier.class_names
    model = classifier.model.to(classifier.device).requires_grad_(False)
    image = classifier.converter.preprocessing.normalize(
        upload_images([pixels], classifier.device).contiguous()
    )
    with torch.no_grad():
        probabilities = classifier.description.task.probabilities(model(image))[0]
    target = int(probabilities.argmax()) if label is None else find_classes([label], names).get(label)
    if target is None:
        raise unknown(f"class of {classifier.name}", str(label), names)
    attention = spatial_attention(model, image)
    return Explanation(
        classifier.name,
        names[target],
        float(probabilities[target]),
        grad_cam(model, image, target).cpu().numpy(),
        None if attention is None else attention.cpu().numpy(),
    )
