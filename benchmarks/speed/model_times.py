"""A model beside its plain form: eager in each layout, and compiled."""

import copy
from collections.abc import Iterator

import timm
import torch
import torch._inductor.config
import torch.nn.functional as F
from timm.models import densenet
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import rszoo
from benchmarks.speed.cases import LAYOUTS, error
from benchmarks.speed.race import Call, Race, Row, Setup, arithmetic_seconds
from rszoo.layers import dense
from rszoo.layers.global_local import PDConv

CLASSES = 21


def time_inference(setup: Setup, name: str, rival_on_cpu: str | None = None) -> Iterator[Row]:
    rival_name = name if setup.on_gpu else rival_on_cpu or name
    model = _create(setup, name).eval()
    rival = model if rival_name == name else _create(setup, rival_name).eval()
    for batch in setup.batches:
        images, race = _images(setup, batch), Race(setup, graphs=False)
        row = _race_inference(setup, race, model, rival, images)
        yield {"case": f"{name} against plain {rival_name}", "batch": batch, **row}


@torch.no_grad()
def _race_inference(setup: Setup, race: Race, model: nn.Module, rival: nn.Module, images: Tensor) -> Row:
    precision = str(setup.dtype).removeprefix("torch.")
    runtime = "torch" if setup.tiny else "auto"
    fast = rszoo.optimize(model, images, device=setup.device, precision=precision, runtime=runtime)
    got = race.enter("rszoo", lambda: fast(images))

    def run(network: nn.Module, layout: str) -> Call:
        x = images.to(setup.dtype, memory_format=LAYOUTS[layout])
        return _on_reference(lambda: network(x))

    plain = {layout: _plain(rival, layout).to(setup.dtype) for layout in LAYOUTS}
    for layout, network in plain.items():
        race.enter(f"eager {layout}", run(network, layout))
    if setup.compile:
        with torch._inductor.config.patch(freezing=True):  # lets it fold batch norms and pack weights too
            race.enter("torch.compile", run(_compiled(setup, plain[race.best_layout()]), race.best_layout()))
    wanted = _on_reference(lambda: model(images[:1]))()
    row = race.run(_floor(setup, model, images))
    return row | {"precision": precision, "runtime": fast.runtime, "error": error([got[:1]], [wanted])}


def time_training(setup: Setup, name: str) -> Iterator[Row]:
    """One step of SGD, under autocast where the precision is reduced. Batch norm needs two images."""
    model = _create(setup, name)
    for batch in (batch for batch in setup.batches if batch > 1):
        yield {"case": name, "batch": batch, **_race_training(setup, model, _images(setup, batch))}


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
        race.enter("torch.compile", _on_reference(stepper(_compiled(setup, _plain(model, layout)), layout)))
    row = race.run(3 * _floor(setup, copy.deepcopy(model).eval(), images))
    return row | {"precision": str(setup.dtype).removeprefix("torch."), "error": error([got], [wanted])}


def _create(setup: Setup, name: str) -> nn.Module:
    """With random gates and shortcuts: at their first values, zero, a runtime could leave them out."""
    torch.manual_seed(0)
    small = {"widths": (8, 8, 8, 8), "depths": (1, 1, 1, 1)} if setup.tiny and name == "lie_glnet" else {}
    model = timm.create_model(name, num_classes=CLASSES, **small)
    for parameter in model.parameters():
        if not parameter.any():
            nn.init.normal_(parameter, std=0.02)
    return model.to(setup.device)


def _images(setup: Setup, batch: int) -> Tensor:
    return torch.randn(batch, 3, setup.size, setup.size, device=setup.device)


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


def _compiled(setup: Setup, network: nn.Module) -> nn.Module:
    torch.compiler.reset()
    return torch.compile(network, dynamic=False, mode="reduce-overhead" if setup.on_gpu else None)


@torch.no_grad()
def _floor(setup: Setup, model: nn.Module, images: Tensor) -> float:
    with FlopCounterMode(display=False) as counter:
        _on_reference(lambda: model(images[:1]))()
    return arithmetic_seconds(setup, counter.get_total_flops() / 2 * len(images), setup.dtype)
