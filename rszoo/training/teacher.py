"""A trained model as the teacher of another."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rszoo.data.scenes import SceneSet
from rszoo.engine import Engine
from rszoo.labels.names import positions
from rszoo.runtime.optimizing import optimize
from rszoo.tasks import task_of
from rszoo.training.descent.step import Teacher
from rszoo.weights.description import Description


def as_teacher(model: Any, description: Description, scenes: SceneSet, size: int, engine: Engine) -> Teacher:
    """It gives the probabilities of the classes of `scenes`, for crops of a student's images of `size` px."""
    own, device = description.preprocessing, engine.device
    columns = torch.from_numpy(positions(scenes.class_names, description.class_names or (), scenes.name)).to(
        device
    )
    normalize, fixed_size = own.normalizer(device), model.pretrained_cfg.get("fixed_input_size")
    example = torch.randn(2, own.bands, own.size, own.size, generator=torch.Generator())
    fast = optimize(model, example, device=device, precision=engine.requested_precision, runtime="torch")

    def teach(images: Tensor) -> Tensor:
        side = own.size if fixed_size else round(images.shape[-1] * own.size / size)
        resized = functional.interpolate(normalize(images), side, mode="bilinear", antialias=True)
        return task_of(scenes.multi_label).probabilities(fast(resized).index_select(1, columns))

    return teach
