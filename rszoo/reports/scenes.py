"""The evaluation report of a scene classifier: its figures as JSON, and one self-contained page."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from rszoo.errors import RszooError
from rszoo.metrics.confusion import Confusion, grouped_score
from rszoo.metrics.probabilities import calibration, roc_curve
from rszoo.outputs.files import together
from rszoo.outputs.run_folders import CURVES
from rszoo.reports.matrix_figure import confusion_figure
from rszoo.reports.pages import image_uri, write_report_files
from rszoo.reports.scales import Scale

PAIRS = 8
EXAMPLES = 3
THUMBNAIL_SIZE = 160
ROC_PANELS = 48
_SUM_TOLERANCE = 0.02  # a softmax in bfloat16 misses 1 by up to 0.4%


class _Evaluation:
    """Checked predictions, and what the JSON and the page take from them."""

    def __init__(
        self,
        class_names: Sequence[str],
        labels: ArrayLike,
        probabilities: ArrayLike,
        groups: ArrayLike | None = None,
    ) -> None:
        self.groups = groups
        self.labels, self.probabilities = np.asarray(labels), np.asarray(probabilities, dtype=np.float64)
        expected = (self.labels.size, len(class_names))
        if self.probabilities.shape != expected:
            raise RszooError(
                f"{expected[0]} images and {expected[1]} classes need probabilities of shape {expected}, "
                f"not {self.probabilities.shape}."
            )
        if broken := int((~np.isfinite(self.probabilities)).any(axis=1).sum()):
            raise RszooError(
                f"The model's output is NaN or infinite for {broken} of {expected[0]} images. "
                "Its training may have diverged, or the images may hold such values."
            )
        if (self.probabilities < 0).any() or (abs(self.probabilities.sum(axis=1) - 1) > _SUM_TOLERANCE).any():
            raise RszooError("Each image's probabilities must be at least 0 and sum to 1. Are these logits?")
        self.predicted = self.probabilities.argmax(axis=1)
        self.confusion = Confusion.from_labels(class_names, self.labels, self.predicted)

    def summary(self) -> dict[str, Any]:
        scores = self.confusion.to_json()
        if self.groups is not None:
            scores = grouped_score(
                self.confusion.class_names, self.labels, self.predicted, np.asarray(self.groups)
            )[1]
        for index, row in enumerate(scores["per_class"]):
            curve = roc_curve(self.labels == index, self.probabilities[:, index])
            row["auc"] = curve.auc if curve else None
        aucs = [row["auc"] for row in scores["per_class"] if row["auc"] is not None]
        names, counts = self.confusion.class_names, self.confusion.counts
        reliability = calibration(self.labels, self.probabilities)
        return scores | {
            "macro_auc": fmean(aucs) if aucs else None,
            "ece": reliability["ece"],
            "calibration": reliability,
            "confused_pairs": [
                {"reference": names[row], "predicted": names[column], "count": int(counts[row, column])}
                for row, column in self.confusion.confused_pairs(PAIRS)
            ],
        }

    def surest(self, reference: int, predicted: int, limit: int) -> list[tuple[int, float]]:
        """The images of one cell of the confusion matrix with the highest probability, and that value."""
        members = np.flatnonzero((self.labels == reference) & (self.predicted == predicted))
        chosen = members[np.argsort(-self.probabilities[members, predicted], kind="stable")[:limit]]
        return [(int(index), float(self.probabilities[index, predicted])) for index in chosen]

    def roc_panels(self, per_class: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The worst classes' curves, on a log axis: on a linear one a good model's all hide in the corner."""
        decades = math.ceil(math.log10(max(len(self.labels), 100)))
        x, y = Scale(0.1**decades, 1, 22, 124, log=True), Scale(0, 1, 76, 5)
        rates = np.geomspace(x.low, x.high, 103)
        scored = sorted((row["auc"], index) for index, row in enumerate(per_class) if row["auc"] is not None)

        def points(found: np.ndarray) -> str:
            return " ".join(f"{x(rate)},{y(share)}" for rate, share in zip(rates, found, strict=True))

        panels = [
            (per_class[index], points(np.interp(rates, *curve)))
            for _, index in scored[:ROC_PANELS]
            if (curve := roc_curve(self.labels == index, self.probabilities[:, index]))
        ]
        return {"x": x, "y": y, "decades": decades, "panels": panels, "chance": points(rates)}


def jpeg_uri(pixels: np.ndarray) -> str:
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    image.save(buffer, "JPEG", quality=85)
    return image_uri(buffer.getvalue(), "jpeg")


def summarize(
    class_names: Sequence[str], labels: ArrayLike, probabilities: ArrayLike, groups: ArrayLike | None = None
) -> dict[str, Any]:
    """The report's figures, for `labels` (N,) that index `class_names` and `probabilities` (N, classes).

    Images of one of the `groups` are taken to be right or wrong together, which widens the interval.

    Raises:
        RszooError: if the shapes disagree, or a row is not a probability distribution.
    """
    return _Evaluation(class_names, labels, probabilities, groups).summary()


@together()
def write_report(
    out_dir: str | Path,
    *,
    title: str,
    class_names: Sequence[str],
    labels: ArrayLike,
    probabilities: ArrayLike,
    names: Sequence[str],
    thumbnail: Callable[[int], np.ndarray],
    facts: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]] | None = None,
    groups: ArrayLike | None = None,
) -> dict[str, Any]:
    """Write report.json, report.html and, if there is a history, curves.png. Return the JSON.

    Args:
        names: each image's name.
        thumbnail: gives image i as (H, W, 3) uint8. It is called for a few dozen images at most.
        facts: shown in the page and merged into the JSON, where a figure of the same name wins.
        history: a row for each epoch, with ``epoch``, ``loss``, ``train_oa`` and perhaps ``val_oa``.
    """
    out_dir = Path(out_dir)
    evaluation = _Evaluation(class_names, labels, probabilities, groups)
    scores = evaluation.summary()
    document = {**scores, **{name: value for name, value in facts.items() if name not in scores}}

    def examples(reference: int, predicted: int, limit: int) -> list[dict[str, Any]]:
        return [
            {"name": str(names[index]), "uri": jpeg_uri(thumbnail(index)), "probability": probability}
            for index, probability in evaluation.surest(reference, predicted, limit)
        ]

    pairs = [
        {
            "reference": scores["per_class"][reference],
            "predicted": scores["per_class"][predicted],
            "count": int(evaluation.confusion.counts[reference, predicted]),
            "wrong": examples(reference, predicted, EXAMPLES),
            "right": examples(predicted, predicted, 1),
        }
        for reference, predicted in evaluation.confusion.confused_pairs(PAIRS)
    ]
    curves = None
    if history:
        from rszoo.reports.figures import learning_curves  # nothing else here needs matplotlib

        curves = learning_curves(history, out_dir / CURVES)
    write_report_files(
        out_dir,
        "scene_accuracy.html",
        document,
        title=title,
        scores=scores,
        facts=facts,
        matrix=confusion_figure(evaluation.confusion),
        pairs=pairs,
        roc=evaluation.roc_panels(scores["per_class"]),
        reliability={"x": Scale(0, 100, 52, 440), "y": Scale(0, 100, 330, 12)},
        curves=curves,
    )
    return document
