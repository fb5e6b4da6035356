"""Geometric correction: the affine transform that best fits ground control points."""

from pathlib import Path

import numpy as np
from affine import Affine

from rszoo.errors import RszooError
from rszoo.labels.tables import read_table
from rszoo.progress import note

_COLUMNS = (
    ("column", "col", "pixel", "sample"),
    ("row", "line"),
    ("x", "easting", "lon"),
    ("y", "northing", "lat"),
)


def read_control_points(path: str | Path) -> np.ndarray:
    """Rows of column, row, x and y. The top left corner of the image is (0, 0)."""
    table = read_table(path)
    columns = [index for names in _COLUMNS if (index := table.column(*names)) is not None]
    if len(columns) < len(_COLUMNS):
        raise RszooError(f"{path} needs a header with the columns: column, row, x, y.")
    return table.body().numbers(columns)


def fit_transform(points: np.ndarray) -> Affine:
    """Least squares. The fit's error is reported, since one mistyped point bends the whole of it."""
    design = np.column_stack([points[:, :2], np.ones(len(points))])
    solution, _, rank, _ = np.linalg.lstsq(design, points[:, 2:])
    if rank < 3 or np.linalg.matrix_rank(points[:, 2:] - points[0, 2:]) < 2:
        raise RszooError("Geometric correction needs three or more control points that are not on one line.")
    transform = Affine(*solution.T.ravel())
    errors = np.hypot(*(design @ solution - points[:, 2:]).T) / abs(transform.determinant) ** 0.5
    note(
        f"{len(points)} control points fit with an RMS error of {np.sqrt(np.mean(errors**2)):.2f} pixels; "
        f"the worst is point {errors.argmax() + 1}, at {errors.max():.2f}."
    )
    return transform
