"""``rszoo export``."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from rszoo.cli._options import Network, Overwrite
from rszoo.cli._output import JsonFlag, print_json


def command(
    model: Annotated[str, typer.Argument(help="A model folder, hf-hub:owner/name, or a registered name.")],
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    network: Network = None,
    image_size: Annotated[
        int | None, typer.Option(help="The side that the file resizes to. Default: the model's own.")
    ] = None,
    int8: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Quantise to int8, calibrated and assessed on this data set."),
    ] = None,
    untrained: Annotated[
        bool, typer.Option("--untrained", help="Give a registered model random weights, to try a runtime.")
    ] = False,
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Write a model as one ONNX file, with its preprocessing and class names, checked against PyTorch."""
    import rszoo

    source = rszoo.create_model(model) if untrained else model
    result = rszoo.export(source, out, network=network, image_size=image_size, int8=int8, overwrite=overwrite)
    if json:
        print_json(dataclasses.asdict(result) | {"path": str(result.path)})
        return
    print(f"Wrote {result.path} ({result.megabytes:.1f} MB).")
    shape = f"(batch, {result.bands}, height, width)"
    print(f"Input: images, {result.input_dtype} {shape}, resized inside to {result.image_size} px.")
    print(f"Outputs: {', '.join(result.outputs)}.")
    print(f"In float32 it differs from PyTorch by {result.error:.1e} of the outputs' spread.")
