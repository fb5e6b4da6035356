"""One table of all ranked records: a row for each model and recipe, a column for each data set and split."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from rszoo.bench.leaderboard.names import row_names
from rszoo.bench.leaderboard.ranking import kind
from rszoo.bench.records import Record
from rszoo.cache import digest
from rszoo.metrics.significance import compare

_TRACKS = ("finetune", "scratch", "probe", "semi-supervised")
_COSTS = {"image_size", "params", "gmacs", "samples_per_s", "hardware", "precision"}


def overview(records: Mapping[str, Record]) -> dict[str, Any]:
    """A row's cost is that of its first cell. Two records for one cell, as after an edit, make two rows."""
    ranked = sorted(
        ((file, record) for file, record in records.items() if record.rankable),
        key=lambda pair: (
            pair[1].data,
            pair[1].train_ratio or 1,
            pair[1].shots or math.inf,
            pair[1].date,
            pair[0],
        ),
    )
    columns: dict[tuple, list[Record]] = defaultdict(list)
    alike: dict[str, list[dict[tuple, tuple[str, Record]]]] = defaultdict(list)
    for file, record in ranked:
        columns[place := kind(record)].append(record)
        rows = alike[digest(record.label, record.track, record.recipe)]
        if all(place in row for row in rows):
            rows.append({})
        next(row for row in rows if place not in row)[place] = file, record
    rows = [row for own in alike.values() for row in own]
    firsts = [next(iter(row.values())) for row in rows]
    names: dict[str, str] = {}
    for track in _TRACKS:
        names |= row_names({file: record for file, record in firsts if record.track == track})
    best = {place: max(own, key=lambda record: record.score) for place, own in columns.items()}

    def cell(record: Record, leader: Record) -> dict[str, Any]:
        is_best = round(record.score, 10) == round(leader.score, 10)
        behind = not is_best and compare(record.runs, leader.runs)["verdict"] == "clear"
        return {
            "score": record.score,
            "std": record.score_std,
            "runs": len(record.runs),
            "best": is_best,
            "behind": behind,
        }

    table = [
        {"name": names[file], "track": first.track, **first.model_dump(include=_COSTS)}
        | {"cells": [cell(row[place][1], best[place]) if place in row else None for place in columns]}
        for row, (file, first) in zip(rows, firsts, strict=True)
    ]
    headings = [
        own[0].model_dump(include={"data", "train_ratio", "shots"})
        | {"metric": "OA" if own[0].map is None else "mAP"}
        for own in columns.values()
    ]
    return {
        "columns": headings,
        "rows": sorted(table, key=lambda row: (_TRACKS.index(row["track"]), row["name"])),
    }
