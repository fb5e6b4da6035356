"""The module that `optimize` returns."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from rszoo.errors import RszooError
from rszoo.runtime.runtimes import Runtime
from rszoo.weights.description import Description

if TYPE_CHECKING:
    from rszoo.runtime.onnx.int8_images import Int8Report


class Optimized(nn.Module):
    """A model fixed for inference on one device.

    It takes a normalised (B, C, H, W) batch on any device, and returns float32 on the same one.

    Attributes:
        runtime: ``torch``, ``inductor``, ``openvino`` or ``onnxruntime``.
        precision: What it computes in. For ``int8``, `report` says what that cost in accuracy.
        notes: Why a runtime or a rewrite that might have been faster was left out.
    """

    def __init__(
        self,
        main: Runtime,
        example: Tensor,
        description: Description,
        other_sizes: Runtime | None = None,
        report: "Int8Report | None" = None,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.main, self.other_sizes = main, other_sizes
        self.runtime, self.precision, self.report = main.name, main.precision, report
        self.device, self.image_shape, self.description = example.device, example.shape[1:], description
        self.notes = list(notes)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        check_batch(images, self.image_shape[0])
        runtime = self.main if images.shape[1:] == self.image_shape else self.other_sizes
        if runtime is None:
            size, given = (" × ".join(map(str, shape[-2:])) for shape in (self.image_shape, images.shape))
            raise RszooError(f"This {self.precision} model was made for images of {size}, not {given}.")
        # Buffers made in inference mode could not be written outside it, nor the output used to train a head.
        with torch.inference_mode(False), torch.no_grad():
            batch = images if len(images) else images.new_zeros(1, *images.shape[1:])
            output = runtime(batch.detach().to(self.device, torch.float32))
            return output[: len(images)].to(images.device)

    def train(self, mode: bool = True) -> Self:
        """It stays in eval mode, also as the frozen part of a model that trains."""
        return super().train(False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: Any = True) -> Self:
        moved = fn(torch.empty(0, device=self.device))
        if (moved.device, moved.dtype) != (self.device, torch.float32):
            raise RszooError(
                "An optimised model cannot be moved or cast. Give optimize a device or precision."
            )
        return self

    def __repr__(self) -> str:
        return f"Optimized(runtime={self.runtime!r}, precision={self.precision!r}, device='{self.device}')"


def check_batch(images: object, bands: int | None = None) -> None:
    if not isinstance(images, Tensor):
        raise RszooError(f"Expected a tensor of images, not {type(images).__name__}.")
    if images.ndim != 4 or 0 in images.shape[1:] or bands not in (None, images.shape[1]):
        raise RszooError(f"Expected images shaped (B, {bands or 'C'}, H, W), not {tuple(images.shape)}.")
    if not images.is_floating_point():
        raise RszooError(f"Expected normalised images as floats, not {images.dtype}.")


def with_size(description: Description, size: int) -> Description:
    return dataclasses.replace(
        description, preprocessing=dataclasses.replace(description.preprocessing, size=size)
    )
