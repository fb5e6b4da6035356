"""A model beside its plain form: eager in each layout, and compiled."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.models import densenet
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import rszoo
from benchmarks.speed.parts.cases import LAYOUTS, error
from benchmarks.speed.parts.race import (
    Call,
    Measure,
    Race,
    Row,
    Setup,
    Work,
    alone,
    arithmetic_seconds,
    compiled,
)
from rszoo.layers import dense
from rszoo.layers.global_local import PDConv
from rszoo.runtime.agreement import synthetic_images

CLASSES = 21


def time_inference(setup: Setup, names: Sequence[str], rival_on_cpu: str | None = None) -> Iterator[Work]:
    """On a GPU, only at the largest batch: each further one means compiling every model again."""
    for name in names[:1] if setup.tiny else names:
        rival = name if setup.on_gpu else rival_on_cpu or name
        for batch in [max(setup.batches)] if setup.on_gpu else setup.batches:
            yield functools.partial(_prepare_inference, setup, name, rival, batch)


def _optimized(setup: Setup, model: nn.Module, images: Tensor) -> Any:
    runtime = "torch" if setup.tiny else "auto"
    return rszoo.optimize(model, images, device=setup.device, precision=setup.precision, runtime=runtime)


def _rival(setup: Setup, model: nn.Module, images: Tensor, layout: str, compile_: bool = False) -> Call:
    """All in the precision, which is faster than autocast. Like rszoo, it takes float32 and casts that."""
    network = _plain(model, layout).to(setup.dtype)
    images = images.contiguous(memory_format=LAYOUTS[layout])

    def forward(x: Tensor) -> Tensor:
        return network(x.to(setup.dtype))

    run = _compiled(setup, forward, frozen=True) if compile_ else forward
    return _on_reference(lambda: run(images))


@torch.no_grad()
def _prepare_inference(setup: Setup, name: str, rival_name: str, batch: int) -> Measure:
    model, rival = (_create(setup, each).eval() for each in (name, rival_name))
    images, race = _images(setup, batch), Race(setup, graphs=False)
    for layout in LAYOUTS:
        race.enter(f"eager {layout}", _rival(setup, rival, images, layout))
    if setup.compile:
        race.enter("torch.compile", _rival(setup, rival, images, race.best_layout(), compile_=True))
    fast = _optimized(setup, model, images)
    got = race.enter("rszoo", lambda: fast(images))
    wanted = _on_reference(lambda: model(images[:1]))()
    row = {"case": f"{name} against plain {rival_name}", "batch": batch}
    ways = {
        getattr(layer, "tiling", None) or getattr(layer, "backend", None) for layer in fast.main.modules()
    }
    row |= {"precision": setup.precision, "runtime": fast.runtime, "ops": sorted(filter(None, ways))}
    row |= {"notes": fast.notes, "error": error([got[:1]], [wanted])}
    return torch.no_grad()(lambda: row | race.run(_floor(setup, model, images)))


def time_training(setup: Setup, name: str) -> Iterator[Work]:
    """One step of SGD, under autocast where the precision is reduced. Batch norm needs two images."""

    def measure(batch: int) -> Row:
        return {
            "case": name,
            "batch": batch,
            **_race_training(setup, _create(setup, name), _images(setup, batch)),
        }

    return (alone(functools.partial(measure, batch)) for batch in setup.batches if batch > 1)


def _race_training(setup: Setup, model: nn.Module, images: Tensor) -> Row:
    labels, race = torch.arange(len(images), device=setup.device) % CLASSES, Race(setup, graphs=False)

    def stepper(network: nn.Module, layout: str) -> Call:
        optimizer = torch.optim.SGD(network.train().parameters(), lr=1e-3, momentum=0.73)
        x = images.contiguous(memory_format=LAYOUTS[layout])

        def step() -> Tensor:
            optimizer.zero_grad()
            with torch.autocast(setup.device.type, setup.dtype, enabled=setup.dtype != torch.float32):
                loss = F.cross_entropy(network(x), labels)
            loss.backward()
            optimizer.step()
            return loss.detach().clone()

        return step

    ours = copy.deepcopy(model).to(memory_format=torch.channels_last)
    got = race.enter("rszoo", stepper(ours, "channels-last"))
    for layout in LAYOUTS:
        wanted = race.enter(f"eager {layout}", _on_reference(stepper(_plain(model, layout), layout)))
    if setup.compile:
        layout = race.best_layout()
        network = _plain(model, layout)
        network.forward = _compiled(setup, network.forward)
        race.enter("torch.compile", _on_reference(stepper(network, layout)))
    row = race.run(3 * _floor(setup, copy.deepcopy(model).eval(), images))
    return row | {"precision": setup.precision, "error": error([got], [wanted])}


def _create(setup: Setup, name: str) -> nn.Module:
    """With random gates and shortcuts: at their first values, zero, a runtime could leave them out."""
    torch.manual_seed(0)
    small = {"widths": (8, 8, 8, 8), "depths": (1, 1, 1, 1)} if setup.tiny and name == "lie_glnet" else {}
    small |= {"img_size": setup.size} if name.startswith("vit") else {}
    model = timm.create_model(name, num_classes=CLASSES, **small)
    for parameter in model.parameters():
        if not parameter.any():
            nn.init.normal_(parameter, std=0.02)
    return model.to(setup.device)


def _images(setup: Setup, batch: int) -> Tensor:
    """Channels-last, as decoded images are."""
    images = synthetic_images(min(batch, 16), 3, setup.size, setup.size).to(setup.device)
    return images[torch.arange(batch) % len(images)].contiguous(memory_format=torch.channels_last)


def _plain(model: nn.Module, layout: str) -> nn.Module:
    """A copy without rszoo's changes to DenseNet, whose dilated convolutions see `layout`."""
    network = copy.deepcopy(model).to(memory_format=LAYOUTS[layout])
    stock = {dense.DenseBlock: densenet.DenseBlock, dense.Transition: densenet.DenseTransition}
    for layer in network.modules():
        layer.__class__ = stock.get(type(layer), type(layer))
        if isinstance(layer, PDConv):  # lie_glnet itself always works in channels-last
            layer.register_forward_pre_hook(lambda _, x: x[0].contiguous(memory_format=LAYOUTS[layout]))
    return network


def _on_reference(call: Call) -> Call:
    return rszoo.ops.use_backend("reference")(call)


def _compiled(setup: Setup, network: Callable, frozen: bool = False) -> Callable:
    return compiled(network, frozen, "reduce-overhead" if setup.on_gpu else None)


@torch.no_grad()
def _floor(setup: Setup, model: nn.Module, images: Tensor) -> float:
    with FlopCounterMode(display=False) as counter:
        _on_reference(lambda: model(images[:1]))()
    return arithmetic_seconds(setup, counter.get_total_flops() / 2 * len(images), setup.dtype)
