"""The baseline that `rszoo train` is measured against: a plain timm and DataLoader script.

MobileNetV3-Large at 160 px, all layers, 8 epochs, AdamW at 1e-3 on a one-cycle schedule, weight decay 0.05,
batch 32, label smoothing 0.1, rotations and mirrors, a zeroed head, channels-last, and bfloat16 where the
hardware has it. It imports nothing of rszoo, and reads the `split.csv` of a run so as to see the same images.

    python benchmarks/baselines/timm_train.py DATA_FOLDER SPLIT_CSV [--seed N]
"""

import argparse
import csv
import json
import os
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Scenes(Dataset):
    def __init__(self, items: list[tuple[Path, int]], size: int, augment: bool) -> None:
        self.items, self.augment = items, augment
        normalize = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        self.transform = transforms.Compose(
            [transforms.Resize((size, size)), transforms.ToTensor(), normalize]
        )

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, label = self.items[index]
        image = self.transform(Image.open(path).convert("RGB"))
        if self.augment:
            image = image.rot90(int(torch.randint(4, ())), (1, 2))
            image = image.flip(2) if torch.rand(()) < 0.5 else image
        return image, label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("split", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--image-size", type=int, default=160)
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--untrained", action="store_true", help="start from random weights")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    with args.split.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    classes = sorted({row["label"] for row in rows})

    def loader(part: str) -> DataLoader:
        items = [
            (args.data / row["path"], classes.index(row["label"])) for row in rows if row["split"] == part
        ]
        scenes, workers = Scenes(items, args.image_size, part == "train"), args.workers
        options = {"persistent_workers": workers > 0, "pin_memory": torch.cuda.is_available()}
        return DataLoader(scenes, 32, part == "train", num_workers=workers, **options)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    bfloat16 = (
        torch.cuda.is_bf16_supported()
        if device == "cuda"
        else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    )
    model = timm.create_model(
        "mobilenetv3_large_100.ra_in1k", pretrained=not args.untrained, num_classes=len(classes)
    )
    for parameter in model.get_classifier().parameters():
        torch.nn.init.zeros_(parameter)
    model.to(device, memory_format=torch.channels_last)

    def logits(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            return model(images.to(device, memory_format=torch.channels_last)).float()

    train = loader("train")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=args.epochs * len(train))
    for epoch in range(args.epochs):
        for images, labels in train:
            loss = torch.nn.functional.cross_entropy(logits(images), labels.to(device), label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        print(f"Epoch {epoch + 1}: loss {loss.item():.3f}", file=sys.stderr, flush=True)

    model.eval()
    with torch.no_grad():
        right = torch.cat([logits(images).argmax(1).cpu() == labels for images, labels in loader("test")])
    print(json.dumps({"oa": right.double().mean().item(), "samples": len(right)}))


if __name__ == "__main__":
    main()
