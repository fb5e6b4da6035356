"""What a model's outputs mean: one class a scene, or any number of labels. Whatever differs is here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

if TYPE_CHECKING:
    from rszoo.outputs.maps import MapFiles


class Task:
    """One class a scene. Labels are (images,) of positions among the classes."""

    name = "single-label"
    onnx_activation = "Softmax"

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """`targets` are labels, or a teacher's probabilities."""
        return functional.cross_entropy(logits, targets, label_smoothing=smoothing)

    def first_logits(self, labels: np.ndarray) -> Tensor:
        """What a new head answers before it has learned from these training labels."""
        return torch.zeros(())

    def decided(self, scores: Any, threshold: float = 0.5) -> Any:
        """The labels for probabilities, or for logits with a `threshold` of 0, in NumPy or PyTorch."""
        return scores.argmax(1)

    def right(self, decided: Any, labels: Any) -> Any:
        """For each image, whether it is wholly right."""
        return (decided == labels).reshape(len(labels), -1).all(1)

    def margins(self, logits: Tensor, labels: Tensor) -> Tensor:
        """For each image, by how much its labels win. It is negative where they lose."""
        own = labels[:, None]
        return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(1)

    def merged(self, probabilities: np.ndarray, members: Sequence[Sequence[int]]) -> np.ndarray:
        """The probabilities of new classes, each of which stands for those `members` of the old."""
        sums = np.column_stack([probabilities[:, own].sum(1) for own in members]).astype(float) + 1e-30
        return sums / sums.sum(1, keepdims=True)

    def scores(self, names: Sequence[str], labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        """What a record holds of one run."""
        from rszoo.metrics.confusion import Confusion

        confusion = Confusion.from_labels(names, labels, self.decided(probabilities))
        return {"oa": confusion.oa, "kappa": confusion.kappa}

    @property
    def reports(self) -> Any:
        """The module with its `summarize` and `write_report`."""
        from rszoo.reports import scenes

        return scenes

    def columns(self, names: Sequence[str], row: np.ndarray, top_k: int) -> dict[str, Any]:
        """One image's part of a table of predictions."""
        cells: dict[str, Any] = {}
        for rank, index in enumerate(np.argsort(-row, kind="stable")[:top_k].tolist(), 1):
            suffix = f"_{rank}" if rank > 1 else ""
            cells |= {f"label{suffix}": names[index], f"probability{suffix}": round(float(row[index]), 6)}
        return cells

    def suggestion(self, names: Sequence[str], row: np.ndarray) -> dict[str, Any]:
        """The label that one image's probabilities call for, and how likely it is."""
        return {"suggested": names[int(row.argmax())], "probability": round(float(row.max()), 4)}

    def map_layers(self, probabilities: np.ndarray) -> np.ndarray:
        """From (classes, cells) to the whole numbers that `map_files` writes: a code and its percent."""
        from rszoo.outputs.smoothing import likeliest

        return np.array(likeliest(probabilities))

    def map_files(self, *arguments: Any) -> "MapFiles":
        from rszoo.outputs.maps import MapFiles

        return MapFiles(*arguments)


class MultiLabel(Task):
    """Labels are (images, classes) of booleans, and each has a probability of its own."""

    name = "multi-label"
    onnx_activation = "Sigmoid"

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """The smoothing is shared among the classes, as it is for one label."""
        each = smoothing / logits.shape[1]
        return functional.binary_cross_entropy_with_logits(logits, targets.float() * (1 - 2 * each) + each)

    def first_logits(self, labels: np.ndarray) -> Tensor:
        """Each label's share. From one half, a short run would not bring a rare label's bias down."""
        return torch.from_numpy((labels.sum(0) + 1) / (len(labels) + 2)).logit()

    def decided(self, scores: Any, threshold: float = 0.5) -> Any:
        return scores >= threshold

    def margins(self, logits: Tensor, labels: Tensor) -> Tensor:
        return torch.where(labels, logits, -logits).amin(1)

    def merged(self, probabilities: np.ndarray, members: Sequence[Sequence[int]]) -> np.ndarray:
        return np.column_stack([probabilities[:, own].max(1) for own in members])

    def scores(self, names: Sequence[str], labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        figures = self.reports.summarize(names, labels, probabilities)
        return {key: figures[key] for key in ("oa", "map", "f1_micro", "f1_macro")} | {"kappa": None}

    @property
    def reports(self) -> Any:
        from rszoo.reports import multi_label

        return multi_label

    def columns(self, names: Sequence[str], row: np.ndarray, top_k: int) -> dict[str, Any]:
        present = ";".join(name for name, chosen in zip(names, self.decided(row), strict=True) if chosen)
        shares = {f"probability_{name}": round(float(p), 6) for name, p in zip(names, row, strict=True)}
        return {"labels": present, **shares}

    def suggestion(self, names: Sequence[str], row: np.ndarray) -> dict[str, Any]:
        likelihood = round(float(np.maximum(row, 1 - row).prod()), 4)
        return {"suggested": self.columns(names, row, 1)["labels"], "probability": likelihood}

    def map_layers(self, probabilities: np.ndarray) -> np.ndarray:
        return np.rint(100 * probabilities).astype(np.uint8)

    def map_files(self, *arguments: Any) -> "MapFiles":
        from rszoo.outputs.label_bands import LabelBandFiles

        return LabelBandFiles(*arguments)


SINGLE_LABEL, MULTI_LABEL = Task(), MultiLabel()


def task_of(multi_label: bool) -> Task:
    return MULTI_LABEL if multi_label else SINGLE_LABEL
