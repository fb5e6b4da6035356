import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from rszoo import RszooError
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, print_json
from rszoo.errors import unknown
from rszoo.progress import is_main_process

_FORMATS = ("table", "csv", "jsonl")


def command(
    model: _options.TrainedModel,
    paths: Annotated[
        list[str], typer.Argument(help="Images, folders, or patterns such as 'tiles/**/*.tif'.")
    ],
    out: Annotated[Path | None, typer.Option(help="A .csv, .jsonl or .parquet file to write.")] = None,
    form: Annotated[
        str, typer.Option("--format", help="What to print without --out: table, csv or jsonl.")
    ] = "table",
    network: _options.Network = None,
    top_k: Annotated[int, typer.Option(metavar="K", help="How many classes to give for each image.")] = 3,
    embeddings: Annotated[
        bool, typer.Option("--embeddings", help="Give each image's feature vector, in place of classes.")
    ] = False,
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
    """Label images. Files that cannot be used are listed, and the rest are still labelled."""
    if form not in _FORMATS:
        raise unknown("format", form, _FORMATS)
    if form != "table" and (out or as_json):
        raise RszooError("--format is for printing rows. With --out, the file's suffix sets the format.")
    if embeddings and form == "table" and not (out or as_json):
        raise RszooError("Embeddings do not fit a table. Give --out FILE.parquet, or --format csv or jsonl.")
    from rszoo.inference.predicting import Labelling
    from rszoo.outputs.rows import print_rows

    options = {
        "network": network,
        "bands": _options.band_numbers(bands),
        "scale": scale,
        "offset": offset,
        "nodata": nodata,
        "any_range": any_range,
        "precision": precision,
    }
    rows = Labelling(model, paths, out, top_k, embeddings, device, overwrite, **options)
    if not is_main_process():
        rows.drain()
        return
    if as_json:
        print_json(rows.report())
    elif out:
        print(f"Wrote {rows.report()['images']:,} rows to {out}.")
    elif form == "table":
        _print_table(rows, max(map(len, rows.files)), rows.label_width)
    else:
        print_rows(sys.stdout, rows, form)
    if rows.failures:
        listed = "\n".join(failure["error"] for failure in rows.failures)
        raise RszooError(f"{len(rows.failures):,} of {len(rows.files):,} files were left out:\n{listed}")


def _print_table(rows: Iterable[dict[str, Any]], path_width: int, label_width: int) -> None:
    """Line by line, as the rows come."""
    for number, row in enumerate(rows):
        unfamiliar = row.pop("unfamiliar", None)
        path, label, probability, *rest = row.values()
        cells = {"Path".ljust(path_width): path.ljust(path_width)}
        if "labels" not in row:
            cells |= {
                "Label".ljust(label_width): label.ljust(label_width),
                "Probability": f"{probability:11.1%}",
            }
        if unfamiliar is not None:
            cells["Unfamiliar"] = f"{unfamiliar:10.2f}"
        if "labels" in row:
            cells["Labels"] = label
        elif rest:
            cells["Then"] = ", ".join(
                f"{name} {p:.1%}" for name, p in zip(rest[::2], rest[1::2], strict=True)
            )
        if not number:
            print("  ".join(cells))
        print("".join(letter if letter.isprintable() else "?" for letter in "  ".join(cells.values())))
