"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from rszoo.errors import RszooError

DATA_HELP = "Class folders, a zip, a CSV, parquet, a Hub data set, a name such as ucm, or a raster."
RECIPE_HELP = "probe, finetune, scratch, distill, rdn-paper, lie-paper or poep-paper."

Data = Annotated[str, typer.Option("--data", metavar="D", help=DATA_HELP)]
Epochs = Annotated[int | None, typer.Option(metavar="N", help="Replaces the recipe's.")]
ImageSize = Annotated[int | None, typer.Option(metavar="N", help="Replaces the recipe's, in pixels.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe: learning_rate=3e-4."),
]
ModelArgs = Annotated[
    list[str] | None, typer.Option("--arg", metavar="KEY=VALUE", help="Pass to the model: drop_rate=0.2.")
]
Device = Annotated[
    str | None, typer.Option(help="Such as cpu or cuda:1. By default the GPU, if there is one.")
]
Precision = Annotated[
    str, typer.Option(help="float32, bfloat16, float16, or auto: the lowest that the device has.")
]
TrainedModel = Annotated[
    str,
    typer.Argument(help="A name with trained weights, such as rszoo_fast.ucm, a model folder, or hf-hub:ID."),
]
Bands = Annotated[str | None, typer.Option(help="The bands to use, counted from 1: 4,3,2.")]
Scale = Annotated[float | None, typer.Option(help="Multiply values by this: 0.0927 makes 2,750 white.")]
Offset = Annotated[float | None, typer.Option(help="Then add this: -1000 for Sentinel-2 since 2022.")]
Nodata = Annotated[
    float | None, typer.Option(help="A mark of missing data that the file does not declare; nan for none.")
]
AnyRange = Annotated[
    bool, typer.Option("--any-range", help="Take values that seem to be on another scale than the model's.")
]
Smooth = Annotated[
    float, typer.Option(metavar="PIXELS", help="Blur the probabilities by a Gaussian of this deviation.")
]
MinArea = Annotated[
    float, typer.Option(metavar="HECTARES", help="Give smaller patches their largest neighbour's class.")
]
Polygons = Annotated[Path | None, typer.Option(help="Also write polygons to this .gpkg file.")]
KeepClouds = Annotated[bool, typer.Option("--keep-clouds", help="Mask fill, but not cloud or shadow.")]
Labels = Annotated[
    str | None,
    typer.Option(metavar="L", help="For a raster: polygons, points or a label raster. For images: tables."),
]
Unlabelled = Annotated[
    str | None, typer.Option(metavar="D", help="A folder, pattern or data set of images without labels.")
]
Layer = Annotated[str | None, typer.Option(help="The layer, if the labels have several.")]
Tile = Annotated[
    int | None, typer.Option(metavar="PIXELS", help="The side of a raster's chips. Default: from the labels.")
]
Network = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="For a folder of your own network, that network.")
]
MultiLabel = Annotated[
    bool, typer.Option("--multi-label", help="A table's labels are lists, joined by ; or | or spaces.")
]
BandNames = Annotated[str | None, typer.Option(help="For images whose bands have none: B02,B03,B04,B08.")]
Field = Annotated[str | None, typer.Option(help="The field or column that holds the class.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out, whoever wrote it.")]
Groups = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The label table's column of groups. Default: group.")
]
Block = Annotated[
    float | None, typer.Option(metavar="METRES", help="Keep squares of this side on one side of a split.")
]


def band_numbers(text: str | None) -> list[int] | None:
    if text is None:
        return None
    numbers = text.replace(",", " ").split()
    if not all(number.isdecimal() for number in numbers):
        raise RszooError(f"--bands takes numbers, such as 4,3,2, not {text!r}.")
    return [int(number) for number in numbers]


def pairs(items: list[str] | None) -> dict[str, Any]:
    """``KEY=VALUE`` words. A value is JSON, or else text."""
    parsed = {}
    for item in items or ():
        key, equals, text = item.partition("=")
        if not (key and equals):
            raise RszooError(f"{item!r} must have the form KEY=VALUE.")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            value = text
        parsed[key.replace("-", "_")] = value
    return parsed


def for_twin(options: dict[str, Any]) -> dict[str, Any]:
    """A scene command's parameters, as the keyword arguments of its Python twin."""
    parsers: dict[str, Any] = {
        "band_names": lambda text: text and [name.strip() for name in text.split(",")],
        "bands": band_numbers,
        "model_args": pairs,
        "settings": pairs,
    }
    options = {name: parsers[name](value) if name in parsers else value for name, value in options.items()}
    if "settings" in options:
        from rszoo.training.recipes import require_settings

        require_settings(changes := options.pop("settings"))
        options |= {name: value for name, value in changes.items() if options.get(name) is None}
    return options
