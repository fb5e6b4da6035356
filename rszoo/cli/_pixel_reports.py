"""What the pixels commands print for a person."""

from typing import Any

from rszoo.cli._output import print_class_map, print_classes, print_section, print_table, shown
from rszoo.errors import first_few

Result = dict[str, Any]


def show_stack(result: Result) -> None:
    print_section(["Band", "Unit"], ([band["name"], band["unit"]] for band in result["bands"]), 2)
    share = result["valid_pixels"] / (result["width"] * result["height"])
    print(f"Wrote {result['stack']}: {result['width']} × {result['height']} pixels, {share:.1%} with data.")


def show_analyze(result: Result) -> None:
    correlations = zip(result["bands"], result["correlations"], strict=True)
    print_section(
        ["Correlation", *result["bands"]],
        ([band, *(shown(value, ".2f") for value in row)] for band, row in correlations),
    )
    print_section(
        ["Best bands", "OIF"], ([", ".join(row["bands"]), f"{row['oif']:.4g}"] for row in result["oif"][:5])
    )
    print_section(
        ["Classes", "Jeffries-Matusita", "Transformed divergence", ""],
        (
            [
                " / ".join(pair["classes"]),
                f"{pair['jeffries_matusita']:.3f}",
                f"{pair['transformed_divergence']:.3f}",
                "under 1.90" if pair["flagged"] else "",
            ]
            for pair in result["separability"]
        ),
    )
    print(f"Report: {result['report']}")


def _show_accuracy(result: Result) -> None:
    print_classes(result, "Pixels", {"Omission": "omission", "Commission": "commission"})
    low, high = result["oa_interval"]
    print(
        f"Overall accuracy {result['oa']:.2%} (95% interval {low:.1%} to {high:.1%}), "
        f"kappa {shown(result['kappa'], '.4f')}, on {result['tested_on']}."
    )


def show_train(result: Result) -> None:
    if result["oa"] is not None:
        _show_accuracy(result)
        print(f"Held apart: {result['held_apart']}.")
    print(
        f"Trained {result['method']} on {result['trained_on']} with {first_few(result['bands'], 40)}, "
        f"to {result['train_oa']:.2%} on those.\nModel and report: {result['model']}"
    )


show_classify = print_class_map


def show_assess(result: Result) -> None:
    matrix = result["confusion"]
    extra = ["unclassified"] * bool(result["unclassified"])
    rows = zip(matrix["classes"], matrix["counts"], matrix["unclassified"], strict=True)
    print_section(
        ["Reference \\ map", *matrix["classes"], *extra],
        ([name, *counts, *[rest] * len(extra)] for name, counts, rest in rows),
    )
    _show_accuracy(result)
    print(f"Held apart: {result['held_apart']}.")
    if any(result["left_out"].values()):
        print(
            "Left out: {training:,} pixels from training, and {nodata:,} on nodata.".format(
                **result["left_out"]
            )
        )
    if adjusted := result.get("area_adjusted"):
        print(f"\nAdjusted for area, overall accuracy is {adjusted['oa']:.2%} ± {adjusted['oa_margin']:.2%}.")
        columns = (
            ("area", "area_margin", ",.1f"),
            ("producers_accuracy", "producers_margin", ".2%"),
            ("users_accuracy", "users_margin", ".2%"),
        )
        print_table(
            ["Class", f"Estimated {adjusted['unit']}", "Producer's", "User's"],
            (
                [
                    row["name"],
                    *(
                        f"{shown(row[key], form)} ± {shown(row[margin], form)}"
                        for key, margin, form in columns
                    ),
                ]
                for row in adjusted["per_class"]
            ),
        )


def show_compare(result: Result) -> None:
    for rows, keys in ((result["methods"], ["method"]), (result["cases"], ["case", "preset"])):
        print_section(
            [
                *map(str.capitalize, keys),
                "Bands",
                "Test OA",
                "95% interval",
                "Gap to best",
                "Kappa",
                "Training OA",
            ],
            (
                [
                    *(row[key] for key in keys),
                    ", ".join(row["bands"]),
                    shown(row["oa"]),
                    "{:.1%} to {:.1%}".format(*row["oa_interval"]),
                    row["gap_to_best"],
                    shown(row["kappa"], ".4f"),
                    shown(row["train_oa"]),
                ]
                for row in rows
            ),
            len(keys) + 1,
        )
    print(f"Splits: {result['splits']}. Held apart: {result['held_apart']}.")
    print(f"The first trains on {result['trained_on']}, and tests on {result['tested_on']}.")
    print(f"Report: {result['report']}")
