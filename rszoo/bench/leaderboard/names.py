"""Row names that tell several records of one model apart."""

from collections import defaultdict
from collections.abc import Mapping

from rszoo.bench.records import Record
from rszoo.reports.pages import plain


def _traits(file: str, record: Record) -> dict[str, str]:
    """What may differ between two records, the most telling first. The file always does."""
    return {
        "size": f"{record.image_size} px",
        "recipe": plain(record.recipe.get("name")),
        "hardware": record.hardware,
        "precision": record.precision,
        "runtime": record.runtime,
        **{f"argument {key}": f"{key}={plain(value)}" for key, value in record.model_args.items()},
        **{f"setting {key}": f"{key}={plain(value)}" for key, value in record.recipe.items()},
        "seeds": "seeds " + " ".join(str(run.seed) for run in record.runs),
        "batch": f"batch {record.batch_size}",
        "commit": f"commit {plain(record.commit)}",
        "file": file,
    }


def _suffixes(traits: list[dict[str, str]]) -> list[str]:
    """For each record, the traits that are needed to make every one of them unique."""
    keys = dict.fromkeys(key for item in traits for key in item)
    last = ("seeds", "batch", "commit", "file")  # after the settings that only a later record has
    chosen: list[tuple[str, ...]] = [() for _ in traits]
    for key in sorted(keys, key=lambda key: key in last):
        longer = [(*parts, item.get(key, "")) for parts, item in zip(chosen, traits, strict=True)]
        if len(set(longer)) > len(set(chosen)):
            chosen = longer
    return [", ".join(filter(None, parts)) for parts in chosen]


def row_names(records: Mapping[str, Record]) -> dict[str, str]:
    """By file, each record's label, followed in brackets by what sets it apart from its namesakes."""
    namesakes = defaultdict(list)
    for file, record in records.items():
        namesakes[record.label].append(file)
    return {
        file: f"{label} ({suffix})" if suffix else label
        for label, files in namesakes.items()
        for file, suffix in zip(files, _suffixes([_traits(f, records[f]) for f in files]), strict=True)
    }
