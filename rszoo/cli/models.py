from typing import Annotated

import typer

from rszoo.cli._output import JsonFlag, print_json, print_table


def command(
    pattern: Annotated[str, typer.Argument(help="A shell-style pattern, such as 'rdn*'.")] = "",
    json: JsonFlag = False,
) -> None:
    """List the models, with their size, cost, weights and paper. Any timm name works too."""
    from rszoo.bench.model_list import CLASSES, SIZE, model_table

    rows = model_table(pattern)
    if json:
        print_json({"classes": CLASSES, "image_size": SIZE, "models": rows})
        return
    cells = [
        (
            row["model"],
            row["paper"],
            ", ".join(row["weights"]) or "none",
            f"{row['params'] / 1e6:.2f}",
            f"{row['gmacs']:.2f}" + "*" * bool(row["notes"]),
        )
        for row in rows
    ]
    print_table(("Model", "Paper", "Weights", "M params", "GMACs"), cells, text_columns=3)
    print(f"\nAt {CLASSES} classes and {SIZE} px.")
    for note in sorted({note for row in rows for note in row["notes"]}):
        print(f"* {note}")
