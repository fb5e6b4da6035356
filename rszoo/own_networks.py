"""A user's own network: ``mynet.py:MyNet``, ``package.module:name``, a module, or what builds one."""

import contextlib
import copy
import dataclasses
import functools
import importlib
import inspect
import re
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from rszoo.errors import RszooError, misfit
from rszoo.outputs.files import read_json
from rszoo.weights.compact import expand
from rszoo.weights.folder import CONFIG, WEIGHTS, read_description

_ADDRESS = re.compile(r"(.+\.py|(?!hf_hub:)[A-Za-z_][\w.]*):([A-Za-z_][\w.]*)")


@dataclasses.dataclass(frozen=True, eq=False)
class OwnNetwork:
    name: str  # for tables, without any folder
    address: str  # for a command
    maker: Any  # a module, or what builds one

    def __str__(self) -> str:
        return self.name

    def create(self, num_classes: int = 2, in_chans: int = 3, **arguments: Any) -> Any:
        """A builder gets those of the first two that it takes. A module is copied, with its weights."""
        with _users_code(f"{self.name} cannot be built"):
            if isinstance(self.maker, nn.Module):
                if arguments:
                    raise TypeError(f"it is a module already, and takes no {min(arguments)}")
                model = copy.deepcopy(self.maker)
            else:
                taken = inspect.signature(self.maker).parameters
                every = any(each.kind is each.VAR_KEYWORD for each in taken.values())
                shape = {
                    "num_classes": num_classes,
                    **({"in_chans": in_chans} if in_chans != 3 or "in_chans" in taken else {}),
                }
                model = self.maker(**{key: shape[key] for key in shape if every or key in taken}, **arguments)
        if not isinstance(model, nn.Module):
            raise RszooError(f"{self.name} must give a torch.nn.Module, not {type(model).__name__}.")
        config = {
            key: value for key, value in getattr(model, "pretrained_cfg", {}).items() if key != "source"
        }
        vars(model)["pretrained_cfg"] = config | {"architecture": self.name, "network": self.name}
        return model

    @functools.cached_property
    def has_weights(self) -> bool:
        """Whether most of its weights are the same whatever the seed. A module's own could be either."""
        if isinstance(self.maker, nn.Module):
            return True
        with torch.random.fork_rng(devices=[]), contextlib.suppress(RszooError):
            first, second = (
                [p for p in self.create().parameters() if not nn.parameter.is_lazy(p) and p.ndim > 1]
                for _ in range(2)
            )
            same = sum(a.numel() for a, b in zip(first, second, strict=True) if torch.equal(a, b))
            return 2 * same > sum(a.numel() for a in first)
        return False

    def load(self, folder: Path) -> nn.Module:
        """With the weights and description of a model folder."""
        config, description = read_json(folder / CONFIG), read_description(folder / CONFIG)
        model = self.create(config["num_classes"], **config["model_args"])
        try:
            listed = misfit(
                *model.load_state_dict(expand(safetensors.torch.load_file(folder / WEIGHTS)), strict=False)
            )
        except (RuntimeError, safetensors.SafetensorError) as error:
            listed = " ".join(str(error).split())[:300]
        if listed:
            raise RszooError(f"The weights in {folder} do not fit {self.name}: {listed}.")
        model.description = description
        return model


@contextlib.contextmanager
def _users_code(failure: str) -> Iterator[None]:
    """An error in it is the user's to mend, so it is told with its place."""
    try:
        yield
    except Exception as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_users_file(each.filename)]
        place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        cause = str(error).partition("\n")[0].rstrip(".")
        raise RszooError(f"{failure}{place}: {type(error).__name__}: {cause}.") from error


def _is_users_file(file: str) -> bool:
    installed = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return not file.startswith((*installed, str(Path(__file__).parent), "<frozen"))


def own_network(given: Any) -> OwnNetwork | None:
    """None for the name or folder of any other model."""
    if isinstance(given, OwnNetwork):
        return given
    if callable(given):
        maker = getattr(given, "func", given)  # of a partial
        name = getattr(maker, "__name__", type(maker).__name__)
        return OwnNetwork(name, name, given)
    if not (match := _ADDRESS.fullmatch(str(given))) or Path(given).exists():
        return None
    where, attribute = match.groups()
    if where.endswith(".py") and not Path(where).expanduser().is_file():
        raise RszooError(f"There is no file {where}.")
    with _users_code(f"{given} cannot be imported"):
        maker = functools.reduce(getattr, attribute.split("."), _import(where))
    if not callable(maker):
        raise RszooError(f"{given} must be a network, or a class or function that builds one.")
    return OwnNetwork(f"{Path(where).name}:{attribute}", str(given), maker)


def _import(where: str) -> types.ModuleType:
    """A file is read anew each time, so that an edit counts. It can import its neighbours."""
    file = Path(where).expanduser().resolve() if where.endswith(".py") else None
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    if not file:
        return importlib.import_module(where)
    module = types.ModuleType(f"_rszoo_own_{file.stem}")
    sys.modules[module.__name__] = module
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def takes_size(model: nn.Module, bands: int, size: int) -> bool:
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(2, bands, size, size))
    except Exception:  # whatever the user's code raises
        return False
    return True


def try_network(model: Any, bands: int, size: int, classes: int, train: bool = True) -> None:
    """Raise unless it gives logits for such images. This also gives lazy layers their shapes."""
    name, images = (
        model.pretrained_cfg["architecture"],
        torch.randn(2, bands, size, size, generator=torch.Generator()),
    )
    failure = f"{name} cannot take {bands} bands of {size} px (see --image-size)"
    with torch.no_grad(), _users_code(failure):
        outputs = [model.eval()(images)]
    if train:
        with _users_code(failure), torch.random.fork_rng(devices=[]):
            outputs.append(copy.deepcopy(model).train()(images))
    for output in outputs:
        if not isinstance(output, torch.Tensor) or output.shape != (2, classes):
            found = tuple(output.shape) if isinstance(output, torch.Tensor) else f"a {type(output).__name__}"
            raise RszooError(f"{name} must return logits shaped {(2, classes)} for two images, not {found}.")
    if train and not outputs[1].requires_grad:
        raise RszooError(f"{name} has no weights that its output could train.")
    try:
        with torch.no_grad():
            copy.deepcopy(model).to(memory_format=torch.channels_last)(images)
    except RuntimeError:  # it calls `view` on a map
        model.pretrained_cfg["contiguous"] = True
