from typing import Annotated, Any

import typer

import rszoo
from rszoo import RszooError
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, print_table, run
from rszoo.errors import first_few

_LISTED = 30  # groups of copies; --json has them all


def command(
    data: Annotated[str, typer.Argument(help=_options.DATA_HELP)],
    labels: _options.Labels = None,
    field: _options.Field = None,
    layer: _options.Layer = None,
    tile: _options.Tile = None,
    multi_label: _options.MultiLabel = False,
    band_names: _options.BandNames = None,
    groups: _options.Groups = None,
    block: _options.Block = None,
    nodata: _options.Nodata = None,
    as_json: JsonFlag = False,
) -> None:
    """Count a data set's classes, sizes and bands, and find corrupt files and duplicates."""
    if problems := run(rszoo.check, _options.for_twin(locals()), _print_findings)["problems"]:
        raise RszooError("\n".join(problems))


def _print_findings(found: dict[str, Any]) -> None:
    classes, groups = found["classes"], found["duplicates"]
    print(f"{found['data']}: {found['images']:,} images in {len(classes)} classes")
    print_table(
        ["Class", *(key.capitalize() for key in list(classes[0])[1:])], (list(c.values()) for c in classes)
    )
    for title in ("sizes", "bands"):
        counts = first_few(f"{kind} ({count:,})" for kind, count in found[title].items())
        print(f"{title.capitalize()}: {counts}")
    if found["value_range"]:
        print("Values: {:g} to {:g}".format(*found["value_range"]))
    print(f"Corrupt files: {len(found['corrupt'])}")
    for value, count in found["undeclared_fill"].items():
        print(f"{count:,} images hold {value}, which is taken for nodata.")
    print(f"A split holds apart: {found['held_apart']}.")
    if places := found["groups"]:
        print(f"Groups by place or name: {places['groups']:,}; the largest has {places['largest']:,} images.")
        if crossing := places["across_splits"]:
            print(f"  {crossing:,} test images are too close to training, and are not scored.")
    print(f"Groups of copies: {len(groups)}" + ". Random splits keep each on one side." * bool(groups))
    for group in groups[:_LISTED]:
        remarks = ["same pixels" if group["same_pixels"] else "saved again or resized"]
        remarks += [key.replace("_", " ") for key in ("across_splits", "across_classes") if group[key]]
        print(f"  {first_few(group['images'], 8)} ({'; '.join(remarks)})")
    if len(groups) > _LISTED:
        print(f"  and {len(groups) - _LISTED} more, which --json lists")
