"""One step of gradient descent, from stored images to new weights. Nothing in it reads from the device."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rszoo.data.augment import Augmentation
from rszoo.engine import Engine
from rszoo.tasks import SINGLE_LABEL, Task
from rszoo.training.calibration import expected_temperature, fit_temperature
from rszoo.training.descent.optimizers import make_optimizer
from rszoo.training.recipes import Recipe
from rszoo.weights.description import Preprocessing

Teacher = Callable[[Tensor], Tensor]  # from images as stored to class probabilities


class _WithPenalty(nn.Module):
    """One `forward` for models with and without a loss of their own, since only that is synchronised."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor | float]:
        if hasattr(self.model, "forward_with_penalty"):
            return self.model.forward_with_penalty(images)
        return self.model(images), 0.0


class Step:
    def __init__(
        self,
        model: nn.Module,
        recipe: Recipe,
        preprocessing: Preprocessing,
        engine: Engine,
        teacher: Teacher | None = None,
        frozen: Sequence[nn.Module] = (),
        task: Task = SINGLE_LABEL,
    ) -> None:
        """`model` moves to the device, and into training mode but for its `frozen` layers."""
        config = getattr(model, "pretrained_cfg", {})
        self._layout = torch.contiguous_format if config.get("contiguous") else torch.channels_last
        self.model, self._task = model.to(engine.device, memory_format=self._layout), task  # type: ignore[call-overload]
        self.recipe, self.engine, self.teacher, self._frozen = recipe, engine, teacher, frozen
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.1  # TensorFlow's ports have 0.01, which a short run never catches up with
        self._set_training_mode()
        self._normalize = preprocessing.normalizer(engine.device)
        self.optimizer = make_optimizer(model, recipe)
        self.scaler = torch.amp.GradScaler(engine.device.type, enabled=engine.precision == "float16")
        self._network = engine.synchronized(_WithPenalty(model), "network" in config)

    def __call__(self, images: Tensor, labels: Tensor, draws: Tensor, augmentation: Augmentation) -> Tensor:
        """Returns the sums of loss, correct labels and images."""
        self.optimizer.zero_grad()
        loss, sums = self.loss(images, labels, draws, augmentation)
        self.scaler.scale(loss).backward()
        if self.recipe.clip_gradients:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_gradients)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return sums

    def loss(
        self, images: Tensor, labels: Tensor, draws: Tensor, augmentation: Augmentation
    ) -> tuple[Tensor, Tensor]:
        images = augmentation(images, draws)
        with self.engine.autocast():
            logits, penalty = self._network(self._input(images))
        logits = logits.float()
        loss = self._task.loss(logits, labels, self.recipe.label_smoothing)
        if self.teacher:
            loss = (loss + self._task.loss(logits, self.teacher(images))) / 2
        loss = loss + penalty
        correct = self._correct(logits, labels)
        return loss, torch.stack(
            [loss.detach() * len(labels), correct, torch.full_like(correct, len(labels))]
        )

    @torch.no_grad()
    def _outputs(self, batches: Iterable[tuple[Tensor, Tensor]]) -> list[Tensor]:
        """The logits in eval mode and the labels, for the batches of all processes."""
        self.model.eval()
        with self.engine.autocast():
            mine = [
                (self.model(self._input(images)).float().cpu(), labels.cpu()) for images, labels in batches
            ]
        self._set_training_mode()
        return [torch.cat(parts) for parts in zip(*self.engine.gather(mine), strict=True)]

    def accuracy(self, batches: Iterable[tuple[Tensor, Tensor]]) -> float:
        logits, labels = self._outputs(batches)
        return int(self._correct(logits, labels)) / len(labels)

    def temperature(self, batches: Iterable[tuple[Tensor, Tensor]]) -> float:
        expected = expected_temperature(self.recipe, self._task)
        outputs = self._outputs(batches)
        return fit_temperature(self._task, outputs[0], outputs[1], expected) if outputs else expected

    def _correct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._task.right(self._task.decided(logits, 0), labels).sum()

    def _input(self, images: Tensor) -> Tensor:
        return self._normalize(images).contiguous(memory_format=self._layout)

    def _set_training_mode(self) -> None:
        self.model.train()
        for layer in self._frozen:
            layer.training = False

    def state(self) -> list[Tensor]:
        """Every tensor that a step changes, once one has run."""
        moments = [value for each in self.optimizer.state.values() for value in each.values()]
        values = [*self.model.parameters(), *self.model.buffers(), *moments, *vars(self.scaler).values()]
        return [value for value in values if isinstance(value, Tensor)]
