"""The manual's tables of whole commands, from the records of the scripts in this folder."""

import json
from typing import Any

from benchmarks.speed.table import RECORDS


def _record(name: str) -> Any:
    return json.loads((RECORDS / f"{name}.json").read_bytes())


def _row(work: str, rival: str, ours: Any, theirs: Any) -> str:
    time, other, peak = ours["seconds"], theirs["seconds"], ours["peak_mb"]
    return f"| {work} | {time:.1f} s, {peak:,.0f} MB | {rival}, {other:.1f} s | **{other / time:.1f}×** |"


def rivals_table() -> str:
    predict, mapping, sentinel, race = map(_record, ("predict", "map", "sentinel2", "training-race"))
    lines = ["| Work | rszoo | Rival | Speed-up |", "|---|--:|---|--:|"]
    for work, rival, sides in (
        (f"Labelling {predict['images']:,} JPEG files", "timm", predict["medians"]),
        (f"Mapping an RGB raster of {mapping['side']:,} px a side", "torchgeo", mapping["medians"]),
        ("Mapping a Sentinel-2 tile from its `.SAFE`", "torchgeo", sentinel["medians"]),
        ("Fine-tuning MobileNetV3 on half of UC Merced (as JPEG)", "timm", race["means"]),
    ):
        lines.append(_row(work, rival, sides["rszoo"], sides["baseline"]))
    for name, scene in ("pixels", "Landsat scene"), ("pixels-compressed", "compressed Landsat scene"):
        for method, sides in _record(name)["classify"].items():
            lines.append(_row(f"A {scene}, by `{method}`", "scikit-learn", sides["rszoo"], sides["loop"]))
    return "\n".join(lines)


def notes() -> str:
    one, means = _record("predict-one")["medians"], _record("training-race")["means"]
    predict, mapping, pixels = _record("predict"), _record("map"), _record("pixels")["classify"]["bpn-edbd"]
    small, large = _record("training-scale")["runs"]
    fast = [_record(name)["speedup"] for name in ("rszoo-fast", "rszoo-fast-bfloat16")]
    leads = [_record("optimize")[name]["over_eager_float32"] for name in ("rdn_cbam", "lie_glnet")]
    lines = (
        f"The two sides agree on {predict['same_labels']:,} files and on {mapping['same_tiles']:,} of "
        f"{mapping['tiles']:,} RGB tiles.",
        f"Fine-tuning reaches an OA of {means['rszoo']['oa']:.2%}. Its rival, which trains all layers at "
        f"160 px, reaches {means['baseline']['oa']:.2%}.",
        f"One file takes {one['rszoo']['seconds']:.1f} s. Importing torch and timm takes "
        f"{one['baseline']['seconds']:.1f} s and {one['baseline']['peak_mb']:.0f} MB.",
        f"With `--smooth`, the Sentinel-2 tile takes {_record('sentinel2')['smoothed']['seconds']:.1f} s, "
        f"and the Landsat scene {pixels['smoothed']['seconds']:.1f} s.",
        f"An epoch of {small['images']:,} images peaks at {small['peak_mb']:,.0f} MB, and one of "
        f"{large['images']:,} at {large['peak_mb']:,.0f} MB, with an image cache of 256 MiB.",
        f"`rszoo_fast` is {fast[0]:.1f}× as fast as MobileNetV3 at 160 px, each on its fastest runtime; "
        f"{fast[1]:.1f}× in bfloat16, on an EPYC that has it.",
        f"`optimize` makes `rdn_cbam` {leads[0]:.1f}× and `lie_glnet` {leads[1]:.1f}× as fast as their plain "
        "forms, run eagerly in PyTorch's default layout.",
    )
    return "\n".join(f"- {line}" for line in lines)


def interfaces_table() -> str:
    lines = ["| Call | Small, s | Large, s | Large, MB |", "|---|--:|--:|--:|"]
    for name, row in _record("interfaces")["rows"].items():
        large = "{seconds:.1f} | {peak_mb:,.0f}".format(**row["large"])
        call, *case = name.split(",")
        lines.append(f"| `{call}`{','.join(['', *case])} | {row['small']['seconds']:.1f} | {large} |")
    return "\n".join(lines)
