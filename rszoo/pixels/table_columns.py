"""What a pixel table's columns are: measurements, identifiers or coordinates."""

import re
from collections.abc import Sequence

import numpy as np

from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.bands import find_bands
from rszoo.labels.groups import group_points
from rszoo.labels.tables import Table, is_number, plain_name
from rszoo.progress import note

_GROUPS = ("polygon", "polygonid", "group")
_IDENTIFIERS = {"", "index", "systemindex", "level0", "poly", "site", "plot", "no", "geo", *_GROUPS}
_ID = re.compile(
    r"(f|o|c|g|u|uu|object|poly|point|class|site|plot|pixel|sample|field|parcel|feature)?id\d*|unnamed\d+"
)
_PLACES = (
    (
        r"(point|coord|utm|pos|center|centre|centroid|map|proj)?x(coord|coordinate|utm|pos)?",
        r"(point|coord|utm|pos|center|centre|centroid|map|proj)?y(coord|coordinate|utm|pos)?",
    ),
    (r"(utm)?east(ing)?|utme", r"(utm)?north(ing)?|utmn"),
    (r"lon(g|gitude)?|lng", r"lat(itude)?"),
    (r"(pixel)?col(umn)?|sample", r"(pixel)?row|line"),
)
_ENOUGH = 30  # rows. In fewer, measurements may look like identifiers by chance.


def _is_identifier(name: str) -> bool:
    plain, words = plain_name(name), re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return (
        plain in _IDENTIFIERS or bool(_ID.fullmatch(plain)) or any(w.lower() in ("id", "fid") for w in words)
    )


def _coordinates(header: list[str], columns: list[int]) -> list[list[int]]:
    """Each pair of columns that gives a place."""
    pairs = [
        [next((c for c in columns if re.fullmatch(axis, plain_name(header[c]))), -1) for axis in axes]
        for axes in _PLACES
    ]
    return [pair for pair in pairs if -1 not in pair]


def feature_columns(
    body: Table, header: list[str], columns: list[int], chosen: Sequence[str] | None
) -> list[int]:
    """Those of `columns` that hold measurements. A model would learn positions and row numbers by heart."""
    if chosen:
        return [columns[index] for index in find_bands(chosen, [header[column] for column in columns])]
    places = (
        {column for pair in _coordinates(header, columns) for column in pair} if len(columns) > 2 else set()
    )
    bands = [
        column
        for column in columns
        if column not in places
        and not _is_identifier(header[column])
        and not re.fullmatch("|".join(_PLACES[2]), plain_name(header[column]))
        and any(re.search(r"\d", row[column]) for row in body.rows)
    ]
    if skipped := [header[column] or f"column {column + 1}" for column in columns if column not in bands]:
        note(f"{body.path}: not taken as bands: {first_few(skipped)}.")
    return bands


def refuse_identifiers(body: Table, names: list[str], values: np.ndarray, labels: np.ndarray) -> None:
    """Raise for a column that counts the rows or the polygons, or spells the class, whatever its name."""
    if len(labels) < _ENOUGH or len(names) < 2:
        return
    for name, column in zip(names, values.T, strict=True):
        different = len(np.unique(column))
        if different < 2 or (column % 1).any():
            continue
        one_class_each = len(np.unique(np.stack([column, labels]), axis=1).T) == different
        rises = (np.diff(column) >= 0).all() and (one_class_each or different == len(column))
        if rises or (one_class_each and different == labels.max() + 1):
            raise RszooError(
                f"{body.path}: the column {name!r} may be an identifier, which a model would learn by heart. "
                f"List the measurements with --features, from: {first_few(names, 40)}."
            )


def group_rows(
    body: Table, header: list[str], others: list[int], labels: np.ndarray, chosen: str | None
) -> tuple[np.ndarray | None, str]:
    """Each row's group, by one of the `others` columns or else by place, and what the groups are."""
    names = {plain_name(header[column]): column for column in others}
    if chosen and plain_name(chosen) not in names:
        raise unknown("column that is no feature", chosen, [header[column] for column in others])
    named = [names[name] for name in ([plain_name(chosen)] if chosen else _GROUPS) if name in names]
    # An identifier groups rows if it repeats, and is more than the class's number.
    counts = {c: len({row[c] for row in body.rows}) for c in others if _is_identifier(header[c])}
    repeating = sorted(
        (c for c in counts if labels.max() + 1 < counts[c] < len(labels)), key=counts.__getitem__
    )
    for column in named or repeating:
        return np.unique(body.texts(column), return_inverse=True)[1], f"groups of {header[column]!r}"
    for pair in _coordinates(header, others):
        if all(is_number(row[column]) for row in body.rows for column in pair):
            return group_points(body.numbers(pair), labels), "places"
    return None, "rows"
