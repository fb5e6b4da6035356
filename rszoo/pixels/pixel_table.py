"""Labelled pixels from a text table: one pixel a row, and its class last."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rszoo.errors import RszooError, first_few, unknown
from rszoo.imagery.addresses import as_address, is_imagery
from rszoo.imagery.fill import stray_mark, stray_mark_error
from rszoo.imagery.image import Imagery
from rszoo.labels.names import MAX_CLASSES, as_name, distinct, in_order, positions
from rszoo.labels.tables import Table, is_number, read_table
from rszoo.pixels.samples import Samples
from rszoo.pixels.table_columns import feature_columns, group_rows, refuse_identifiers
from rszoo.progress import note

_CLASS_COLUMNS = ("class", "label")


def read_pixel_table(
    path: str | Path,
    field: str | None = None,
    features: Sequence[str] | None = None,
    groups: str | None = None,
    nodata: float | None = None,
) -> Samples:
    """The class is in the column named `field`, or else "class" or "label", or else in the last."""
    if is_imagery(as_address(path)) or Path(path).is_dir():
        raise RszooError(f"{path} is a raster, so it needs --labels.")
    table = read_table(path)
    header, named = table.rows[0], table.column(*([field] if field else _CLASS_COLUMNS))
    if field and named is None:
        raise unknown("column", field, header)
    class_column = len(header) - 1 if named is None else named
    columns = [column for column in range(len(header)) if column != class_column]
    if named is not None or _starts_with_header(table):
        table = table.body()
    else:
        header = _numbered(len(header))
    bands = feature_columns(table, header, columns, features)
    if not bands:
        raise RszooError(f"{path} has no column of band values.")
    names = [] if all(is_number(header[column]) for column in bands) else [header[column] for column in bands]
    measured = table.numbers(bands).astype(np.float32)
    values = [as_name(text) for text in table.texts(class_column)]
    classes = in_order(values)
    if len(classes) > MAX_CLASSES or any(
        is_number(name) and not name.lstrip("+-").isdigit() for name in classes
    ):
        raise RszooError(
            f"{path}: column {class_column + 1} does not hold classes ({first_few(classes, 3)}). "
            "Put the class last, or name its column with --field."
        )
    labels, others = positions(values, classes), [column for column in columns if column not in bands]
    if not features:
        refuse_identifiers(table, [header[column] for column in bands], measured, labels)
    own, unit = group_rows(table, header, others, labels, groups)
    if own is None:  # equal rows stay on one side of a split
        own = np.unique(measured, axis=0, return_inverse=True)[1].ravel()
    samples = Samples(measured, labels, own, classes, names or _numbered(len(bands)), unit)
    if (missing := _missing(measured, nodata, path)).any():
        if missing.any(1).all():
            raise RszooError(
                f"Every row of {path} holds a mark of missing data, such as {measured[missing][0]:g}."
            )
        note(f"{path}: {missing.any(1).sum():,} rows hold {measured[missing][0]:g}, and are left out.")
        samples = samples.take(np.flatnonzero(~missing.any(1)))
    return samples


def _missing(measured: np.ndarray, nodata: float | None, path: str | Path) -> np.ndarray:
    """(rows, bands): where a mark of missing data is. Zeros count only where a whole row has them."""
    missing = np.isnan(Imagery(measured[None].copy()).with_nodata(nodata).floats()[:, 0].T)
    if nodata is None and (mark := stray_mark(measured[~missing.any(1)])) is not None:
        raise stray_mark_error(str(path), mark)
    return missing


def _numbered(count: int) -> list[str]:
    return [f"band_{number}" for number in range(1, count + 1)]


def _starts_with_header(table: Table) -> bool:
    first = table.rows[0]
    counts = max(sum(cell == str(index + start) for index, cell in enumerate(first)) for start in (0, 1))
    counting = counts >= 0.9 * len(first)  # columns that are named 1, 2, 3 and so on
    later = distinct(map(as_name, {row[-1] for row in table.rows[1:]}))
    if distinct([*later, as_name(first[-1])]) == later:
        return counting and len(first) > 4
    if counting or not all(map(is_number, first[:-1])):
        return True
    raise table.error(
        0, f"no other row has the class {first[-1]!r}, so this may be a header. Name the last column 'class'"
    )


def with_same_columns(test: Samples, train: Samples, path: str | Path) -> Samples:
    """`test` with the bands of `train`: by name if both tables have names, else by position."""
    if all(samples.band_names != _numbered(len(samples.band_names)) for samples in (test, train)):
        return test.with_bands(train.band_names)
    if len(test.band_names) != len(train.band_names):
        raise RszooError(
            f"{path} has {len(test.band_names)} bands; the training data has {len(train.band_names)}."
        )
    return dataclasses.replace(test, band_names=train.band_names)
