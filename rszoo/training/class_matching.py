"""Scoring a model on another data set's classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from rszoo.data.scenes import SceneSet
from rszoo.errors import RszooError, first_few
from rszoo.labels.names import distinct, find_classes, positions
from rszoo.labels.tables import read_table


@dataclass(frozen=True)
class Matching:
    scenes: SceneSet  # with its classes renamed
    indices: np.ndarray  # the images to score
    class_names: list[str]
    members: list[list[int]]  # for each, the model's classes that it stands for


def match_classes(
    scenes: SceneSet, indices: np.ndarray, known: Sequence[str], class_map: str | Path | None, shared: bool
) -> Matching:
    """With `shared`, only classes that both have are scored, and the model chooses among those alone."""
    theirs, ours = list(scenes.class_names), list(known)
    if class_map:
        theirs, ours = _renamed(theirs, ours, Path(class_map).expanduser())
    scenes, names = replace(scenes, class_names=tuple(theirs)), distinct(ours)
    found, owners = find_classes(theirs, names), positions(ours, names)
    used = [label for label, name in enumerate(theirs) if scenes.has(label)[indices].any()]
    if strangers := [repr(theirs[label]) for label in used if theirs[label] not in found and not shared]:
        raise RszooError(
            f"The model does not know the class {first_few(strangers)} of {scenes.name}. Its classes are "
            f"{first_few(known, 50)}. Pair them with --class-map, or give --shared-classes."
        )
    kept = sorted(set(found.values())) if shared else range(len(names))
    if len(kept) < 2:
        raise RszooError(
            f"The model and {scenes.name} share fewer than two classes. Pair them with --class-map."
        )
    if scenes.present is not None:
        scenes = replace(scenes, present=scenes.present & np.isin(theirs, list(found)))
    else:
        indices = indices[np.isin(theirs, list(found))[scenes.labels[indices]]]
    members = [np.flatnonzero(owners == index).tolist() for index in kept]
    return Matching(scenes, indices, [names[index] for index in kept], members)


def _renamed(theirs: list[str], ours: list[str], path: Path) -> tuple[list[str], list[str]]:
    """A row pairs a class of the data with one of the model. Those that rows join become one class."""
    table, pairs = read_table(path), []
    # The columns may be in either order, and among others, such as notes.
    rows = max(
        ([(row[a], row[b]) for row in table.rows] for a, b in permutations(range(len(table.rows[0])), 2)),
        key=lambda rows: sum(bool(find_classes([a], theirs) and find_classes([b], ours)) for a, b in rows),
    )
    for index, (first, second) in enumerate(rows):
        data, model = find_classes([first], theirs).get(first), find_classes([second], ours).get(second)
        if data is not None and model is not None:
            pairs.append((data, model))
        elif first and second and (index or data is not None or model is not None):  # or else it is a header
            lacking = (
                f"the data has no class {first!r}" if data is None else f"the model has no class {second!r}"
            )
            raise table.error(index, lacking)
    if not pairs:
        raise RszooError(f"{path} pairs no class of the data with one of the model.")
    theirs, ours, first_partner = list(theirs), list(ours), dict(pairs[::-1])
    for data, model in pairs:
        old, new = ours[model], ours[first_partner[data]]
        ours = [new if name == old else name for name in ours]
    for data, model in pairs:
        theirs[data] = ours[model]
    return theirs, ours
