"""`rszoo.optimize` beside its rivals in one run, and its agreement with eager float32 on real images.

python benchmarks/speed/optimize.py --data data/ucm --out benchmarks/results/speed/optimize.json
"""

import copy
import datetime
import functools
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from sklearn.linear_model import LogisticRegression
from timm.models import densenet
from torch import Tensor, nn

import rszoo
from rszoo import hardware
from rszoo.cli._output import print_table
from rszoo.data.conversion import Converter
from rszoo.data.sources import open_scenes
from rszoo.layers import dense
from rszoo.outputs.files import write_json
from rszoo.progress import progress
from rszoo.runtime.agreement import synthetic_images
from rszoo.runtime.timing import time_calls
from rszoo.weights.description import describe

Call = Callable[[Tensor], Tensor]
LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}
PLAIN_LAYERS = {dense.DenseBlock: densenet.DenseBlock, dense.Transition: densenet.DenseTransition}


def active_rdn(pretrained: bool, classes: int) -> Any:
    """`rdn_cbam` with random gates and shortcuts: as created, they change nothing."""
    model: Any = rszoo.create_model("rdn_cbam", pretrained=pretrained, num_classes=classes).eval()
    for gate in model.gates:
        gate.w_expand.normal_(std=gate.w_expand.shape[1] ** -0.5 / 4)
        gate.w_spatial.normal_(std=0.02)
    for _, conv in model.shortcuts:
        conv.weight.normal_(std=conv.in_channels**-0.5 / 10)
    return model


def plain(
    model: nn.Module, layout: str, precision: str, device: torch.device, compiled: bool = False
) -> Call:
    """`model` as its paper's author would write it, with none of this project's fast paths."""
    network: Any = copy.deepcopy(model).to(device, memory_format=LAYOUTS[layout])
    for layer in network.modules():
        layer.__class__ = PLAIN_LAYERS.get(type(layer), type(layer))
    if compiled:
        network = torch.compile(
            network, dynamic=False, mode="reduce-overhead" if device.type == "cuda" else None
        )

    def call(images: Tensor) -> Tensor:
        reduced = torch.autocast(device.type, hardware.PRECISIONS[precision], precision != "float32")
        with rszoo.ops.use_backend("reference"), reduced:
            return network(images.contiguous(memory_format=LAYOUTS[layout]))

    return call


def race(name: str, model: nn.Module, rival_name: str, images: Tensor, runs: int, compiled: bool) -> dict:
    """`model` optimised, against itself in eager float32 and the rival's plain forms at equal precision."""
    device, began = images.device, time.perf_counter()
    fast = rszoo.optimize(model, images, device=device)
    set_up = time.perf_counter() - began
    rival = model if rival_name == name else rszoo.create_model(rival_name).eval()
    best, eager = f"optimize({name}), {fast.runtime}", f"plain {name}, eager float32, contiguous"
    rivals = {
        f"plain {rival_name}, eager {fast.precision}, {layout}": plain(rival, layout, fast.precision, device)
        for layout in LAYOUTS
    }
    if compiled:
        label = f"plain {rival_name}, torch.compile {fast.precision}, channels-last"
        rivals[label] = plain(rival, "channels-last", fast.precision, device, compiled=True)
    calls = {best: fast, eager: plain(model, "contiguous", "float32", device), **rivals}
    calls[f"{name} as created, eager float32"] = copy.deepcopy(model).to(device)
    if fast.runtime != "torch":
        calls[f"optimize({name}), torch"] = rszoo.optimize(model, images, device=device, runtime="torch")
    timings = time_calls({k: functools.partial(call, images) for k, call in calls.items()}, device, 1, runs)

    rates = {k: [len(images) / t for t in (v.median, *reversed(v.quartiles))] for k, v in timings.items()}
    rows = [(k, *(f"{r:.1f}" for r in v), f"{rates[best][0] / v[0]:.2f}×") for k, v in rates.items()]
    print_table([name, "Samples/s", "Q1", "Q3", "Lead of optimize"], rows)
    print(f"optimize took {set_up:.1f} s, and chose {fast.runtime} in {fast.precision}.\n")
    return {
        "runtime": fast.runtime,
        "precision": fast.precision,
        "set_up_s": set_up,
        "samples_per_s": {k: {"median": v[0], "quartiles": v[1:]} for k, v in rates.items()},
        "over_eager_float32": rates[best][0] / rates[eager][0],
        "over_best_rival": rates[best][0] / max(rates[label][0] for label in rivals),
    }


