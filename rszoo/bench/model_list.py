"""The table of this project's models.

It ships in `model_costs.json`, since importing the models takes seconds and counting them far longer.
``python -m rszoo.bench.model_list`` writes that. Once a model's file differs, the registry is asked again.
"""

import fnmatch
from pathlib import Path
from typing import Any

from rszoo.cache import digest
from rszoo.errors import unknown
from rszoo.outputs.files import read_json, write_json

CLASSES, SIZE = 21, 224
COSTS = Path(__file__).with_name("model_costs.json")


def source_digest() -> str:
    files = sorted((Path(__file__).parents[1] / "models").glob("*.py"))
    return digest([file.read_text(encoding="utf-8") for file in files])


def count(name: str) -> dict[str, Any]:
    from rszoo.bench.cost import count_cost
    from rszoo.models.factory import create_model

    cost = count_cost(create_model(name, num_classes=CLASSES, in_chans=3), SIZE)
    return {"params": cost.params, "gmacs": round(cost.gmacs, 3), "notes": list(cost.notes)}


def registered() -> dict[str, dict[str, Any]]:
    """Each model's paper, and the tags of its weights."""
    import timm

    from rszoo.models.factory import list_models

    rows = {}
    for name in list_models():
        config: Any = timm.get_pretrained_cfg(name)
        tags = [tagged.partition(".")[2] for tagged in list_models(f"{name}.*", pretrained=True)]
        rows[name] = {"paper": config.paper_name, "weights": sorted(tags, key=lambda tag: tag != config.tag)}
    return rows


def model_table(pattern: str = "") -> list[dict[str, Any]]:
    """For each model that matches a shell-style `pattern`: its name, paper, the tags of its weights (the
    default first), and its parameters and GMACs at 21 classes, 3 bands and 224 px.
    """
    stored = read_json(COSTS)
    models = stored["models"] if stored["source"] == source_digest() else registered()
    if not (names := fnmatch.filter(models, pattern or "*")):
        raise unknown("model", pattern, models)
    return [{"model": name, **models[name], **(stored["costs"].get(name) or count(name))} for name in names]


if __name__ == "__main__":
    every = registered()
    write_json(
        COSTS, {"source": source_digest(), "models": every, "costs": {name: count(name) for name in every}}
    )
