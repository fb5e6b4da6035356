"""Finding records, and ranking those that can be compared."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rszoo.bench.leaderboard.names import row_names
from rszoo.bench.records import MODELS, Record, read_record
from rszoo.errors import RszooError
from rszoo.metrics.significance import compare

OTHER_RESULTS = (
    "ground-sizes",
    "labels",
    "speed",
    "pixels",
    MODELS,
)  # folders whose JSON files have other formats
GROUP_FIELDS = ("data", "data_fingerprint", "classes", "protocol", "train_ratio", "shots", "track")
LEAKY = "Leaky protocol: the images were augmented before the split, so test images have twins in training."


def find_records(folder: Path) -> dict[str, Record]:
    """The records under `folder`, by relative path. Copies of one record count once."""
    if not folder.is_dir():
        raise RszooError(f"{folder} is not a folder. Give the folder that `rszoo benchmark --out` wrote to.")
    unique: dict[str, tuple[str, Record]] = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in OTHER_RESULTS)
        for name in sorted(files):
            if name.endswith(".json") and name[0] != ".":
                path = Path(parent, name)
                record = read_record(path)
                unique.setdefault(record.model_dump_json(), (path.relative_to(folder).as_posix(), record))
    if not unique:
        raise RszooError(f"{folder} holds no result records. `rszoo benchmark --out {folder}` writes them.")
    return dict(unique.values())


def kind(record: Record) -> tuple[object, ...]:
    """Equal for records that were scored on the same splits."""
    # The same images may come with another split of their own, which no ratio tells apart.
    own_split = min(record.runs, key=lambda run: run.seed).split if record.protocol == "given-split" else None
    return (
        record.data_fingerprint,
        record.protocol,
        record.train_ratio,
        record.shots,
        own_split,
        record.grouping,
    )


def _row(file: str, name: str, record: Record) -> dict[str, Any]:
    row = record.model_dump(mode="json", exclude={"format", "synthetic", "runs", "unranked"})
    if left_out := max(run.left_out for run in record.runs):
        note = f"Up to {left_out} test images a split were not scored: training had their copies or places."
        row["notes"].append(note)
    splits = len({run.split for run in record.runs})
    return {"name": name, **row, "splits": splits, "runs": len(record.runs), "file": file}


def _ranked_rows(records: Mapping[str, Record]) -> list[dict[str, Any]]:
    names = row_names(records)
    # Rounded, so that equal counts of right answers tie whatever the order of the sum.
    scores = {file: round(record.score, 10) for file, record in records.items()}
    order = sorted(records, key=lambda file: (-scores[file], names[file]))
    places: dict[float, int] = {}
    return [
        {
            "rank": places.setdefault(scores[file], index + 1),
            **_row(file, names[file], records[file]),
            "against_best": compare(records[file].runs, records[order[0]].runs) if index else None,
            "against_above": compare(records[file].runs, records[order[index - 1]].runs) if index else None,
        }
        for index, file in enumerate(order)
    ]


def _reason(record: Record) -> str:
    leaky = LEAKY if record.protocol == "leaky-augment-then-split" else None
    return " ".join(filter(None, (leaky, record.unranked)))


def rank(records: Mapping[str, Record]) -> dict[str, Any]:
    """The ``groups`` of ranked rows, the ``unranked`` rows with reasons, and ``synthetic_left_out``."""
    real = [(file, record) for file, record in records.items() if not record.synthetic]
    kinds: dict[tuple[object, ...], dict[str, Record]] = defaultdict(dict)
    for file, record in sorted(
        real,
        key=lambda item: (item[1].data, item[1].train_ratio or 1, item[1].shots or math.inf, item[1].track),
    ):
        kinds[record.rankable, record.track, *kind(record)][file] = record
    groups, unranked = [], []
    for (rankable, *_), members in kinds.items():
        if rankable:
            rows = _ranked_rows(members)
            groups.append({field: rows[0][field] for field in GROUP_FIELDS} | {"rows": rows})
        else:
            unranked += [
                _row(file, name, members[file]) | {"reason": _reason(members[file])}
                for file, name in row_names(members).items()
            ]
    return {"groups": groups, "unranked": unranked, "synthetic_left_out": len(records) - len(real)}
