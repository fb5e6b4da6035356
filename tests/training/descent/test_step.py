"""What a CUDA graph needs of a training step, shown with no GPU; and the graph itself, where there is one."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import rszoo
from rszoo.data.augment import Augmentation
from rszoo.engine import Engine
from rszoo.runtime.cuda_graphs import GraphedCall
from rszoo.training.descent.optimizers import set_rate
from rszoo.training.descent.step import Step
from rszoo.training.recipes import get_recipe
from rszoo.weights.description import describe

EVERYTHING = Augmentation(32, saturation=1.7, grid_sampling=True)
SMALL = {"lie_glnet": {"widths": (8, 8, 8, 8), "depths": (1, 1, 1, 1)}, "test_resnet": {"drop_rate": 0.2}}
STEPS = pytest.mark.parametrize(
    ("name", "recipe", "precision"),
    [
        ("test_resnet", "scratch", "float16"),
        ("test_resnet", "lie-paper", "float32"),
        ("lie_glnet", "scratch", "float32"),
        *(
            pytest.param(name, "finetune", "bfloat16", marks=pytest.mark.slow)
            for name in ("rszoo_fast", "rszoo_best", "rdn_cbam", "acnet")
        ),
    ],
)


def new_step(name, recipe, precision, device="cpu"):
    torch.manual_seed(0)
    model = rszoo.create_model(name, num_classes=3, **SMALL.get(name, {}))
    model.to(device, memory_format=torch.channels_last).train()
    step = Step(model, get_recipe(recipe), describe(model).preprocessing, Engine.start(device, precision))
    set_rate(step.optimizer, step.recipe, 5, 10)
    return step


def batch(seed, device="cpu"):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(256, (4, 40, 40, 3), generator=generator, dtype=torch.uint8).permute(0, 3, 1, 2)
    draws = EVERYTHING.draw(40, torch.randint(8, (4,), generator=generator), generator)
    return [each.to(device) for each in (images, torch.randint(3, (4,), generator=generator), draws)]


@STEPS
def test_the_whole_step_is_one_graph_that_reads_nothing_back(name, recipe, precision):
    """Tracing raises if Python reads a tensor's value. A graph that is traced on one batch must then do,
    for another batch and rate, just what the step does."""
    step = new_step(name, recipe, precision)
    step(*batch(0), EVERYTHING)
    before = [tensor.detach().clone() for tensor in step.state()]
    graph = make_fx(lambda *tensors: step(*tensors, EVERYTHING))(*batch(1))
    assert not [
        n
        for n in graph.graph.nodes
        if any(w in str(n.target) for w in ("nonzero", "unique", "_local_scalar"))
    ]
    set_rate(step.optimizer, step.recipe, 9, 10)
    results = []
    for run in (torch.no_grad()(graph), lambda *tensors: step(*tensors, EVERYTHING)):
        for tensor, saved in zip(step.state(), before, strict=True):
            tensor.detach().copy_(saved)
        torch.manual_seed(1)
        results.append([run(*batch(2)), *(tensor.detach().clone() for tensor in step.state())])
    torch.testing.assert_close(*results, equal_nan=True)


@STEPS
def test_augmentation_model_and_loss_compile_with_no_graph_break(name, recipe, precision):
    step = new_step(name, recipe, precision)
    torch.compiler.reset()
    results = []
    for loss in (step.loss, torch.compile(step.loss, fullgraph=True, backend="eager")):
        torch.manual_seed(1)
        results.append(loss(*batch(0), EVERYTHING))
    torch.testing.assert_close(*results)


@pytest.mark.gpu
@STEPS
def test_replays_train_as_the_step_does(name, recipe, precision, capsys):
    losses = []
    for graphed in (False, True):
        step = new_step(name, recipe, precision, "cuda")
        call = GraphedCall(step, step.engine.device, step.state) if graphed else step
        sums = []
        for number in range(6):
            set_rate(step.optimizer, step.recipe, number, 6)
            torch.manual_seed(number)
            sums.append(call(*batch(number, "cuda"), EVERYTHING))
        losses.append(torch.stack(sums)[:, 0])
    assert "without CUDA graphs" not in capsys.readouterr().err
    torch.testing.assert_close(*losses, rtol=0.1, atol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("megabytes_free", [0, 1000])
def test_a_run_on_a_gpu_learns_wherever_its_images_lie(
    megabytes_free, backbone, tints, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (megabytes_free * 2**20, 2**30))
    settings = {
        "image_size": 32,
        "epochs": 16,
        "batch_size": 6,
        "learning_rate": 5e-3,
        "teacher": str(backbone),
    }
    assert rszoo.train(backbone, tints, tmp_path, recipe="distill", val_ratio=0.2, **settings)["oa"] >= 5 / 6
    assert "without CUDA graphs" not in capsys.readouterr().err
