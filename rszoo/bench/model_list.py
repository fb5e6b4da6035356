"""The table of this project's models.

Counting every model takes some twenty seconds, so the counts ship in `model_costs.json`, which
``python -m rszoo.bench.model_list`` writes. A model that is not in it is counted when it is listed.
"""

from pathlib import Path
from typing import Any

import timm

from rszoo.errors import unknown
from rszoo.models.factory import create_model, list_models
from rszoo.outputs.files import read_json, write_json

CLASSES, SIZE = 21, 224
COSTS = Path(__file__).with_name("model_costs.json")


def count(name: str) -> dict[str, Any]:
    from rszoo.bench.cost import count_cost

    cost = count_cost(create_model(name, num_classes=CLASSES, in_chans=3), SIZE)
    return {"params": cost.params, "gmacs": round(cost.gmacs, 3), "notes": list(cost.notes)}


def model_table(pattern: str = "") -> list[dict[str, Any]]:
    """For each model that matches a shell-style `pattern`: its name, paper, the tags of its weights (the
    default first), and its parameters and GMACs at 21 classes, 3 bands and 224 px.
    """
    if not (names := list_models(pattern)):
        raise unknown("model", pattern, list_models())
    costs, rows = read_json(COSTS), []
    for name in names:
        config: Any = timm.get_pretrained_cfg(name)
        tags = [tagged.partition(".")[2] for tagged in list_models(f"{name}.*", pretrained=True)]
        tags.sort(key=lambda tag: tag != config.tag)
        rows.append(
            {"model": name, "paper": config.paper_name, "weights": tags} | (costs.get(name) or count(name))
        )
    return rows


if __name__ == "__main__":
    write_json(COSTS, {name: count(name) for name in list_models()})
