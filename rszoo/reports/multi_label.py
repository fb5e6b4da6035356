"""The report on scenes that have any number of labels. Its two functions are those of `reports.scenes`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rszoo.errors import RszooError
from rszoo.metrics.multi_label import average_precision, f1_score
from rszoo.outputs.files import together
from rszoo.outputs.run_folders import CURVES
from rszoo.reports.pages import write_report_files
from rszoo.reports.scenes import jpeg_uri

_EXAMPLES = 18


def summarize(
    class_names: Sequence[str], labels: np.ndarray, probabilities: np.ndarray, groups: Any = None
) -> dict[str, Any]:
    """Both arrays are (images, classes). The means are over the classes that some image has."""
    present, chosen = labels.astype(bool), probabilities >= 0.5
    if not present.any():
        raise RszooError("No test image has a label, so there is nothing to score.")
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "reference": int(own.sum()),
            "predicted": int(found.sum()),
            "average_precision": average_precision(own, scores),
            "producers_accuracy": float(found[own].mean()) if own.any() else None,
            "users_accuracy": float(own[found].mean()) if found.any() else None,
            "f1": f1_score(own, found),
        }
        for name, own, found, scores in zip(class_names, present.T, chosen.T, probabilities.T, strict=True)
    ]
    return {
        "map": fmean(row["average_precision"] for row in rows if row["reference"]),
        "f1_micro": f1_score(present, chosen),
        "f1_macro": fmean(row["f1"] for row in rows if row["reference"]),
        "oa": float((present == chosen).all(1).mean()),
        "samples": len(present),
        "per_class": rows,
    }


@together()
def write_report(
    out_dir: Path,
    *,
    title: str,
    class_names: Sequence[str],
    labels: np.ndarray,
    probabilities: np.ndarray,
    names: Sequence[str],
    thumbnail: Callable[[int], np.ndarray],
    facts: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]] | None = None,
    groups: Any = None,
) -> dict[str, Any]:
    scores, errors = summarize(class_names, labels, probabilities), probabilities - labels
    mistakes = (abs(errors) * (abs(errors) >= 0.5)).sum(1)
    examples = [
        {
            "name": names[index],
            "uri": jpeg_uri(thumbnail(index)),
            "missed": [name for name, error in zip(class_names, errors[index], strict=True) if error < -0.5],
            "added": [name for name, error in zip(class_names, errors[index], strict=True) if error >= 0.5],
        }
        for index in np.argsort(-mistakes, kind="stable")[:_EXAMPLES].tolist()
        if mistakes[index]
    ]
    curves = None
    if history:
        from rszoo.reports.figures import learning_curves

        curves = learning_curves(history, out_dir / CURVES)
    document = {**scores, **{name: value for name, value in facts.items() if name not in scores}}
    values = {"scores": scores, "facts": facts, "examples": examples, "curves": curves}
    write_report_files(out_dir, "multi_label.html", document, title=title, **values)
    return document
