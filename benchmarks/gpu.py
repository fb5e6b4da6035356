"""Check the kernels, and time ops and models beside the fastest of eager PyTorch and torch.compile.

    python benchmarks/gpu.py [PART...] [--device cpu]

It needs torch, timm and, on a GPU, triton, and no network or installation. See docs/kernels.md.
"""

import argparse
import dataclasses
import datetime
import functools
import json
import re
import shlex
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "kernels")]

import torch  # noqa: E402

from benchmarks.speed.checks import check_op  # noqa: E402
from benchmarks.speed.model_times import time_inference, time_training  # noqa: E402
from benchmarks.speed.op_times import time_op  # noqa: E402
from benchmarks.speed.race import Row, Setup  # noqa: E402
from rszoo import RszooError, files, hardware  # noqa: E402
from rszoo.ops.dispatch import failed_kernels  # noqa: E402

SLOWEST = 0.9  # no shape or batch may fall under this speed-up
DILATED = "parallel_dilated_conv"


@dataclasses.dataclass(frozen=True)
class Part:
    rows: Callable[[Setup], Iterator[Row]]
    targets: dict[str, float] = dataclasses.field(default_factory=dict)  # speed-ups, by kind of device
    also_on_gpu: Callable[[list[Row]], bool] | None = None  # a further target


def _over_eager(rows: list[Row]) -> float:
    return statistics.geometric_mean(row["over_eager"] for row in rows if row["batch"] == 16)


def _cbam_targets(rows: list[Row]) -> bool:
    """Four times eager, and near a copy on large maps: those whose copy takes far longer than a launch."""
    return _over_eager(rows) >= 4 and all(
        row["ms"] <= 2.5 * row["copy_ms"] for row in rows if row["copy_ms"] > 0.02
    )


PARTS = {
    "check-cbam": Part(functools.partial(check_op, op="cbam")),
    "check-dilated": Part(functools.partial(check_op, op=DILATED)),
    "cbam": Part(functools.partial(time_op, op="cbam"), {"cuda": 2}, _cbam_targets),
    "cbam-backward": Part(functools.partial(time_op, op="cbam", backward=True), {"cuda": 2}),
    "dilated": Part(functools.partial(time_op, op=DILATED), {"cpu": 2, "cuda": 3}),
    "dilated-backward": Part(functools.partial(time_op, op=DILATED, backward=True), {"cpu": 2, "cuda": 3}),
    "covariance": Part(functools.partial(time_op, op="log_covariance"), {"cpu": 4}),
    "lie-inference": Part(functools.partial(time_inference, name="lie_glnet"), {"cpu": 2, "cuda": 2}),
    "lie-training": Part(functools.partial(time_training, name="lie_glnet"), {"cpu": 2}),
    "rdn-inference": Part(
        functools.partial(time_inference, name="rdn_cbam", rival_on_cpu="densenet121"),
        {"cpu": 1, "cuda": 1.3},
        lambda rows: _over_eager(rows) >= 2,
    ),
}
MAX_ERROR = {torch.float32: 1e-2, torch.float16: 0.1, torch.bfloat16: 0.1}  # a timed result that is wrong


def summarize(rows: list[Row], target: float | None, also: Callable[[list[Row]], bool] | None = None) -> Row:
    passed = all(row["passed"] for row in rows)
    if not rows or "speedup" not in rows[0]:
        return {"passed": passed}
    means = {
        str(batch): statistics.geometric_mean(row["speedup"] for row in rows if row["batch"] == batch)
        for batch in dict.fromkeys(row["batch"] for row in rows)
    }
    worst = min(row["speedup"] for row in rows)
    met = means["16"] >= target and worst >= SLOWEST and passed if target and "16" in means else None
    met = met and (also is None or also(rows))
    return {"passed": passed, "speedup_by_batch": means, "worst": worst, "target": target, "met": met}


