"""Gradient descent. The last epoch's weights are the result: nothing is chosen on held-out images."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rszoo.data.splits import Split
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.inference.cuda_graphs import GraphedCall
from rszoo.progress import note, progress
from rszoo.training.allocator import keeping_freed_memory
from rszoo.training.batches import Batches
from rszoo.training.blueprint import RGB, Blueprint
from rszoo.training.checkpoint import Checkpoint
from rszoo.training.freezing import early_layers
from rszoo.training.optimizers import set_rate
from rszoo.training.step import Step, Teacher
from rszoo.weights.description import Preprocessing

History = list[dict[str, float]]


class Loop:
    def __init__(
        self,
        blueprint: Blueprint,
        model: nn.Module,
        preprocessing: Preprocessing,
        split: Split,
        seed: int,
        engine: Engine,
        teacher: Teacher | None = None,
    ) -> None:
        self.recipe, self.engine = blueprint.recipe, engine
        self.batches = Batches(blueprint, preprocessing, split, seed, engine)
        self.has_val = len(split.val) > 0

        self.frozen: list[nn.Module] = []
        # Early layers know ImageNet's colours. For other bands or depths they have to learn anew.
        if self.recipe.frozen_stride and blueprint.pretrained and blueprint.kind == RGB:
            example = torch.zeros(1, 3, self.batches.side, self.batches.side)
            self.frozen = early_layers(model, example, self.recipe.frozen_stride)
        for layer in self.frozen:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1  # TensorFlow's ports have 0.01, which a short run never catches up with
        self.model = model.to(engine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.step = Step(model, self.recipe, preprocessing, engine, teacher)

    def run(self, checkpoint_path: Path) -> History:
        """Train from the checkpoint, if there is one, to the end. The model ends on the CPU, in eval mode."""
        optimizer, scaler, device = self.step.optimizer, self.step.scaler, self.engine.device
        checkpoint = Checkpoint(checkpoint_path, self.model, optimizer, self.engine)
        state = checkpoint.restore() or {"step": 0, "sums": [0.0] * 3, "history": [], "scaler": {}}
        first, history, steps = state["step"], state["history"], len(self.batches)
        if first:
            note(f"Resuming at step {first} of {steps}.")
            scaler.load_state_dict(state["scaler"])
        sums, take_step = torch.tensor(state["sums"], device=device), self._graphed_step()
        self._set_training_mode()
        with (
            keeping_freed_memory(),
            torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
            warnings.catch_warnings(),
            progress("Training", steps - first, "steps", delay=0) as advance,
        ):
            warnings.filterwarnings("ignore", ".*capturable=True")  # that a step runs outside a graph
            generators = _default_generators(device)
            for step in range(first, steps):
                set_rate(optimizer, self.recipe, step, steps)
                for generator in generators:  # numbers on the host, which leave a checkpoint no state to hold
                    generator.manual_seed(self.batches.dropout_seed(step))
                sums += self.engine.total(take_step(*self.batches.at(step)))
                if (step + 1) % self.batches.per_epoch == 0:
                    history.append(self._end_epoch(len(history) + 1, *sums.tolist()))
                    sums.zero_()
                if checkpoint.due:
                    counts = {"step": step + 1, "sums": sums.tolist(), "history": history}
                    checkpoint.save(counts | {"scaler": scaler.state_dict()})
                advance(1)
        self.model.zero_grad()
        self.model.requires_grad_().cpu().eval()
        # Each process has its own batch-norm statistics from the last step. All must score the saved ones.
        self.model.load_state_dict(self.engine.on_main(self.model.state_dict))
        return history

    def _graphed_step(self) -> Callable[..., Tensor]:
        """Processes that average their gradients would have to record and check their graphs together."""
        if self.engine.device.type != "cuda" or self.engine.processes > 1:
            return self.step
        return GraphedCall(self.step, self.engine.device, self.step.state)

    def _set_training_mode(self) -> None:
        self.model.train()
        for layer in self.frozen:
            layer.training = False

    def _end_epoch(self, epoch: int, loss: float, correct: float, images: float) -> dict[str, float]:
        if not math.isfinite(loss):
            raise RszooError(f"Training diverged in epoch {epoch}. Give a lower learning rate.")
        row = {"epoch": epoch, "loss": loss / images, "train_oa": correct / images}
        if self.has_val:
            row["val_oa"] = self._validation_accuracy()
        scores = ", ".join(
            f"{key.replace('_oa', ' OA')} {row[key]:.2%}" for key in row if key.endswith("_oa")
        )
        note(f"Epoch {epoch} of {self.batches.epochs}: loss {row['loss']:.3f}, {scores}")
        return row

    @torch.no_grad()
    def _validation_accuracy(self) -> float:
        self.model.eval()
        sums = torch.zeros(2, dtype=torch.int64, device=self.engine.device)
        for images, labels in self.batches.validation():
            with self.engine.autocast():
                logits = self.model(self.step.normalize(images).contiguous(memory_format=torch.channels_last))
            sums[0] += (logits.argmax(1) == labels).sum()
            sums[1] += len(labels)
        self._set_training_mode()
        correct, count = self.engine.total(sums).tolist()
        return correct / count


def _default_generators(device: torch.device) -> list[Any]:
    """What dropout draws from. `torch.manual_seed` would seed every device, and takes far longer."""
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        return [torch.default_generator, torch.cuda.default_generators[index]]
    return [torch.default_generator if device.type == "cpu" else torch]
