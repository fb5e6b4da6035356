import functools
from pathlib import Path
from typing import Annotated, Any

import typer

import rszoo
from rszoo import RszooError
from rszoo.cli import _options
from rszoo.cli._output import JsonFlag, print_table, run
from rszoo.progress import is_main_process


def command(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="Names, folders or mynet.py:MyNet. Default: rdn_cbam and two more."),
    ] = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="D", help=f"{_options.DATA_HELP} Repeatable. Default: demo.")
    ] = None,
    train_ratio: Annotated[
        list[float] | None,
        typer.Option(metavar="R", help="Repeatable. Default: the set's own split, or 0.8."),
    ] = None,
    shots: Annotated[
        list[int] | None, typer.Option(metavar="K", help="Train on K images of each class. Repeatable.")
    ] = None,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="Splits to average. Default: 3.")] = None,
    recipe: Annotated[str | None, typer.Option(help=f"{_options.RECIPE_HELP} Default: probe.")] = None,
    suite: Annotated[
        Path | None, typer.Option(help="A TOML file of experiments. Flags replace its values.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run this one of the suite's.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder of result records.")] = Path("results"),
    keep_models: Annotated[
        bool, typer.Option("--keep-models", help="Also save each run's model, under OUT/kept-models.")
    ] = False,
    protocol: Annotated[
        str | None, typer.Option(help="split-first, or leaky-augment-then-split, which is never ranked.")
    ] = None,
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
    settings: _options.Settings = None,
    model_args: _options.ModelArgs = None,
    device: _options.Device = None,
    precision: _options.Precision = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Measure accuracy, parameters, GMACs and speed, and write result records. Run it again to resume."""
    document = run(rszoo.benchmark, _options.for_twin(locals()), functools.partial(_show, out=out))
    if (failures := document["failures"]) and is_main_process():
        raise RszooError("\n".join(f"{f['model'] or f['data']} failed: {f['error']}" for f in failures))


def _show(document: dict[str, Any], out: Path) -> None:
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in document["results"]:
        split = (
            "its own split" if row["train_ratio"] is None else f"{100 * row['train_ratio']:g}% for training"
        )
        split += f", {row['shots']} shots" if row["shots"] else ""
        split += ", with a pool" if row["track"] == "semi-supervised" else ""
        warning = ", SYNTHETIC: never ranked" * row["synthetic"]
        warning += ", LEAKED by augmenting before the split: never ranked" * row["protocol"].startswith(
            "leaky"
        )
        runs = "1 run" if len(row["runs"]) == 1 else f"mean ± sd of {len(row['runs'])} runs"
        groups.setdefault(f"{row['data']}, {split}, {row['recipe']['name']}, {runs}{warning}", []).append(row)
    for title, rows in groups.items():
        print(title)
        print_table(
            (
                "Model",
                "OA %" if rows[0]["map"] is None else "mAP %",
                "Params",
                "GMACs",
                "Samples/s",
                "ms",
                "MB",
            ),
            map(_cells, rows),
        )
        ways = sorted(
            {f"{r['image_size']} px, {r['precision']}, {r['runtime']}, batch {r['batch_size']}" for r in rows}
        )
        print(f"{rows[0]['hardware']}: {'; '.join(ways)}. ms is for one image; MB is a batch's peak.")
        if held := rows[0]["held_apart"]:
            print(f"Held apart: {held}.")
        for row in rows:
            for text in filter(None, [*row["notes"], row["unranked"]]):
                print(f"{row['label']}: {text}")
        print()
    print(f"Records are in {out}. `rszoo leaderboard` ranks them.")


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    low, high = row["samples_per_s_quartiles"]
    return (
        row["label"],
        f"{100 * row['score']:.2f}"
        + ("" if row["score_std"] is None else f" ± {100 * row['score_std']:.2f}"),
        f"{row['params']:,}",
        f"{row['gmacs']:.2f}",
        f"{row['samples_per_s']:.1f} ± {(high - low) / 2:.1f}",
        f"{row['latency_ms']:.1f}",
        f"{row['peak_memory_mb']:.0f}",
    )
