"""`explain`: a figure of what several models see in one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rszoo.data.inputs import each_input, picture_of, printable
from rszoo.data.reading import Reader, displayable
from rszoo.data.scenes import find_class
from rszoo.data.transfer import upload_images
from rszoo.errors import RszooError, unknown
from rszoo.files import refuse_overwriting
from rszoo.inference.classifier import Classifier
from rszoo.inference.saliency import grad_cam, spatial_attention
from rszoo.metrics.figures import canvas, to_png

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
    label: str | None = None,
    bands: Sequence[int] | None = None,
    scale: float | None = None,
    device: str | None = None,
) -> list[Explanation]:
    """Grad-CAM, and the learned spatial attention where there is one, for each model.

    `bands`, `scale` and `device` are those of `Classifier`.

    Args:
        image: A file, a Pillow image or an array.
        out: A PNG file for the figure, which has the models side by side.
        label: The class to explain. By default each model's own answer.
    """
    listed = [models] if isinstance(models, str | Path | nn.Module) else list(models)
    if not 1 <= len(listed) <= MAX_MODELS:
        raise RszooError(f"explain takes 1 to {MAX_MODELS} models, not {len(listed)}.")
    if len(inputs := list(each_input(image))) != 1:
        raise RszooError(f"explain takes one image, not {len(inputs)}.")
    name = inputs[0] if isinstance(inputs[0], str) else "The image"
    if out is not None:
        out = Path(out).expanduser()
        refuse_overwriting(out, name)
        if out.suffix.lower() != ".png":
            raise RszooError(f"The figure is a PNG, so {out} must end in .png.")
    picture, results, readers = picture_of(inputs[0], name), [], []
    for model in listed:
        classifier = Classifier(model, bands=bands, scale=scale, device=device)
        results.append(_explain(classifier, classifier.read(inputs[0], name), label))
        readers.append(classifier.reader)
    if out is not None:
        large: Reader = replace(readers[0], preprocessing=replace(readers[0].preprocessing, size=_SHOWN))
        _draw(displayable(large(picture, name)), printable(Path(name).name), results, out)
    return results


def _explain(classifier: Classifier, pixels: np.ndarray, label: str | None) -> Explanation:
    count = getattr(classifier.model, "num_classes", 0)
    numbered = count and not classifier.description.class_names  # as ImageNet's are
    names = tuple(f"class {index}" for index in range(count)) if numbered else classifier.class_names
    model = classifier.model.to(classifier.device).requires_grad_(False)
    image = classifier.reader.preprocessing.normalize(upload_images([pixels], classifier.device))
    with torch.no_grad():
        probabilities = model(image)[0].softmax(0)
    target = int(probabilities.argmax()) if label is None else find_class(label, names)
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


def _draw(pixels: np.ndarray, name: str, results: list[Explanation], out: Path) -> None:
    rows = 1 + any(result.attention is not None for result in results)
    with canvas(2.2 * (len(results) + 1) + 0.9, 2.35 * rows + 0.35) as figure:
        panels = figure.subplots(rows, len(results) + 1, squeeze=False)
        for panel in panels.flat:
            panel.set_axis_off()

        def show(panel: Any, title: Sequence[str], heat: np.ndarray | None = None, **style: Any) -> Any:
            shortened = (line if len(line) <= 30 else f"…{line[-29:]}" for line in title)
            panel.set_title("\n".join(shortened), fontsize=9)
            extent = (0, 1, 0, 1)
            if heat is None:
                return panel.imshow(pixels, extent=extent)
            panel.imshow(pixels.mean(2), cmap="gray", extent=extent)
            return panel.imshow(heat, alpha=0.6, extent=extent, interpolation="bilinear", **style)

        show(panels[0, 0], [name])
        for column, result in enumerate(results, 1):
            title = [result.model, f"{result.label}, {result.probability:.0%}"]
            heat = show(panels[0, column], title, result.grad_cam, cmap="turbo", vmin=0, vmax=1)
            if result.attention is not None:
                low, high = float(result.attention.min()), float(result.attention.max())
                spread = (result.attention - low) / max(high - low, 0.01)  # rounding noise stays flat
                title = [f"{low:.2f} to {high:.2f} × its mean"]
                gate = show(panels[1, column], title, spread, cmap="viridis", vmin=0, vmax=1)
            elif rows > 1:
                panels[1, column].text(0.5, 0.5, "No spatial attention", ha="center", color="#5c6670")
        bars = [(heat, "Grad-CAM")] + ([(gate, "Spatial attention")] if rows > 1 else [])
        for row, (drawn, text) in zip(panels, bars, strict=True):
            bar = figure.colorbar(drawn, ax=row, label=text, shrink=0.8, pad=0.02, aspect=15)
            bar.set_ticks([0, 1], labels=["low", "high"])
        to_png(figure, out)
