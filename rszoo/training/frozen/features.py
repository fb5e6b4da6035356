"""A frozen model's features, extracted once and cached by content."""

import itertools
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch
from torch import Tensor, nn

from rszoo.cache import cache_dir, digest, remember
from rszoo.data.augment import turn
from rszoo.data.conversion import Converter
from rszoo.data.survey import Survey
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.hardware import versions
from rszoo.inference.heads import classifiers
from rszoo.inference.runner import Headless, Runner
from rszoo.progress import progress
from rszoo.training.network_code import code_digest
from rszoo.weights.compact import state_digest
from rszoo.weights.description import Preprocessing, describe

_CHUNK = 256  # images to a file: a kill loses at most one, and a changed image redoes only one


def weights_digest(model: Any, with_head: bool = False) -> str:
    """A hash of the architecture and of every tensor, by default but for the classifier's."""
    heads = [] if with_head else classifiers(model)
    skipped = tuple(f"{name}." for name, module in model.named_modules() if module in heads)
    state = {key: tensor for key, tensor in model.state_dict().items() if not key.startswith(skipped)}
    return state_digest(state, model.pretrained_cfg["architecture"])


@torch.no_grad()
def equal_backbone(model: Any, example: Tensor) -> tuple[str, nn.Module] | None:
    """The timm model whose weights `model` started from, if the two give the same features for `example`."""
    saved = model.pretrained_cfg.get("source") or describe(model).recipe
    if saved or not getattr(model, "starts_as_backbone", False):
        return None
    name = model.pretrained_cfg["hf_hub_id"].removeprefix("timm/")
    backbone = timm.create_model(name, pretrained=True, in_chans=example.shape[1]).eval()
    ours, theirs = Headless(model)(example), Headless(backbone)(example)
    same = ours.shape == theirs.shape and (ours - theirs).norm() <= 1e-4 * theirs.norm()
    return (name, backbone) if same else None


def extract(
    model: Any,
    model_args: dict[str, Any],
    preprocessing: Preprocessing,
    survey: Survey,
    engine: Engine,
    turns: int = 1,
) -> tuple[Tensor, str]:
    """Every image's features, (images, width) in float32 on the CPU, and the precision that made them.

    They are the mean over so many quarter `turns` of the image.
    """

    def averaged(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        return torch.stack([network(turn(images, each)) for each in range(turns)]).mean(0)

    scenes = survey.scenes
    body_args = {key: value for key, value in model_args.items() if key != "classifier"}
    setting = (body_args, asdict(preprocessing), engine.precision, engine.requested_precision, versions())
    folder = cache_dir("features", digest(weights_digest(model), code_digest(model), setting, turns))
    chunks = [range(start, min(start + _CHUNK, len(scenes))) for start in range(0, len(scenes), _CHUNK)]
    files = {
        c: folder / f"{digest(survey.contents[c.start : c.stop])}.safetensors" for c in engine.share(chunks)
    }

    made: dict[range, dict[str, Tensor]] = {}
    if missing := [chunk for chunk, file in files.items() if not file.exists()]:
        count, body = sum(map(len, missing)), Headless(model).eval()
        runner = Runner(body, preprocessing, engine.device, engine.requested_precision, averaged)
        runner.expect(count)
        rows = runner.rows_of(Converter(preprocessing).images(scenes, itertools.chain(*missing)))
        with progress(f"Features of {model.pretrained_cfg['architecture']}", count) as advance:
            for chunk in missing:
                part = torch.from_numpy(np.stack(list(itertools.islice(rows, len(chunk)))))
                remember(files[chunk], safetensors.torch.save({runner.precision: part}))
                made |= {} if files[chunk].exists() else {chunk: {runner.precision: part}}  # a full disk
                advance(len(chunk))

    loaded = [
        (c.start, *(made.get(c) or safetensors.torch.load_file(file)).popitem()) for c, file in files.items()
    ]
    _, precisions, parts_in_order = zip(*sorted(engine.gather(loaded), key=lambda item: item[0]), strict=True)
    features = torch.cat(parts_in_order)
    if not features.sum().isfinite():
        raise RszooError("The model's features are NaN or infinite for some images.")
    return features, min(precisions)  # "bfloat16" and "float16" sort before "float32"
