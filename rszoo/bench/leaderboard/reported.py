"""Accuracies that others have published. None of them was measured here."""

import tomllib
from pathlib import Path
from typing import Any


def reported_figures() -> list[dict[str, Any]]:
    """A row for each figure in reported.toml, by data set and training share, with OA as a fraction."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    rows = [
        {
            "data": figure["data"],
            "train_ratio": figure.get("ratio"),
            "model": model,
            "reported_oa": round(figure["oa"] / 100, 6),
            "reported_oa_std": round(figure["std"] / 100, 6) if "std" in figure else None,
            "leaked": source.get("leaked", False),
            "source": source["name"],
            "note": source.get("note"),
        }
        for source in table["source"]
        for model, figures in source["models"].items()
        for figure in figures
    ]
    return sorted(rows, key=lambda row: (row["data"], row["train_ratio"] or 1))
