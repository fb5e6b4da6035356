from pathlib import Path
from typing import Annotated

import typer

from rszoo import RszooError
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, print_json, print_table, scene_scores
from rszoo.progress import is_main_process


def command(
    model: Annotated[str, typer.Argument(help="A model folder, hf-hub:ID, or a name with trained weights.")],
    data: _options.Data,
    out: Annotated[Path | None, typer.Option(help="A folder for report.html and report.json.")] = None,
    part: Annotated[
        str | None, typer.Option(help="train, val, test or all. Default: the test part, or else all.")
    ] = None,
    tta: Annotated[str, typer.Option(help="Average over views: none, rotations or grid.")] = "none",
    bands: Annotated[str | None, typer.Option(help="The bands to use, counted from 1: 4,3,2.")] = None,
    scale: Annotated[
        float | None, typer.Option(help="Multiply values by this: 0.0255 for 0 to 10,000.")
    ] = None,
    device: _options.Device = None,
    precision: _options.Precision = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Score a trained model on images that it has not seen."""
    from rszoo import evaluate

    numbers = None if bands is None else bands.replace(",", " ").split()
    if numbers is not None and not all(number.isdecimal() for number in numbers):
        raise RszooError(f"--bands takes numbers, such as 4,3,2, not {bands!r}.")
    chosen = None if numbers is None else [int(number) for number in numbers]
    report = evaluate(
        model, data, out, part=part, tta=tta, bands=chosen, scale=scale, device=device, precision=precision
    )
    if not is_main_process():
        return
    if as_json:
        print_json(report)
        return
    columns = ("producers_accuracy", "users_accuracy", "f1")
    print_table(
        ("Class", "Images", "Producer's %", "User's %", "F1 %"),
        (
            (
                row["name"],
                row["reference"],
                *("" if row[c] is None else f"{100 * row[c]:.1f}" for c in columns),
            )
            for row in report["per_class"]
        ),
    )
    print(scene_scores(report))
    if out:
        print(f"The report is {out / 'report.html'}.")
