"""A class map's accuracy against reference labels."""

from pathlib import Path
from typing import Any

import numpy as np

from rszoo.errors import RszooError, first_few
from rszoo.imagery import footprints
from rszoo.imagery.opening import open_raster
from rszoo.imagery.places import OUTLINES_TAG, reprojected, unpack_outlines
from rszoo.imagery.rasters import Raster
from rszoo.labels.names import distinct, find_classes, positions
from rszoo.labels.on_grid import Labels, open_labels
from rszoo.labels.raster_names import read_class_names
from rszoo.labels.vectors import burn
from rszoo.metrics.area import area_adjusted
from rszoo.metrics.confusion import UNCLASSIFIED, grouped_score
from rszoo.outputs.class_map import UNCLASSIFIED_NAME, AreaTally, read_tag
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
    overwrite: bool = False,
) -> dict[str, Any]:
    """The error matrix and its accuracies; with `out`, also as a page in that folder.

    Polygons and blocks that the map's model was trained on are left out, unless `include_training`.
    `stratified` says that the labels are a random sample within each map class, and adds area estimates.
    """
    with open_raster(class_map) as raster:
        class_map = raster.name
        dataset, grid = raster.dataset, raster.grid
        if dataset.count != 1:
            raise RszooError(f"{class_map} has {dataset.count} bands, but a class map has one.")
        given = read_class_names(dataset)
        tags = (footprints.TAG, OUTLINES_TAG)
        trained_on, outlines = (None if include_training else read_tag(dataset, tag) for tag in tags)
        source = open_labels(labels, grid, field, layer)
        labels = source.path
        tallies, seen_groups = _cross_tabulate(
            raster, source, footprints.cells_on(trained_on, grid), outlines
        )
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
    spelled = [source.names[code] for code in codes.tolist()]
    if (known := find_classes(spelled, classes)) and (absent := [n for n in spelled if n not in known]):
        note(f"The map has no class {first_few(absent)}, so those labels count as omissions.")
        classes = [*classes, *distinct(absent)]
    reference = positions(spelled, classes, labels)[which]
    confusion, report = grouped_score(classes, reference, class_of[mapped], groups, pixels)
    report |= {"map": str(class_map), "labels": str(labels), "left_out": left_out}
    report["tested_on"] = f"{report['samples']:,} pixels in {report['groups']:,} {source.unit}"
    report["held_apart"] = "what the map's model was trained on"
    if not (trained_on or outlines):
        reason = (
            "as asked" if include_training else "since the map does not say what its model was trained on"
        )
        report["held_apart"] = f"nothing, {reason}"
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

        with claimed_for(out, "assess", report, overwrite=overwrite) as folder:
            write_accuracy(folder, f"Accuracy of {Path(class_map).name}", report, confusion)
    return report


def _codes(values: np.ndarray, path: str | Path) -> np.ndarray:
    known = values[~np.isnan(values)]
    if ((known < 0) | (known >= _CODES) | (known != np.rint(known))).any():
        raise RszooError(
            f"{path} is not a class map: its values are not whole numbers from 0 to {_CODES - 1}."
        )
    return np.nan_to_num(values, nan=_CODES).astype(np.int64)


def _cross_tabulate(
    raster: Raster, source: Labels, trained: np.ndarray, outlines: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of group, reference code, map code and pixel count; and the groups that hold a `trained` cell.

    So do those that reach into the `outlines` of training scenes.
    """
    import shapely

    tallies, seen, grid = [], [], source.grid
    placed = unpack_outlines(outlines if outlines and grid.crs else "")
    placed = reprojected(placed, "EPSG:4326", grid.crs) if len(placed) else placed
    scenes = shapely.STRtree(shapely.polygons(placed[~np.isnan(placed).any((1, 2))]))
    for patch in source:
        mapped = _codes(raster.read(patch.window).floats().ravel()[patch.where], raster.name)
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
        part = grid.part(patch.window)
        if len(near := scenes.query(shapely.box(*part.bounds))):
            covered = burn(scenes.geometries[near], near, part).ravel()[patch.where] >= 0
            seen.append(np.unique(patch.groups[covered]))
    return np.concatenate(tallies), np.concatenate(seen)
