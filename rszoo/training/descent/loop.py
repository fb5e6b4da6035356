"""The training loop. The last epoch's weights are the result: nothing is chosen on held-out images."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rszoo import training
from rszoo.errors import RszooError
from rszoo.progress import note, progress
from rszoo.runtime.cuda_graphs import GraphedCall
from rszoo.training.descent.batches import Batches
from rszoo.training.descent.checkpoint import Checkpoint
from rszoo.training.descent.optimizers import set_rate
from rszoo.training.descent.step import Step

History = list[dict[str, float]]


def descend(step: Step, batches: Batches, checkpoint_path: Path) -> History:
    """Train from the checkpoint, if there is one, to the end. The model ends on the CPU, in eval mode."""
    model, engine, device = step.model, step.engine, step.engine.device
    checkpoint = Checkpoint(checkpoint_path, model, step.optimizer, engine)
    state = checkpoint.restore() or {"step": 0, "sums": [0.0] * 3, "history": [], "scaler": {}}
    first, history, sums = state["step"], state["history"], torch.tensor(state["sums"], device=device)
    if first:
        note(f"Resuming at step {first} of {len(batches)}.")
        step.scaler.load_state_dict(state["scaler"])
    take_step: Callable[..., Tensor] = step
    if device.type == "cuda" and engine.processes == 1:  # several would have to record their graphs together
        take_step = GraphedCall(step, device, step.state)
    with (
        training.around_descent.get()(),
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        warnings.catch_warnings(),
        progress("Training", len(batches) - first, "steps", delay=0) as advance,
    ):
        warnings.filterwarnings("ignore", ".*capturable=True")  # that a step runs outside a graph
        generators = _default_generators(device)
        for number in range(first, len(batches)):
            set_rate(step.optimizer, step.recipe, number, len(batches))
            for generator in generators:  # numbers on the host, which leave a checkpoint no state to hold
                generator.manual_seed(batches.dropout_seed(number))
            sums += engine.total(take_step(*batches.at(number)))
            if (number + 1) % batches.per_epoch == 0:
                history.append(_end_epoch(step, batches, len(history) + 1, *sums.tolist()))
                sums.zero_()
            if checkpoint.due:
                counts = {"step": number + 1, "sums": sums.tolist(), "history": history}
                checkpoint.save(counts | {"scaler": step.scaler.state_dict()})
            advance(1)
    model.zero_grad()
    model.requires_grad_().cpu().eval()
    # Each process has its own batch-norm statistics from the last step. All must score the saved ones.
    model.load_state_dict(engine.on_main(model.state_dict))
    return history


def _default_generators(device: torch.device) -> list[Any]:
    """What dropout draws from. `torch.manual_seed` would seed every device, and takes far longer."""
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        return [torch.default_generator, torch.cuda.default_generators[index]]
    return [torch.default_generator if device.type == "cpu" else torch]


def _end_epoch(
    step: Step, batches: Batches, epoch: int, loss: float, correct: float, images: float
) -> dict[str, float]:
    if not math.isfinite(loss):
        raise RszooError(f"Training diverged in epoch {epoch}. Give a lower learning rate.")
    row = {"epoch": epoch, "loss": loss / images, "train_oa": correct / images}
    if batches.has_validation:
        row["val_oa"] = step.accuracy(batches.validation())
    if epoch == batches.calibrated_after:
        row["temperature"] = step.temperature(batches.calibration())
    scores = ", ".join(f"{key.replace('_oa', ' OA')} {row[key]:.2%}" for key in row if key.endswith("_oa"))
    note(f"Epoch {epoch} of {batches.epochs}: loss {row['loss']:.3f}, {scores}")
    return row