def agreement(data: str, limit: int | None, device: torch.device) -> dict:
    """Labels of `optimize(rdn_cbam)` against eager float32's. The head is fitted on every other image."""
    scenes = open_scenes(data)
    indices = np.random.default_rng(0).permutation(len(scenes))[:limit]
    model, labels = active_rdn(True, len(scenes.class_names)), scenes.labels[indices]
    preprocessing = describe(model).preprocessing

    def over_images(task: str, call: Call, batch_size: int) -> Tensor:
        outputs = []
        with progress(task, len(indices)) as advance:
            for batch in Converter(preprocessing).batches(scenes, indices, batch_size):
                outputs.append(call(preprocessing.normalize(batch.to(device))).cpu())
                advance(len(batch))
        return torch.cat(outputs)

    body = copy.deepcopy(model)
    body.reset_classifier(0)
    features = over_images("Eager float32", plain(body, "channels-last", "float32", device), 4)
    fitted, head = LogisticRegression(max_iter=1000).fit(features[::2], labels[::2]), model.get_classifier()
    if len(fitted.coef_) != head.out_features:
        raise rszoo.RszooError("The head needs three classes or more, each with images. Raise --limit.")
    head.weight.copy_(torch.from_numpy(fitted.coef_))
    head.bias.copy_(torch.from_numpy(fitted.intercept_))
    fast = rszoo.optimize(model, device=device)
    expected, got = head(features), over_images("Optimised", fast, 16)
    before, after = expected.argmax(1).numpy(), got.argmax(1).numpy()
    result = {
        "data": scenes.name,
        "images": len(indices),
        "runtime": fast.runtime,
        "precision": fast.precision,
        "same_label": float(np.mean(before == after)),
        "largest_logit_difference": float((got - expected).abs().max()),
        "held_out_oa_eager": float(np.mean((before == labels)[1::2])),
        "held_out_oa_optimized": float(np.mean((after == labels)[1::2])),
    }
    print_table(
        ["Agreement", ""], [(k, f"{v:.4g}" if isinstance(v, float) else v) for k, v in result.items()]
    )
    return result


def main(
    data: Annotated[str | None, typer.Option(help="Also compare labels on this data set.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Compare at most this many images.")] = None,
    compiled: Annotated[
        bool, typer.Option("--compile", help="Add torch.compile, which takes minutes.")
    ] = False,
    batch_size: Annotated[int, typer.Option(min=1)] = 16,
    image_size: Annotated[int, typer.Option(min=32)] = 224,
    runs: Annotated[int, typer.Option(min=2, help="The least number of timed calls of each.")] = 5,
    device: Annotated[str | None, typer.Option(help="Default: the GPU if there is one.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the record to this JSON file.")] = None,
) -> None:
    """Time optimize(rdn_cbam) and optimize(lie_glnet) beside their rivals."""
    chosen = hardware.pick_device(device)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    images = synthetic_images(batch_size, 3, image_size, image_size).to(chosen)
    record: dict[str, Any] = {
        "command": shlex.join(["python", *sys.argv]),
        "hardware": hardware.describe_device(chosen),
        "versions": hardware.versions("openvino", "onnxruntime"),
        "commit": hardware.commit(),
        "date": datetime.date.today().isoformat(),
        "batch_size": batch_size,
        "image_size": image_size,
    }
    print(f"{record['hardware']}; batches of {batch_size} at {image_size} px.\n")
    record["rdn_cbam"] = race("rdn_cbam", active_rdn(False, 21), "densenet121", images, runs, compiled)
    glnet = rszoo.create_model("lie_glnet", num_classes=21).eval()
    record["lie_glnet"] = race("lie_glnet", glnet, "lie_glnet", images, runs, compiled)
    if data is not None:
        record["agreement"] = agreement(data, limit, chosen)
    if out is not None:
        write_json(out, record)


if __name__ == "__main__":
    try:
        typer.run(main)
    except rszoo.RszooError as error:
        sys.exit(f"Error: {error}")
