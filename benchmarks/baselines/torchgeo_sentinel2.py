"""The baseline for `rszoo map` on a Sentinel-2 product: torchgeo's data set and sampler, and rasterio.

It applies the offset, masks clouds by the SCL, skips tiles without data, and writes the same two Cloud
Optimized GeoTIFFs. It draws no preview and adds up no areas. From rszoo it takes only the architecture.

    python benchmarks/baselines/torchgeo_sentinel2.py MODEL_FOLDER PRODUCT.SAFE OUT.tif
"""

import sys
from pathlib import Path

import numpy as np
import rasterio
import timm
import torch
from torch.nn import functional
from torch.utils.data import DataLoader
from torchgeo.datasets import Sentinel2, stack_samples
from torchgeo.samplers import GriddedPatchSampler

import rszoo.models  # noqa: F401

SIDE, WHITE = 64, 2750


def main(folder: str, product: str, out: str) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().to(device)
    config = model.pretrained_cfg
    mean, std = (torch.tensor(config[key], device=device).view(3, 1, 1) for key in ("mean", "std"))
    dataset = Sentinel2(product, bands=["B04", "B03", "B02"])
    # With workers, each would decode every block of JPEG 2000 for itself.
    loader = DataLoader(
        dataset, 32, sampler=GriddedPatchSampler(dataset, size=SIDE), collate_fn=stack_samples
    )
    with rasterio.open(next(Path(product).rglob("*_B04_10m.jp2"))) as band:
        shape, transform, crs = band.shape, band.transform, band.crs
    with rasterio.open(next(Path(product).rglob("*_SCL_20m.jp2"))) as scl:
        clear = np.isin(scl.read(1), (2, 4, 5, 6, 7, 11)).repeat(2, 0).repeat(2, 1)
    maps = np.full((2, *shape), 255, np.uint8)
    with torch.inference_mode(), rasterio.Env(GDAL_CACHEMAX=256 << 20):
        for batch in loader:
            corners = [np.rint(~transform @ xy).astype(int) for xy in batch["bounds"][:, [0, 4]].tolist()]
            places = [
                np.s_[max(row, 0) : row + SIDE, max(column, 0) : column + SIDE] for column, row in corners
            ]
            if not (used := [index for index, place in enumerate(places) if clear[place].any()]):
                continue
            images = ((batch["image"][used].to(device) - 1000) / WHITE).clamp(0, 1)
            images = functional.interpolate(images, config["input_size"][1:], mode="bilinear")
            best = model((images - mean) / std).softmax(1).max(1)
            for index, code, share in zip(used, best.indices.tolist(), best.values.tolist(), strict=True):
                maps[0][places[index]], maps[1][places[index]] = code + 1, round(100 * share)
    profile = {
        "driver": "COG",
        "count": 1,
        "dtype": "uint8",
        "nodata": 255,
        "crs": crs,
        "transform": transform,
    }
    profile |= {"compress": "deflate", "level": 1, "resampling": "nearest", "num_threads": "all_cpus"}
    for path, values in zip((out, Path(out).with_suffix(".confidence.tif")), maps, strict=True):
        with rasterio.open(path, "w", height=shape[0], width=shape[1], **profile) as file:
            file.write(np.where(clear, values, 255), 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
