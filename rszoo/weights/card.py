"""The model card."""

from typing import Any

from rszoo.reports.escaping import markdown
from rszoo.weights.description import Description

PLACEHOLDER = "rszoo.create_model(FOLDER)"  # `publish` puts the repository here
_SHARES = {
    "map": "mAP",
    "f1_micro": "Micro F1",
    "f1_macro": "Macro F1",
    "oa": "Overall accuracy",
    "oob_error": "Out-of-bag error, which is optimistic",
}


def _coarsest(description: Description) -> str:
    if not (description.coarsest and description.scene_metres and description.scene_pixels):
        return ""
    return f"up to {description.coarsest * description.scene_metres / description.scene_pixels:.3g} m"


def model_card(architecture: str, description: Description, facts: dict[str, Any]) -> str:
    preprocessing, classes = description.preprocessing, description.class_names or ()
    bands = ", ".join(preprocessing.band_names or ()) or f"{preprocessing.bands} bands"
    recipe = ", ".join(
        f"{key} {value}" for key, value in (description.recipe or {}).items() if value is not None
    )
    sides = {"{} px": description.scene_pixels, "{:.4g} m": description.scene_metres}
    rows = {
        "Input": f"{bands}, {preprocessing.dtype}, the whole scene resized to {preprocessing.size} px",
        "Side of a training scene": ", ".join(form.format(side) for form, side in sides.items() if side),
        "Works on pixels of": _coarsest(description),
        "Reflectance of white": f"{preprocessing.reflectance or ''}",
        "Classes": ", ".join(classes),
        "Recipe": recipe,
    }
    for key, value in facts.items():
        if value is not None:
            name = _SHARES.get(key, key.replace("_", " ").capitalize())
            rows[name] = f"{value:.2%}" if key in _SHARES else str(value)
    table = "\n".join(f"| {markdown(key)} | {markdown(value)} |" for key, value in rows.items() if value)
    return f"""---
library_name: timm
pipeline_tag: image-classification
tags: [remote-sensing, rszoo]
---

# {markdown(architecture)}, {len(classes)} scene classes

| | |
|---|---|
{table}

Load it with `{PLACEHOLDER}`, and call `.eval()` to predict. `config.json` holds the class
names, the preprocessing, and fingerprints of the training images, by which rszoo leaves
those out of any score. A coarse embedding of some of them tells how unfamiliar a new image is.
"""
