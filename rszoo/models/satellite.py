"""Stock networks of timm, with weights that were pretrained on satellite imagery and that torchgeo hosts."""

import dataclasses
import hashlib
import pickle
from typing import Any

import torch
from timm.models import PretrainedCfg, generate_default_cfgs, register_model
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from rszoo import hub
from rszoo.errors import RszooError
from rszoo.imagery.bands import COLOURS, SENTINEL2
from rszoo.models.builder import build, requested_cfg
from rszoo.weights.compact import State
from rszoo.weights.description import Description, Preprocessing

SATELLITE_INPUTS: dict[str, Preprocessing] = {}  # by the weights' address on the Hub


def _reflectance(names: tuple[str, ...]) -> Preprocessing:
    """From 0 to 1, with no further normalisation."""
    return Preprocessing(
        224, (0.0,) * len(names), (1.0,) * len(names), "float32", 1.0, (0, 1), names, reflectance=1
    )


_ALL, _RGB = _reflectance(tuple(SENTINEL2.values())), _reflectance(COLOURS)
_PHOTO = Preprocessing(224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def _weights(name: str, commit: str, checksum: str, inputs: Preprocessing) -> PretrainedCfg:
    SATELLITE_INPUTS[address := f"torchgeo/{name}@{commit}"] = inputs
    first, classifier = ("patch_embed.proj", "head") if name.startswith("vit") else ("conv1", "fc")
    return PretrainedCfg(
        hf_hub_id=address,
        hf_hub_filename=f"{name}-{checksum}.pth",
        input_size=(inputs.bands, 224, 224),
        mean=inputs.mean,
        std=inputs.std,
        crop_pct=1.0,
        num_classes=0,
        first_conv=first,
        classifier=classifier,
        license=None if inputs is _PHOTO else "cc-by-4.0",
        paper_name="GASSL" if inputs is _PHOTO else "SSL4EO-S12",
    )


WEIGHTS = {
    "resnet18_sentinel2.all_moco": _weights(
        "resnet18_sentinel2_all_moco", "5b8cddc9a14f3844350b7f40b85bcd32aed75918", "59bfdff9", _ALL
    ),
    "resnet50_sentinel2.all_moco": _weights(
        "resnet50_sentinel2_all_moco", "da4f3c9dbe09272eb902f3b37f46635fa4726879", "df8b932e", _ALL
    ),
    "resnet50_sentinel2.rgb_moco": _weights(
        "resnet50_sentinel2_rgb_moco", "efd9723b59a88e9dc1420dc1e96afb25b0630a3c", "2b57ba8b", _RGB
    ),
    "vit_small_sentinel2.all_dino": _weights(
        "vit_small_patch16_224_sentinel2_all_dino",
        "5b41dd418a79de47ac9f5be3e035405a83818a62",
        "36bcc127",
        _ALL,
    ),
    "resnet50_fmow.rgb_gassl": _weights(
        "resnet50_fmow_rgb_gassl", "fe8a91026cf9104f1e884316b8e8772d7af9052c", "da43d987", _PHOTO
    ),
}
default_cfgs = generate_default_cfgs({**WEIGHTS})


def _download(config: PretrainedCfg) -> State:
    """Without any classifier. A file's name ends in the start of its SHA-256."""
    (repository, _, commit), name = str(config.hf_hub_id).partition("@"), str(config.hf_hub_filename)
    with (path := hub.download(repository, name, commit)).open("rb") as file:
        if not hashlib.file_digest(file, "sha256").hexdigest().startswith(path.stem.rpartition("-")[2]):
            raise RszooError(f"{path} is not the published file. Delete it, and try again.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise RszooError(f"{path} holds more than tensors, so it is not loaded.") from error
    return {key: value for key, value in state.items() if not key.startswith(f"{config.classifier}.")}


def _build(network: type[nn.Module], name: str, pretrained: bool, **kwargs: Any) -> nn.Module:
    config = requested_cfg(name, kwargs)
    if not pretrained or not (inputs := SATELLITE_INPUTS.get(str(config.hf_hub_id))):
        return build(network, name, pretrained, **kwargs)
    state, first = _download(config), f"{config.first_conv}.weight"
    bands = kwargs["in_chans"] = kwargs.get("in_chans") or inputs.bands
    if bands != inputs.bands:  # as timm does for RGB: unnamed bands take the filters in turn
        state[first] = state[first][:, torch.arange(bands) % inputs.bands] * inputs.bands / bands
    kwargs["pretrained_cfg"] = dataclasses.replace(config, state_dict=state, first_conv=None)
    model: Any = build(network, name, True, **kwargs)
    model.pretrained_cfg.pop("state_dict", None)
    if bands == inputs.bands:
        model.description = Description(inputs)
    return model


@register_model
def resnet18_sentinel2(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet18, pretrained by MoCo on Sentinel-2's 13 bands."""
    return _build(ResNet, "resnet18_sentinel2", pretrained, block=BasicBlock, layers=(2, 2, 2, 2), **kwargs)


@register_model
def resnet50_sentinel2(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet50, pretrained by MoCo on Sentinel-2's 13 bands, or on red, green and blue."""
    return _build(ResNet, "resnet50_sentinel2", pretrained, block=Bottleneck, layers=(3, 4, 6, 3), **kwargs)


@register_model
def resnet50_fmow(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet50, pretrained by GASSL on the 8-bit RGB of Functional Map of the World."""
    return _build(ResNet, "resnet50_fmow", pretrained, block=Bottleneck, layers=(3, 4, 6, 3), **kwargs)


@register_model
def vit_small_sentinel2(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ViT-S/16, pretrained by DINO on Sentinel-2's 13 bands. It takes any size."""
    shape = {"embed_dim": 384, "num_heads": 6, "dynamic_img_size": True, "dynamic_img_pad": True}
    return _build(VisionTransformer, "vit_small_sentinel2", pretrained, **shape | kwargs)
