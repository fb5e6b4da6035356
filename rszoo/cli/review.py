from pathlib import Path
from typing import Annotated, Any

import typer

import rszoo
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, run


def command(
    data: _options.Data,
    out: Annotated[Path, typer.Option(help="The folder for suspects.csv, next.csv and review.html.")],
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
    device: _options.Device = None,
    overwrite: _options.Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Rank the labels that are probably wrong, and the unlabelled images most worth labelling."""
    run(rszoo.review, _options.for_twin(locals()), _show)


def _show(result: dict[str, Any]) -> None:
    print(
        f"{result['suspects']:,} of {result['images']:,} images look more like another class than their own."
    )
    if result["unchecked"]:
        print(f"{result['unchecked']:,} could not be checked: their class has no other image or place.")
    if result["suggested"]:
        print(f"{result['suggested']:,} unlabelled images are ranked for labelling.")
    print(f"Wrote {', '.join(result['files'])}.")
