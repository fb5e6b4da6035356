from pathlib import Path
from typing import Annotated, Any

import typer

import rszoo
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, print_class_map, run


def command(
    model: _options.TrainedModel,
    raster: Annotated[str, typer.Argument(help="A raster of any size, its URL, a product or a STAC item.")],
    out: Annotated[Path, typer.Option(help="The class map to write, as .tif.")],
    network: _options.Network = None,
    tile: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="Default: the ground size of a training scene.")
    ] = None,
    overlap: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of a tile: 0.5 is half, at 4× the work.")
    ] = None,
    smooth: _options.Smooth = 0.0,
    min_area: _options.MinArea = 0.0,
    polygons: _options.Polygons = None,
    bands: _options.Bands = None,
    scale: _options.Scale = None,
    offset: _options.Offset = None,
    nodata: _options.Nodata = None,
    any_range: _options.AnyRange = False,
    keep_clouds: _options.KeepClouds = False,
    device: _options.Device = None,
    precision: _options.Precision = "float32",
    overwrite: _options.Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Classify a raster tile by tile, into a georeferenced class map and a confidence map."""
    run(rszoo.map_raster, _options.for_twin(locals()), _show)


def _show(result: dict[str, Any]) -> None:
    print_class_map(result | {"classes": [row for row in result["classes"] if row["pixels"]]})
    ground = ", {1:.4g} × {0:.4g} m".format(*result["tile_metres"]) if result["tile_metres"] else ""
    print(
        "Classified {0:,} tiles of {2} × {1} px{3}.".format(result["tiles"], *result["tile_pixels"], ground)
    )
    if result["unfamiliar"]:
        print(
            f"{result['unfamiliar_share']:.1%} of the area is unfamiliar, where 5% is usual for ground like "
            f"that of training. {result['unfamiliar']} shows where."
        )
