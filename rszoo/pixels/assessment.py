"""A class map's accuracy against reference labels."""

from pathlib import Path
from typing import Any

import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery import footprints
from rszoo.imagery.rasters import Raster, open_raster
from rszoo.labels.names import distinct, positions
from rszoo.labels.on_grid import Labels, open_labels
from rszoo.metrics.area import area_adjusted
from rszoo.metrics.confusion import UNCLASSIFIED, grouped_score
from rszoo.outputs.class_map import TAGS, UNCLASSIFIED_NAME, AreaTally, read_class_names
from rszoo.pixels.samples import claimed_for
from rszoo.progress import note

_CODES = 1 << 16  # a map's codes lie below this, so it can stand for nodata


def assess(
    class_map: str | Path,
    labels: str | Path,
    *,
    field: str | None = None,
    layer: str | None = None,
    stratified: bool = False,
    include_training: bool = False,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """The error matrix and its accuracies; with `out`, also as a page in that folder.

    Polygons and blocks that the map's model was trained on are left out, unless `include_training`.
    `stratified` says that the labels are a random sample within each map class, and adds area estimates.
    """
    with open_raster(class_map) as raster:
        dataset, grid = raster.dataset, raster.grid
        if dataset.count != 1:
            raise RszooError(f"{class_map} has {dataset.count} bands, but a class map has one.")
        given = read_class_names(dataset)
        trained_on = None if include_training else dataset.tags(ns=TAGS).get(footprints.TAG)
        source = open_labels(labels, grid, field, layer)
        tallies, seen_groups = _cross_tabulate(raster, source, footprints.cells_on(trained_on, grid))
        areas = AreaTally(grid, _CODES)
        for window in raster.windows():
            areas.add(window, _codes(raster.read(window).floats()[0], class_map))

    groups, _, mapped, pixels = tallies.T
    on_nodata = mapped == _CODES
    seen = np.isin(groups, seen_groups) & ~on_nodata
    left_out = {"training": int(pixels[seen].sum()), "nodata": int(pixels[on_nodata].sum())}
    if on_nodata.all():
        raise RszooError(f"Every pixel that {labels} labels is nodata in {class_map}.")
    if (seen | on_nodata).all():
        raise RszooError(
            f"The model was trained on all of {labels}. Give other labels, or --include-training."
        )
    if seen.any():
        note(f"{len(np.unique(groups[seen])):,} {source.unit} were trained on, and are not scored.")
    groups, reference, mapped, pixels = tallies[~(seen | on_nodata)].T

    names = {
        code: given.get(code, str(code)) for code in sorted({*given, *np.flatnonzero(areas.pixels).tolist()})
    }
    names = {code: name for code, name in names.items() if name.casefold() != UNCLASSIFIED_NAME.casefold()}
    classes = distinct(names.values())
    class_of = np.full(max([*names, _CODES]) + 1, UNCLASSIFIED)
    class_of[list(names)] = positions(list(names.values()), classes)
    codes, which = np.unique(reference, return_inverse=True)
    reference = positions([source.names[code] for code in codes.tolist()], classes, labels)[which]
    confusion, report = grouped_score(classes, reference, class_of[mapped], groups, pixels)
    report |= {"map": str(class_map), "labels": str(labels), "left_out": left_out}
    report["tested_on"] = f"{report['samples']:,} pixels in {report['groups']:,} {source.unit}"
    if stratified:
        if source.unit == "polygons" and report["groups"] < report["samples"]:
            raise RszooError(
                "--stratified needs single pixels drawn at random in each map class, not polygons."
            )
        sizes = areas.pixels if areas.hectares is None else areas.hectares
        strata = np.bincount(class_of[:_CODES] + 1, sizes, len(classes) + 1)
        unit = "pixels" if areas.hectares is None else "hectares"
        report["area_adjusted"] = {"unit": unit, **area_adjusted(confusion, strata[1:], strata[0])}
    if out is not None:
        from rszoo.reports.pixels import write_accuracy

        with claimed_for(out, "assess", report) as folder:
            write_accuracy(folder, f"Accuracy of {Path(class_map).name}", report, confusion)
    return report


def _codes(values: np.ndarray, path: str | Path) -> np.ndarray:
    known = values[~np.isnan(values)]
    if ((known < 0) | (known >= _CODES) | (known != np.rint(known))).any():
        raise RszooError(
            f"{path} is not a class map: its values are not whole numbers from 0 to {_CODES - 1}."
        )
    return np.nan_to_num(values, nan=_CODES).astype(np.int64)


def _cross_tabulate(raster: Raster, source: Labels, trained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of group, reference code, map code and pixel count; and the groups that hold a `trained` cell."""
    tallies, seen = [], []
    for patch in source:
        mapped = _codes(raster.read(patch.window).floats().ravel()[patch.where], raster.dataset.name)
        # One integer for the three sorts far faster than rows of them.
        columns = [np.unique(column, return_inverse=True) for column in (patch.groups, patch.codes, mapped)]
        shape = [len(values) for values, _ in columns]
        keys, pixels = np.unique(
            np.ravel_multi_index([which for _, which in columns], shape), return_counts=True
        )
        found = [
            values[which] for (values, _), which in zip(columns, np.unravel_index(keys, shape), strict=True)
        ]
        tallies.append(np.column_stack([*found, pixels]))
        seen.append(np.unique(patch.groups[np.isin(patch.cells(source.grid), trained)]))
    return np.concatenate(tallies), np.concatenate(seen)
