"""What commands print on standard output."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

import typer

from rszoo.progress import is_main_process

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def run(function: Callable, options: dict[str, Any], show: Callable[[Any], None]) -> Any:
    """Call a command's Python twin, whose parameters have the options' names, and print its result."""
    as_json = options.pop("as_json")
    result = function(**options)
    if is_main_process():
        (print_json if as_json else show)(result)
    return result


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print cells as plain text, never as markup. Columns after the first `text_columns` align right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        is_text = index < text_columns
        table.add_column(
            Text(name), justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a pipe has no edge to fold at
    console.print(table)


def shown(value: float | None, form: str = ".2%") -> str:
    return "-" if value is None else format(value, form)


def print_section(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    print_table(header, rows, text_columns)
    print()


def print_class_map(result: dict[str, Any]) -> None:
    print_section(
        ["Class", "Code", "Pixels", "Share", "Hectares"],
        (
            [
                row["name"],
                row["code"],
                f"{row['pixels']:,}",
                shown(row["share"]),
                shown(row["hectares"], ",.1f"),
            ]
            for row in result["classes"]
        ),
    )
    print(
        "These areas are pixel counts, with the map's errors in them. `rszoo pixels assess --stratified` "
        "estimates the true ones."
    )
    files = ", ".join(result[key] for key in ("map", "confidence", "preview", "polygons") if result[key])
    print(f"Wrote {files}; {result['nodata_pixels']:,} pixels are nodata.")


def print_classes(report: dict[str, Any], unit: str, more: dict[str, str]) -> None:
    """Each class's accuracies. `more` gives the titles and keys of further columns."""
    columns = {"Producer's": "producers_accuracy", "User's": "users_accuracy", **more}
    rows = (
        [r["name"], f"{r['reference']:,}", *(shown(r[k]) for k in columns.values())]
        for r in report["per_class"]
    )
    print_section(["Class", unit, *columns], rows)


def scene_scores(report: dict[str, Any]) -> str:
    """The headline of a training or evaluation report."""
    if "map" in report:
        lines = [
            "mAP {map:.2%} on {samples:,} images; micro F1 {f1_micro:.4f}, macro F1 {f1_macro:.4f}.".format(
                **report
            )
        ]
    else:
        low, high = report["oa_interval"]
        kappa = "undefined" if report["kappa"] is None else f"{report['kappa']:.4f}"
        lines = [
            f"OA {report['oa']:.2%} (95% interval {low:.2%} to {high:.2%}) on {report['samples']:,} images; "
            f"balanced accuracy {report['balanced_accuracy']:.2%}, "
            f"kappa {kappa}, macro F1 {report['macro_f1']:.4f}."
        ]
    if others := report.get("images_of_other_classes"):
        lines.append(f"{others:,} images of other classes were not scored.")
    if report["left_out"]:
        lines.append(
            f"{report['left_out']:,} more were left out: training had them, their copies or their places."
        )
    if "held_apart" in report:
        lines.append(f"Held apart: {report['held_apart']}.")
    if "oob_error" in report:
        lines.append(f"Out-of-bag error {report['oob_error']:.2%}, which is optimistic: judge by the OA.")
    return "\n".join(filter(None, [*lines, report["note"]]))
