"""Check the kernels, and time ops and models beside the fastest of eager PyTorch and torch.compile.

    python benchmarks/gpu.py [PART_OR_GROUP...] [--device cpu]

It needs no network and no installation. See docs/speed.md.
"""

import argparse
import dataclasses
import datetime
import json
import os
import re
import shlex
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "kernels")]

import torch  # noqa: E402

from benchmarks.speed.command_tables import interfaces_table, notes, rivals_table  # noqa: E402
from benchmarks.speed.parts.checks import check_op  # noqa: E402
from benchmarks.speed.parts.command_times import time_predict, time_train  # noqa: E402
from benchmarks.speed.parts.dense_times import check_dense, time_dense  # noqa: E402
from benchmarks.speed.parts.model_times import time_inference, time_training  # noqa: E402
from benchmarks.speed.parts.op_times import time_op  # noqa: E402
from benchmarks.speed.parts.race import Measure, Row, Setup  # noqa: E402
from benchmarks.speed.parts.workers import Rows, prepared  # noqa: E402
from benchmarks.speed.table import RECORDS, by_batch, filled, speed_tables  # noqa: E402
from rszoo import RszooError, hardware  # noqa: E402
from rszoo.outputs.files import write_json, write_text  # noqa: E402
from rszoo.threads import cores  # noqa: E402

SLOWEST = 0.9  # no shape or batch may fall under this speed-up
DILATED = "parallel_dilated_conv"
OTHERS = ("rszoo_fast", "resnet50", "vit_small_patch16_224")


@dataclasses.dataclass(frozen=True)
class Part:
    group: str
    title: str
    rows: Rows
    targets: dict[str, float] = dataclasses.field(default_factory=dict)  # speed-ups, by kind of device
    every_row: bool = False  # whether the target holds for each row, and not for the mean at each batch


PARTS = {
    "check-cbam": Part("checks", "", partial(check_op, op="cbam")),
    "check-dilated": Part("checks", "", partial(check_op, op=DILATED)),
    "check-dense": Part("checks", "", check_dense),
    "cbam": Part("ops", "CBAM", partial(time_op, op="cbam"), {"cuda": 2}),
    "cbam-backward": Part(
        "ops", "CBAM, with backward", partial(time_op, op="cbam", backward=True), {"cuda": 2}
    ),
    "dilated": Part(
        "ops", "Parallel dilated convolution", partial(time_op, op=DILATED), {"cpu": 2, "cuda": 3}
    ),
    "dilated-backward": Part(
        "ops", "The same, with backward", partial(time_op, op=DILATED, backward=True), {"cpu": 2, "cuda": 3}
    ),
    "dense": Part("ops", "DenseNet121's blocks, in their best tiling", time_dense, {"cuda": 1}),
    "covariance": Part(
        "ops",
        "`log_covariance`, against the D×D eigendecomposition",
        partial(time_op, op="log_covariance"),
        {"cpu": 4},
    ),
    "train": Part("commands", "`rszoo train`, an epoch", time_train, {"cuda": 4}),
    "predict": Part("commands", "`rszoo predict`", time_predict, {"cuda": 2}),
    "lie-inference": Part(
        "models",
        "`lie_glnet`, inference",
        partial(time_inference, names=["lie_glnet"]),
        {"cpu": 2, "cuda": 2},
    ),
    "lie-training": Part(
        "models", "`lie_glnet`, one training step", partial(time_training, name="lie_glnet"), {"cpu": 2}
    ),
    "rdn-inference": Part(
        "models",
        "`rdn_cbam`, inference; on a CPU against DenseNet121",
        partial(time_inference, names=["rdn_cbam"], rival_on_cpu="densenet121"),
        {"cpu": 1, "cuda": 2},
    ),
    "other-inference": Part(
        "models",
        "`rszoo_fast`, ResNet50 and ViT-S, inference",
        partial(time_inference, names=OTHERS),
        {"cuda": 0.95},
        True,
    ),
}
GROUPS = tuple(dict.fromkeys(part.group for part in PARTS.values()))
MAX_ERROR = {torch.float32: 1e-2, torch.float16: 0.1, torch.bfloat16: 0.1}  # a timed result that is wrong


def summarize(rows: list[Row], target: float | None, every_row: bool = False) -> Row:
    """A single image is too little work to hold to the target, but it must not be slow."""
    passed = all(row["passed"] for row in rows)
    if not rows or "speedup" not in rows[0]:
        return {"passed": passed}
    means, worst = by_batch(rows), min(row["speedup"] for row in rows)
    held = [worst] if every_row else [mean for batch, mean in means.items() if batch != "1"]
    met = min(held) >= target and worst >= SLOWEST and passed if target and held else None
    return {"passed": passed, "speedup_by_batch": means, "worst": worst, "target": target, "met": met}


def describe_row(row: Row) -> str:
    text = f"  {row['case']:<38} batch {row['batch']:<4} {row['precision']:<9}"
    if "ms" in row:
        text += f"{row['ms']:10.3f} ms {row['speedup']:6.2f}x {row['rival']:<20}"
    if "over_floor" in row:
        text += f"{row['over_eager']:6.2f}x eager{row['over_floor']:7.1f}x the floor"
    text += f"  error {row['error']:.0e}" if "error" in row else f"  {row.get('failure', '')}"
    return text + ("" if row["passed"] else "  FAILED")


