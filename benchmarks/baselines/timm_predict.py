"""The baseline that `rszoo predict` is measured against: a plain timm and DataLoader script.

It takes from rszoo only the registration of the architecture, so that both sides run the same weights.

    python benchmarks/baselines/timm_predict.py MODEL_FOLDER IMAGE_FOLDER OUT.csv
"""

import csv
import os
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import rszoo.models  # noqa: F401


class Images(Dataset):
    def __init__(self, paths: list[Path], model: torch.nn.Module) -> None:
        self.paths = paths
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, str]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), str(self.paths[index])


def main(folder: str, images: str, out: str) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().to(device)
    names = model.pretrained_cfg["label_names"]
    paths = sorted(Path(images).rglob("*.jpg"))
    loader = DataLoader(Images(paths, model), 32, num_workers=min(os.cpu_count() or 1, 8))
    with torch.inference_mode(), Path(out).open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("path", "label", "probability"))
        for batch, batch_paths in loader:
            best = model(batch.to(device)).softmax(1).max(1)
            labels = [names[index] for index in best.indices.tolist()]
            table.writerows(zip(batch_paths, labels, best.values.tolist(), strict=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
