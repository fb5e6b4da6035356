"""Checking that a changed network computes what the original does."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from rszoo.errors import RszooError

# Of an image's outputs' spread. Rounding every layer of a trained ResNet50 to bfloat16 gives up to 0.08.
TOLERANCES = {"float32": 1e-3, "float16": 0.02, "bfloat16": 0.12}


def synthetic_images(count: int, bands: int, height: int, width: int) -> Tensor:
    """Seeded noise with detail at every scale, as a normalised scene has. Trained networks see little in
    white noise, and round it worse than they do real images."""
    generator = torch.Generator().manual_seed(0)
    images = torch.zeros(count, bands, height, width)
    for cell in (1, 4, 16, 64):
        noise = torch.randn(count, bands + 1, -(-height // cell), -(-width // cell), generator=generator)
        images += F.interpolate(0.2 * noise[:, 1:] + 0.5 * noise[:, :1], (height, width), mode="bilinear")
    return images


def relative_error(got: Tensor, expected: Tensor) -> float:
    """The worst image's RMS error, over the spread of its outputs. Adding a constant to logits changes
    nothing, so a large one must not hide an error."""
    if got.shape != expected.shape:
        return float("inf")
    got, expected = (tensor.cpu().double().reshape(len(tensor), -1) for tensor in (got, expected))
    error = torch.where(got == expected, 0, got - expected).norm(dim=1)  # a log-probability may be −∞
    finite = expected.nan_to_num(0, 0, 0)
    spread = (
        (finite - finite.mean(1, keepdim=True)).norm(dim=1) if finite.shape[1] > 2 else finite.norm(dim=1)
    )
    # The floor is for outputs that are all alike, or that cancel for one image.
    floor = 0.5 * spread.mean() + 1e-2 * finite.norm(dim=1) + 1e-12
    return float((error / spread.maximum(floor)).nan_to_num(float("inf"), float("inf")).max())


def run_original(network: Callable[[Tensor], object], images: Tensor) -> Tensor:
    """The output of a user's network, which must be one row of numbers for each image."""
    try:
        output = network(images.clone())
    except (RuntimeError, AssertionError) as error:  # timm asserts an image's size
        cause = str(error).partition("\n")[0]
        raise RszooError(
            f"The model cannot run on images shaped {tuple(images.shape[1:])}: {cause}"
        ) from error
    if not isinstance(output, Tensor) or output.shape[:1] != images.shape[:1]:
        found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise RszooError(f"The model must return one tensor with a row for each image, not {found}.")
    if output.isnan().any():
        raise RszooError("The model returns NaN. Check its weights and the example.")
    return output.float()


def tolerance_for(precision: str, images: Tensor) -> float:
    """cuDNN convolves float32 as TF32 by default, which has the mantissa of float16."""
    return max(TOLERANCES[precision], TOLERANCES["float16"] if images.is_cuda else 0)


class Reference:
    """The original network's outputs for up to two of the user's images and a synthetic one."""

    def __init__(
        self, network: Callable[[Tensor], object], example: Tensor, tolerance: float | None = None
    ) -> None:
        """`tolerance` replaces those of the 16-bit precisions."""
        self.tolerance = tolerance
        synthetic = synthetic_images(1, *example.shape[1:]).to(example.device)
        self.images = torch.cat([example[:2], synthetic])
        # How a network rounds noise says little about how it rounds scenes. A blank example says less.
        self._example_judges_rounding = bool((example[:2].flatten(2).diff().any(2).any(1)).all())
        self.expected = run_original(network, self.images)

    def batch(self, count: int) -> Tensor:
        return self.images[torch.arange(count) % len(self.images)]

    def check(self, function: Callable[[Tensor], Tensor], precision: str, count: int) -> None:
        """Raise unless `function` agrees on a batch of `count`, on all the images, and on one alone."""
        reduced = precision != "float32"
        tolerance = (
            self.tolerance
            if reduced and self.tolerance is not None
            else tolerance_for(precision, self.images)
        )
        for size in sorted({1, count, max(count, len(self.images))}):
            rows, got = torch.arange(size) % len(self.images), function(self.batch(size))
            expected = self.expected[rows]
            if (
                reduced
                and self._example_judges_rounding
                and got.shape == expected.shape
                and got.isfinite().all()
            ):
                got, expected = (each[rows < len(self.images) - 1] for each in (got, expected))
            error = relative_error(got, expected)
            if error > tolerance:
                raise RszooError(
                    f"The outputs differ from the original's by {error:.2%} (limit {tolerance:.1%})."
                )
