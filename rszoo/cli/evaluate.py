import functools
from pathlib import Path
from typing import Annotated, Any

import typer

import rszoo
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, print_classes, run, scene_scores


def command(
    model: _options.TrainedModel,
    data: _options.Data,
    out: Annotated[Path | None, typer.Option(help="A folder for report.html and report.json.")] = None,
    network: _options.Network = None,
    class_map: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table that pairs the data's classes with the model's."),
    ] = None,
    shared_classes: Annotated[
        bool, typer.Option("--shared-classes", help="Score only the classes that both have.")
    ] = False,
    labels: _options.Labels = None,
    field: _options.Field = None,
    layer: _options.Layer = None,
    tile: _options.Tile = None,
    multi_label: _options.MultiLabel = False,
    band_names: _options.BandNames = None,
    groups: _options.Groups = None,
    part: Annotated[
        str | None, typer.Option(help="train, val, test or all. Default: the test part, or else all.")
    ] = None,
    tta: Annotated[str, typer.Option(help="Average over views: none, rotations or grid.")] = "none",
    bands: _options.Bands = None,
    scale: _options.Scale = None,
    offset: _options.Offset = None,
    nodata: _options.Nodata = None,
    any_range: _options.AnyRange = False,
    device: _options.Device = None,
    precision: _options.Precision = "float32",
    overwrite: _options.Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Score a trained model on images that it has not seen."""
    run(rszoo.evaluate, _options.for_twin(locals()), functools.partial(_show, out=out))


def _show(report: dict[str, Any], out: Path | None) -> None:
    print_classes(report, "Images", {"F1": "f1"} | ({"AP": "average_precision"} if "map" in report else {}))
    print(scene_scores(report))
    if out:
        print(f"The report is {out / 'report.html'}.")
