"""The model card."""

from typing import Any

from rszoo.metrics.escaping import markdown
from rszoo.weights.description import Description


def model_card(architecture: str, description: Description, facts: dict[str, Any]) -> str:
    preprocessing, classes = description.preprocessing, description.class_names or ()
    bands = ", ".join(preprocessing.band_names or ()) or f"{preprocessing.bands} bands"
    recipe = ", ".join(
        f"{key} {value}" for key, value in (description.recipe or {}).items() if value is not None
    )
    rows = {
        "Input": f"{bands}, {preprocessing.dtype}, the whole scene resized to {preprocessing.size} px",
        "Classes": ", ".join(classes),
        "Recipe": recipe,
        **{key.replace("_", " ").capitalize(): value for key, value in facts.items() if value is not None},
    }
    table = "\n".join(f"| {markdown(key)} | {markdown(str(value))} |" for key, value in rows.items())
    return f"""---
library_name: timm
pipeline_tag: image-classification
tags: [remote-sensing, rszoo]
---

# {markdown(architecture)}, {len(classes)} scene classes

| | |
|---|---|
{table}

Load it with `rszoo.create_model(FOLDER)`. `config.json` holds the class names, the preprocessing, and
fingerprints of the training images, by which rszoo leaves those out of any score.
"""
