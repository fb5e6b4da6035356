import functools
from pathlib import Path
from typing import Annotated, Any

import typer

import rszoo
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, run, scene_scores


def command(
    model: Annotated[
        str, typer.Argument(help="A name of rszoo or timm, a model folder, hf-hub:ID, or mynet.py:MyNet.")
    ],
    data: _options.Data,
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    recipe: Annotated[str | None, typer.Option(help=f"{_options.RECIPE_HELP} Default: finetune.")] = None,
    train_ratio: Annotated[
        float | None, typer.Option(metavar="R", help="Default: the data set's own split, or 0.8.")
    ] = None,
    val_ratio: Annotated[
        float, typer.Option(metavar="R", help="Hold this share of training out, to watch.")
    ] = 0.0,
    shots: Annotated[int | None, typer.Option(metavar="K", help="Train on K images of each class.")] = None,
    unlabelled: _options.Unlabelled = None,
    labels: _options.Labels = None,
    field: _options.Field = None,
    layer: _options.Layer = None,
    tile: _options.Tile = None,
    multi_label: _options.MultiLabel = False,
    band_names: _options.BandNames = None,
    groups: _options.Groups = None,
    block: _options.Block = None,
    nodata: _options.Nodata = None,
    epochs: _options.Epochs = None,
    image_size: _options.ImageSize = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the split and of training.")] = 0,
    pixel_size: Annotated[
        float | None, typer.Option(metavar="METRES", help="Of images without georeferencing, for `map`.")
    ] = None,
    settings: _options.Settings = None,
    model_args: _options.ModelArgs = None,
    device: _options.Device = None,
    precision: _options.Precision = "auto",
    overwrite: _options.Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a model, and leave a model folder with its report. Run it again to resume."""
    run(rszoo.train, _options.for_twin(locals()), functools.partial(_show, out=out))


def _show(report: dict[str, Any], out: Path) -> None:
    print(f"{scene_scores(report)}\nThe model is in {out}, and its report is {out / 'report.html'}.")