def describe_row(row: Row) -> str:
    text = f"  {row['case']:<38} batch {row['batch']:<4} {row['precision']:<9}"
    if "ms" in row:
        text += (
            f"{row['ms']:10.3f} ms {row['speedup']:6.2f}x {row['rival']:<20}{row['over_eager']:6.2f}x eager"
        )
        text += f"{row['over_floor']:7.1f}x the floor"
    text += f"  error {row['error']:.0e}" if "error" in row else f"  {row['failure']}"
    return text + ("" if row["passed"] else "  FAILED")


def describe_summary(record: Row) -> str:
    summary = record["summary"]
    text = f"{record['part']:<17} {'agrees' if summary['passed'] else 'FAILED'}"
    if "worst" in summary:
        text += "".join(f"  batch {b}: {mean:.2f}x" for b, mean in summary["speedup_by_batch"].items())
        text += f"  worst {summary['worst']:.2f}x"
    if summary.get("met") is not None:
        text += f"  target {summary['target']}x {'met' if summary['met'] else 'MISSED'}"
    return f"{text}  ({record['seconds']:.0f} s)"


def run_part(name: str, setup: Setup, out: Path, command: str) -> Row:
    """The record is rewritten after each row, so that a run that is cut short keeps what it has."""
    machine, start, rows = hardware.describe_device(setup.device), time.perf_counter(), []
    full = setup.compile and not setup.tiny and setup.size == 224
    record = {
        "part": name,
        "hardware": machine,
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
        for row in PARTS[name].rows(setup):
            passed = row["passed"] if "passed" in row else row["error"] < MAX_ERROR[setup.dtype]
            # After a kernel has failed, `auto` runs PyTorch, whose time must not pass for the kernel's.
            rows.append(row | {"passed": passed and not ("ms" in row and failed_kernels())})
            print(describe_row(rows[-1]), file=sys.stderr)
            files.write_json(path, record)
        target = PARTS[name].targets.get(setup.device.type) if full else None
        summary = summarize(rows, target, PARTS[name].also_on_gpu if setup.on_gpu else None)
    except Exception as failure:  # the later parts still run
        traceback.print_exc()
        summary = {"passed": False, "failure": f"{type(failure).__name__}: {str(failure)[-500:]}"}
    record |= {
        "complete": "failure" not in summary,
        "summary": summary,
        "seconds": time.perf_counter() - start,
    }
    files.write_json(path, record)
    return record


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = f"{', '.join(PARTS)}; by default the checks, and the parts that have a target on the device"
    parser.add_argument("parts", nargs="*", metavar="PART", help=parts)
    parser.add_argument("--device", help="by default the GPU, if there is one")
    parser.add_argument("--precision", default="auto", choices=["auto", *hardware.PRECISIONS])
    parser.add_argument("--batches", type=int, nargs="+", help="by default 16 and 1, and on a GPU 256")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--seconds", type=float, default=0.5, help="the least time to spend on each row")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out of the rivals")
    parser.add_argument("--tiny", action="store_true", help="only see that everything runs")
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/results/speed")
    parser.add_argument("--json", action="store_true", help="print one JSON document and nothing else")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if min(options.batches or [1]) < 1 or options.image_size < 64:
        parser.error("batches must be at least 1, and the image size at least 64")
    try:
        device = hardware.pick_device(options.device)
    except RszooError as error:
        parser.error(str(error))
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        torch.backends.cudnn.benchmark = True  # the rival gets cuDNN's best
    setup = Setup(
        device,
        hardware.PRECISIONS[hardware.pick_precision(device, options.precision)],
        options.batches or ([2] if options.tiny else [16, 1, 256] if device.type == "cuda" else [16, 1]),
        64 if options.tiny else options.image_size,
        0 if options.tiny else options.seconds,
        not options.no_compile,
        options.tiny,
    )
    usual = [name for name, part in PARTS.items() if device.type in part.targets or not part.targets]
    command = shlex.join(["python", "benchmarks/gpu.py", *arguments])
    records = [run_part(name, setup, options.out, command) for name in options.parts or usual]
    print(
        json.dumps({"records": records}, indent=2)
        if options.json
        else "\n".join(map(describe_summary, records))
    )
    return int(not all(record["summary"]["passed"] for record in records))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
