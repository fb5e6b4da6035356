"""rszoo pixels: from a satellite product to an assessed land-cover map."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rszoo import pixels
from rszoo.cli import _pixel_reports as reports
from rszoo.cli._options import (
    AnyRange,
    Field,
    KeepClouds,
    Layer,
    MinArea,
    Nodata,
    Offset,
    Overwrite,
    Polygons,
    Smooth,
    pairs,
)
from rszoo.cli._output import JsonFlag, run

command = typer.Typer(help="Classify satellite pixels into a land-cover map.", no_args_is_help=True)

_LABELS_HELP = "Polygons, points or a label raster, in any CRS."
Stack = Annotated[str, Argument(help="A GeoTIFF from 'rszoo pixels stack', any raster, or a product.")]
Labels = Annotated[str, Option(help=_LABELS_HELP)]
Bands = Annotated[str | None, Option(help="Use only these bands, such as red,nir,swir1.")]
TestRatio = Annotated[float, Option(help="The share of polygons, blocks or rows that is held out.")]
MaxPixels = Annotated[int, Option(help="More labelled pixels than this are thinned at random.")]
Seed = Annotated[int, Option(help="For the split and the starting weights.")]
Report = Annotated[Path | None, Option(help="The report's folder; by default a new one under runs.")]


def _run(function: str, options: dict[str, Any]) -> None:
    for name in {"bands", "names", "features"} & options.keys():
        options[name] = options[name] and [part.strip() for part in options[name].split(",")]
    run(getattr(pixels, function), options, getattr(reports, f"show_{function}"))


@command.command()
def stack(
    inputs: Annotated[list[str], Argument(help="Landsat or Sentinel-2 products, STAC items, or band files.")],
    out: Annotated[Path, Option(help="The GeoTIFF to write.")],
    dem: Annotated[str | None, Option(help="Heights in metres, on any grid, to add as a band.")] = None,
    slope: Annotated[bool, Option("--slope", help="Add the DEM's slope, in degrees.")] = False,
    ndvi: Annotated[bool, Option("--ndvi", help="Add NDVI.")] = False,
    bands: Annotated[
        str | None,
        Option(help="By default blue,green,red,nir,swir1,swir2. Also thermal, rededge1 and others."),
    ] = None,
    names: Annotated[str | None, Option(help="Names for the bands of loose files, in order.")] = None,
    landsat: Annotated[int | None, Option(help="The satellite of loose files named like *_B4.tif.")] = None,
    scale: Annotated[float | None, Option(help="Multiply loose files' values by this.")] = None,
    offset: Offset = None,
    nodata: Nodata = None,
    keep_clouds: KeepClouds = False,
    crs: Annotated[str | None, Option(help="Reproject to this CRS, such as EPSG:32633.")] = None,
    resolution: Annotated[float | None, Option(help="The pixel size, in the CRS's units.")] = None,
    gcps: Annotated[Path | None, Option(help="Ground control points: a table of column, row, x, y.")] = None,
    gcp_crs: Annotated[str | None, Option(help="The points' CRS, if not that of the bands.")] = None,
    area: Annotated[str | None, Option(help="Crop to these polygons.")] = None,
    bounds: Annotated[
        tuple[float, float, float, float] | None,
        Option(help="Crop to left, bottom, right, top in the stack's CRS."),
    ] = None,
    compress: Annotated[bool, Option("--compress", help="About half the size, and slower to read.")] = False,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Calibrate, mask and align bands into one GeoTIFF."""
    _run("stack", dict(locals()))


@command.command()
def analyze(
    stack: Stack,
    labels: Labels,
    field: Field = None,
    layer: Layer = None,
    bands: Bands = None,
    max_pixels: MaxPixels = 50_000,
    nodata: Nodata = None,
    out: Report = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Rank band combinations, and measure how separable the classes are."""
    _run("analyze", dict(locals()))


@command.command()
def train(
    source: Annotated[str, Argument(help="A stack, or a table of pixels whose last column is the class.")],
    out: Annotated[Path, Option(help="The folder for the model and its report.")],
    labels: Annotated[str | None, Option(help=_LABELS_HELP)] = None,
    field: Field = None,
    layer: Layer = None,
    features: Annotated[str | None, Option(help="A table's columns of measurements, such as b4,b5.")] = None,
    groups: Annotated[str | None, Option(help="A table's column of groups, which stay on one side.")] = None,
    test: Annotated[
        str | None, Option(help="A test table, or test labels, in place of a held-out share.")
    ] = None,
    method: Annotated[
        str, Option(help="bpn-edbd, bpn, max-likelihood, min-distance, parallelepiped or random-forest.")
    ] = "bpn-edbd",
    preset: Annotated[str, Option(help="For the networks: default, paper or paper-converged.")] = "default",
    settings: Annotated[
        list[str] | None, Option("--set", help="One of the method's settings, such as hidden=128.")
    ] = None,
    bands: Bands = None,
    test_ratio: TestRatio = 0.3,
    max_pixels: MaxPixels = 50_000,
    seed: Seed = 0,
    nodata: Nodata = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a pixel classifier, and test it on held-out labels."""
    _run("train", {**locals(), "settings": pairs(settings)})


@command.command()
def classify(
    model: Annotated[Path, Argument(help="The folder that 'rszoo pixels train' wrote.")],
    stack: Stack,
    out: Annotated[Path, Option(help="The GeoTIFF to write.")],
    bands: Annotated[
        str | None, Option(help="The stack's bands that stand for the model's, in order.")
    ] = None,
    scale: Annotated[float | None, Option(help="Multiply the reflective bands by this.")] = None,
    offset: Offset = None,
    nodata: Nodata = None,
    any_range: AnyRange = False,
    keep_clouds: KeepClouds = False,
    smooth: Smooth = 0.0,
    min_area: MinArea = 0.0,
    polygons: Polygons = None,
    device: Annotated[str, Option(help="cpu, or a PyTorch device such as cuda.")] = "cpu",
    threads: Annotated[int | None, Option(help="By default, one for each core.")] = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a class map, with its confidence, a preview and the area of each class."""
    _run("classify", dict(locals()))


@command.command()
def assess(
    class_map: Annotated[str, Argument(metavar="MAP", help="A raster of class codes.")],
    labels: Labels,
    field: Field = None,
    layer: Layer = None,
    stratified: Annotated[
        bool,
        Option("--stratified", help="The labels are a random sample within each map class: estimate areas."),
    ] = False,
    include_training: Annotated[
        bool, Option("--include-training", help="Also score the labels that the model was trained on.")
    ] = False,
    out: Annotated[Path | None, Option(help="Also write a report to this folder.")] = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure a map's accuracy against reference labels."""
    _run("assess", dict(locals()))


@command.command()
def compare(
    stack: Stack,
    labels: Labels,
    field: Field = None,
    layer: Layer = None,
    bands: Annotated[str | None, Option(help="The bands of case A; by default the best three.")] = None,
    test_ratio: TestRatio = 0.3,
    max_pixels: MaxPixels = 50_000,
    repeats: Annotated[int, Option(help="How many splits to score.")] = 5,
    seed: Seed = 0,
    nodata: Nodata = None,
    out: Report = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the BPN-EDBD paper's experiments, and write one report."""
    _run("compare", dict(locals()))