def pages() -> dict[Path, str]:
    parts = speed_tables(RECORDS, {name: part.title for name, part in PARTS.items()})
    manual, readme, rivals = ROOT / "docs/speed.md", ROOT / "README.md", rivals_table()
    return {
        manual: filled(manual, parts, rivals=rivals, notes=notes(), interfaces=interfaces_table()),
        readme: filled(readme, rivals=rivals),
    }


def write_pages() -> None:
    for path, text in pages().items():
        write_text(path, text)


def describe_summary(record: Row) -> str:
    summary = record["summary"]
    text = f"{record['part']:<17} {'agrees' if summary['passed'] else 'FAILED'}"
    if "worst" in summary:
        text += "".join(f"  batch {b}: {mean:.2f}x" for b, mean in summary["speedup_by_batch"].items())
        text += f"  worst {summary['worst']:.2f}x"
    if summary.get("met") is not None:
        text += f"  target {summary['target']}x {'met' if summary['met'] else 'MISSED'}"
    return f"{text}  ({record['seconds']:.0f} s)"


def run_part(name: str, measures: list[Measure], setup: Setup, out: Path, command: str) -> Row:
    """The record is rewritten after each row, so that a run that is cut short keeps what it has."""
    machine, start, rows = hardware.describe_device(setup.device), time.perf_counter(), []
    full = setup.compile and not setup.tiny and setup.size == 224
    record = {
        "part": name,
        "hardware": machine,
        "device": setup.device.type,
        "image_size": setup.size,
        "compiled_rival": setup.compile,
        "command": command,
        "versions": hardware.versions("triton", "openvino", "onnxruntime"),
        "commit": hardware.commit(),
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "complete": False,
        "rows": rows,
    }
    words = [*re.findall(r"[a-z0-9]+", machine.lower()), name, *([] if full else ["trial"])]
    path = out / f"{'-'.join(words)}.json"
    print(f"{name} on {machine}", file=sys.stderr)
    try:
        for measure in measures:
            row = measure()
            passed = row["passed"] if "passed" in row else row["error"] < MAX_ERROR[setup.dtype]
            rows.append(row | {"passed": passed})
            print(describe_row(rows[-1]), file=sys.stderr)
            write_json(path, record)
        target = PARTS[name].targets.get(setup.device.type) if full else None
        summary = summarize(rows, target, PARTS[name].every_row)
    except Exception as failure:  # the later parts still run
        traceback.print_exc()
        summary = {"passed": False, "failure": f"{type(failure).__name__}: {str(failure)[-500:]}"}
    record |= {
        "complete": "failure" not in summary,
        "summary": summary,
        "seconds": time.perf_counter() - start,
    }
    write_json(path, record)
    return record


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = f"{', '.join(PARTS)}; or the groups {', '.join(GROUPS)}. By default all that suit the device"
    parser.add_argument("parts", nargs="*", metavar="PART", help=parts)
    parser.add_argument("--device", help="by default the GPU, if there is one")
    parser.add_argument("--precision", default="auto", choices=["auto", *hardware.PRECISIONS])
    parser.add_argument(
        "--batches", type=int, nargs="+", help="by default 16, and 1 on a CPU or 256 on a GPU"
    )
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--seconds", type=float, default=0.5, help="the least time to spend on each row")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out of the rivals")
    parser.add_argument("--processes", type=int, help="that prepare rows; for a GPU, one a core by default")
    parser.add_argument("--tiny", action="store_true", help="only see that everything runs")
    parser.add_argument("--out", type=Path, default=RECORDS, help="by default the manual is updated too")
    parser.add_argument("--table", action="store_true", help="only update the manual from the records")
    parser.add_argument("--json", action="store_true", help="print one JSON document and nothing else")
    options = parser.parse_args(arguments)
    if options.table:
        write_pages()
        return 0
    if unknown := [name for name in options.parts if name not in (*PARTS, *GROUPS)]:
        parser.error(f"unknown part {unknown[0]!r}; choose from {', '.join([*GROUPS, *PARTS])}")
    if min(options.batches or [1]) < 1 or options.image_size < 64:
        parser.error("batches must be at least 1, and the image size at least 64")
    try:
        device = hardware.pick_device(options.device)
    except RszooError as error:
        parser.error(str(error))
    setup = Setup(
        device,
        hardware.PRECISIONS[hardware.pick_precision(device, options.precision)],
        options.batches or ([2] if options.tiny else [16, 256] if device.type == "cuda" else [16, 1]),
        64 if options.tiny else options.image_size,
        0 if options.tiny else options.seconds,
        not options.no_compile,
        options.tiny,
    )
    usual = [name for name, part in PARTS.items() if device.type in part.targets or not part.targets]
    names = [
        n for n in PARTS if n in options.parts or (n in usual and PARTS[n].group in (options.parts or GROUPS))
    ]
    command = shlex.join(["python", "benchmarks/gpu.py", *arguments])
    setup.enter()
    processes = options.processes or (cores() if setup.on_gpu else 1)
    # With an empty cache, `optimize` runs its races anew.
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, RSZOO_CACHE=cache),
        prepared([PARTS[name].rows for name in names], setup, processes) as parts,
    ):
        records = [run_part(*part, setup, options.out, command) for part in zip(names, parts, strict=True)]
    if options.out == RECORDS:
        write_pages()
    print(
        json.dumps({"records": records}, indent=2)
        if options.json
        else "\n".join(map(describe_summary, records))
    )
    return int(not all(record["summary"]["passed"] for record in records))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
