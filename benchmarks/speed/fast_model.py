"""Time `rszoo_fast` beside the MobileNetV3 baseline at 160 px, on every installed runtime, in turns.

python benchmarks/speed/fast_model.py [--precision float32] [--out FILE]
"""

import argparse
import functools
import importlib.util
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import rszoo
from benchmarks.speed.processes import write_record
from rszoo.hardware import pick_device
from rszoo.runtime.timing import time_calls
from rszoo.weights.description import describe

BATCHES = {"cpu": 32, "cuda": 256}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--out", type=Path, help="where to write the record")
    options, device = parser.parse_args(), pick_device()
    fast = rszoo.create_model("rszoo_fast.ucm", pretrained=True)
    baseline = rszoo.create_model("mobilenetv3_large_100", pretrained=True, num_classes=fast.num_classes)
    models = {"rszoo_fast": (fast, describe(fast).preprocessing.size), "baseline": (baseline, 160)}
    others = ["openvino", *["onnxruntime"] * (options.precision == "float32")] * (device.type == "cpu")
    runtimes, batch, calls = ["torch", *filter(importlib.util.find_spec, others)], BATCHES[device.type], {}
    for name, (model, size) in models.items():
        images = torch.randn(batch, 3, size, size, device=device)
        for runtime in runtimes:
            tuned = rszoo.optimize(model, images, precision=options.precision, runtime=runtime)
            calls[f"{name} on {runtime}"] = functools.partial(tuned, images)
    speeds = {key: batch / timing.median for key, timing in time_calls(calls, device, seconds=8).items()}
    best = [max(speeds[f"{name} on {runtime}"] for runtime in runtimes) for name in models]
    print(*(f"{key}: {speed:.0f} images/s" for key, speed in speeds.items()), sep="\n")
    print(f"rszoo_fast is {best[0] / best[1]:.2f}× as fast")
    if options.out:
        record = {"precision": options.precision, "batch_size": batch, "samples_per_s": speeds}
        write_record(options.out, record | {"speedup": best[0] / best[1]}, *runtimes)


if __name__ == "__main__":
    main()
