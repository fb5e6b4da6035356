"""The baseline that `rszoo map` is measured against: a loop over a torchgeo sampler. It needs torchgeo.

It writes what `rszoo map` does but for the preview and the areas: a class map and a confidence map on the
raster's grid, with the same compression and with nodata kept. From rszoo it takes only the architecture.

    python benchmarks/baselines/torchgeo_map.py MODEL_FOLDER RASTER OUT.tif TILE
"""

import os
import sys
from pathlib import Path

import numpy as np
import rasterio
import timm
import torch
from rasterio.windows import Window
from torch.nn import functional
from torch.utils.data import DataLoader
from torchgeo.datasets import RasterDataset, stack_samples
from torchgeo.samplers import GriddedPatchSampler

import rszoo.models  # noqa: F401


def main(folder: str, raster: str, out: str, tile: str) -> None:
    device, side = "cuda" if torch.cuda.is_available() else "cpu", int(tile)
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().to(device)
    config = model.pretrained_cfg
    mean, std = (255 * torch.tensor(config[key], device=device).view(3, 1, 1) for key in ("mean", "std"))
    dataset = RasterDataset([raster])
    sampler, workers = GriddedPatchSampler(dataset, size=side), min(os.cpu_count() or 1, 8)
    loader = DataLoader(dataset, 32, sampler=sampler, collate_fn=stack_samples, num_workers=workers)
    with rasterio.open(raster) as source:
        profile = source.profile | {"count": 1, "nodata": 255, "compress": "deflate", "zlevel": 1}
        profile |= {"tiled": True, "blockxsize": side, "blockysize": side}
        inverse = ~source.transform
    with (
        torch.inference_mode(),
        rasterio.open(out, "w", **profile) as classes,
        rasterio.open(Path(out).with_suffix(".confidence.tif"), "w", **profile) as confidence,
    ):
        for batch in loader:
            images = batch["image"].to(device)
            small = functional.interpolate(images, config["input_size"][1:], mode="bilinear", antialias=True)
            best = model((small - mean) / std).softmax(1).max(1)
            missing = (images == 0).all(1).cpu().numpy()
            for index, corner in enumerate(batch["bounds"][:, [0, 4]].tolist()):  # left and top
                window = Window(*(round(value) for value in inverse @ corner), side, side)
                for file, value in (
                    (classes, best.indices[index] + 1),
                    (confidence, 100 * best.values[index]),
                ):
                    file.write(
                        np.where(missing[index], 255, round(value.item())).astype("uint8"), 1, window=window
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
