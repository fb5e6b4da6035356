"""The manual's table of speed-ups, from the records that benchmarks/gpu.py writes."""

import json
import statistics
from collections.abc import Mapping
from pathlib import Path

RECORDS = Path(__file__).resolve().parents[1] / "results/speed"


def filled(path: Path, text: str | None = None, **named: str) -> str:
    """The page, with `text` in its block `generated`, and each of `named` in the block `generated NAME`."""
    page = path.read_text(encoding="utf-8")
    blocks = {f" {name}": each for name, each in named.items()} | ({} if text is None else {"": text})
    for name, each in blocks.items():
        before, start, rest = page.partition(f"<!-- generated{name} -->")
        page = f"{before}{start}\n\n{each}\n\n{rest[rest.index('<!-- end -->') :]}"
    return page


def speed_tables(folder: Path, titles: Mapping[str, str]) -> str:
    """One for each machine. Trials, and parts that were cut short or gave a wrong result, are left out."""
    machines: dict[str, dict[str, list[dict]]] = {}
    on_gpu = False
    for path in sorted(folder.glob("*.json")):
        record = json.loads(path.read_bytes())
        timed = record.get("complete") and record["summary"]["passed"] and "worst" in record["summary"]
        if timed and not path.stem.endswith("-trial"):
            machines.setdefault(record["hardware"], {})[record["part"]] = record["rows"]
            on_gpu |= record.get("device") == "cuda"
    lines = [] if on_gpu else ["**No GPU has been measured.**", ""]
    for machine, parts in machines.items():
        lines += [f"On {machine}:", "", "| Work | Part | Precision | Speed-up, by batch | Worst row |"]
        lines.append("|---|---|---|---|--:|")
        for part in (part for part in titles if part in parts):
            rows = parts[part]
            means = ", ".join(f"{mean:.2f}× at {int(batch):,}" for batch, mean in by_batch(rows).items())
            cells = titles[part], f"`{part}`", rows[0]["precision"], means
            lines.append(f"| {' | '.join(cells)} | {min(row['speedup'] for row in rows):.2f}× |")
        lines.append("")
    return "\n".join(lines).strip()


def by_batch(rows: list[dict]) -> dict[str, float]:
    """The geometric mean of the speed-ups at each batch size."""
    return {
        str(batch): statistics.geometric_mean(row["speedup"] for row in rows if row["batch"] == batch)
        for batch in sorted({row["batch"] for row in rows})
    }
