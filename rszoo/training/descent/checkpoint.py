"""The state of a run between two steps, in one safetensors file."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from rszoo.engine import Engine
from rszoo.outputs.files import write_bytes

CHECKPOINTS = ".checkpoints"  # in a run's folder
MIN_SECONDS = 10.0  # between saves
_MAX_SHARE = 0.02  # of the run's time that saving may take


def drop_checkpoints(folder: Path) -> None:
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)


class Checkpoint:
    def __init__(
        self, path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, engine: Engine
    ) -> None:
        self.path, self.model, self.optimizer, self.engine = path, model, optimizer, engine
        self._due = time.monotonic() + MIN_SECONDS

    @property
    def due(self) -> bool:
        return self.engine.rank == 0 and time.monotonic() >= self._due

    def save(self, state: dict[str, Any]) -> None:
        """`state` is whatever else the loop must remember, as JSON."""
        start = time.monotonic()
        tensors = {f"model/{key}": value for key, value in self.model.state_dict().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{key}": value for key, value in moments.items() if value is not None}
        plain = {key: value.contiguous().to("cpu", copy=True) for key, value in tensors.items()}
        write_bytes(self.path, safetensors.torch.save(plain, {"state": json.dumps(state)}))
        now = time.monotonic()
        self._due = now + (MIN_SECONDS and max(MIN_SECONDS, (now - start) / _MAX_SHARE))

    def restore(self) -> dict[str, Any] | None:
        """Load the model and the optimiser, and return the state; None if nothing was saved."""
        if (saved := self.engine.on_main(self._read)) is None:
            return None
        owners, state = saved
        self.model.load_state_dict(owners.pop("model"))
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        # A fused optimiser walks memory in order, so each moment must be laid out as its parameter is.
        moments = {
            int(index): {
                key: torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
                for key, value in tensors.items()
            }
            for index, tensors in owners.items()
        }
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        return state

    def _read(self) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]] | None:
        if not self.path.exists():
            return None
        owners: dict[str, dict[str, Tensor]] = {}
        with safetensors.safe_open(self.path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                owner, _, key = name.partition("/")
                owners.setdefault(owner, {})[key] = file.get_tensor(name).clone()
            return owners, json.loads(file.metadata()["state"])
