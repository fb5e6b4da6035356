"""What is in a data set, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.data.grouping import Grouping
from rszoo.data.scenes import SceneSet
from rszoo.data.sources import open_scenes
from rszoo.data.splits import choose_ratio, make_split, scored_part
from rszoo.data.survey import Survey, survey_scenes
from rszoo.errors import RszooError


def check(
    data: str | Path,
    *,
    labels: str | Path | None = None,
    field: str | None = None,
    layer: str | None = None,
    tile: int | None = None,
    groups: str | None = None,
    block: float | None = None,
    nodata: float | None = None,
    multi_label: bool = False,
    band_names: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Count a data set's classes, sizes and bands, and find its corrupt files and duplicates.

    The options are those of `train`.

    Returns:
        A JSON document. Its `problems` are what would stop training; duplicates are not among them, since
        splits allow for those.
    """
    scenes = open_scenes(
        data,
        labels=labels,
        field=field,
        layer=layer,
        tile=tile,
        groups=groups,
        block=block,
        nodata=nodata,
        multi_label=multi_label,
        band_names=band_names,
    )
    survey = survey_scenes(scenes)
    facts = survey.facts[survey.readable]
    sizes = Counter(f"{width}×{height}" for height, width in facts[["height", "width"]].tolist())
    parts = [part for part in ("train", "val", "test") if len(scenes.part(part))]
    members = {name: scenes.has(label) for label, name in enumerate(scenes.class_names)}
    return {
        "data": scenes.name,
        "images": len(scenes),
        "classes": [
            {
                "name": name,
                "images": int(own.sum()),
                **{part: int(own[scenes.part(part)].sum()) for part in parts},
            }
            for name, own in members.items()
        ],
        "sizes": dict(sizes.most_common()),
        "bands": dict(Counter(str(kind) for kind in survey.pixel_formats if kind.bands).most_common()),
        "value_range": [float(facts["low"].min()), float(facts["high"].max())] if len(facts) else None,
        "corrupt": [scenes.names[index] for index in np.flatnonzero(~survey.readable).tolist()],
        "duplicates": _duplicates(scenes, survey),
        "undeclared_fill": dict(Counter(f"{value:g}" for value in facts["fill"].tolist() if value))
        | ({"0": collars} if (collars := int(facts["collar"].sum())) else {}),
        "held_apart": survey.grouping.held_apart,
        "groups": _groups(scenes, survey.grouping),
        "problems": survey.problems + _obstacles(scenes, survey),
    }


def _groups(scenes: SceneSet, grouping: Grouping) -> dict[str, int] | None:
    """None where only copies belong together."""
    if not grouping.digest:
        return None
    sizes, crossing = np.bincount(grouping.groups), grouping.near(scenes.part("train"))[scored_part(scenes)]
    return {"groups": len(sizes), "largest": int(sizes.max()), "across_splits": int(crossing.sum())}


def _duplicates(scenes: SceneSet, survey: Survey) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for index, group in enumerate(survey.groups.tolist()):
        groups[group].append(index)
    exact = survey.fingerprints["exact"]
    return [
        {
            "images": [scenes.names[index] for index in members],
            "same_pixels": len(set(exact[members].tolist())) == 1,
            "across_splits": len(set(scenes.parts[members])) > 1,
            "across_classes": len(set(map(scenes.label_text, members))) > 1,
        }
        for members in groups.values()
        if len(members) > 1
    ]


def _obstacles(scenes: SceneSet, survey: Survey) -> list[str]:
    messages = []
    for attempt in (
        survey.pixel_format,
        lambda: make_split(survey, choose_ratio(scenes, None), 0),
    ):
        try:
            attempt()
        except RszooError as error:
            messages.append(str(error))
    return messages
