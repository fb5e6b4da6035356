from pathlib import Path
from typing import Annotated

import typer

import rszoo
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, print_json, print_table


def command(
    models: Annotated[list[str], typer.Argument(help="One or more names, model folders or hf-hub:IDs.")],
    image: Annotated[str, typer.Argument(help="The image file.")],
    out: Annotated[Path, typer.Option(help="The .png figure to write.")],
    network: _options.Network = None,
    label: Annotated[
        str | None, typer.Option(help="The class to explain. Default: each model's answer.")
    ] = None,
    bands: _options.Bands = None,
    scale: _options.Scale = None,
    offset: _options.Offset = None,
    nodata: _options.Nodata = None,
    any_range: _options.AnyRange = False,
    device: _options.Device = None,
    overwrite: _options.Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Draw Grad-CAM and the learned spatial attention, for several models side by side."""
    chosen = _options.band_numbers(bands)
    results = rszoo.explain(
        models,
        image,
        out,
        network=network,
        label=label,
        bands=chosen,
        scale=scale,
        offset=offset,
        nodata=nodata,
        any_range=any_range,
        device=device,
        overwrite=overwrite,
    )
    if as_json:
        rows = [{"model": r.model, "label": r.label, "probability": r.probability} for r in results]
        print_json({"figure": str(out), "models": rows})
        return
    cells = [(result.model, result.label, f"{result.probability:.1%}") for result in results]
    print_table(("Model", "Label", "Probability"), cells, text_columns=2)
    print(f"The figure is {out}.")
