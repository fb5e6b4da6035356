"""What this machine can do, and how a record describes it."""

import importlib.metadata
import platform
import subprocess
from pathlib import Path

import torch

from rszoo import __version__
from rszoo.errors import RszooError, unknown

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else the GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise RszooError(f"Device {str(name)!r} cannot be used: {str(error).splitlines()[0]}") from error
    return device


def pick_precision(device: torch.device, name: str = "auto") -> str:
    """The named precision; for ``auto``, the lowest that `device` computes in hardware."""
    if name != "auto":
        if name not in PRECISIONS:
            raise unknown("precision", name, ["auto", *PRECISIONS])
        return name
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"
    # oneDNN also accepts bfloat16 on plain AVX-512, but emulates it there, slower than float32.
    return (
        "bfloat16" if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "float32"
    )


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Casts are not cached: a CUDA graph must not hold one that is freed when the block ends."""
    reduced = precision != "float32"
    return torch.autocast(
        device.type, PRECISIONS[precision] if reduced else None, reduced, cache_enabled=False
    )


def describe_device(device: torch.device) -> str:
    """The name under which speeds are comparable, such as ``AMD EPYC (AVX2, 2 threads)``."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    name = names[0] if names else platform.processor() or platform.machine()
    if device.type != "cpu":
        return f"{device.type} on {name}"
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads)"


def versions(*packages: str) -> dict[str, str]:
    """The versions of Python, rszoo, torch, timm and those of `packages` that are installed."""
    found = {"python": platform.python_version(), "rszoo": __version__}
    for package in ("torch", "timm", *packages):
        for distribution in importlib.metadata.distributions(name=package):
            found[package] = distribution.version
    return found


def commit() -> str | None:
    """The commit of the checkout that rszoo runs from, or None for an installed wheel."""
    root = Path(__file__).parent.parent
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def batch_size_for(device: torch.device, size: int, bands: int = 3) -> int:
    """For inference: as many pixels as 16 images of 224 px on a CPU, or 128 on a GPU. A power of two."""
    count = max(1, min(256, (16 if device.type == "cpu" else 128) * 224**2 // size**2))
    count = max(count // -(-bands // 16), 1)  # hundreds of bands outweigh a network's own maps
    return 1 << count.bit_length() - 1
