"""A digest of the code that a network runs, so that an edit to it makes new records, features and runs.

It is of the functions as they are loaded, not of files: a comment changes nothing, and a class from a
notebook counts like any other. The large libraries count by their versions.
"""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch import nn

from rszoo.cache import digest

_NETWORK_CODE = ("rszoo.models", "rszoo.layers", "rszoo.ops")
_LIBRARIES = {"torch", "torchvision", "timm", "transformers", "numpy", "scipy", "sklearn", "triton"}
# The number of classes is left out, so that one backbone's features serve every data set's head.
_STATE = ("training", "pretrained_cfg", "default_cfg", "num_classes", "out_features")
_PLAIN = (bool, int, float, complex, str, bytes, type(None))


def code_digest(model: nn.Module, maker: Any = None) -> str:
    """`maker` is what built it, for a user's network."""
    seen: set[int] = set()
    parts = [list(_walk(maker, seen))] if maker else []
    for module in model.modules():
        settings = {key: value for key, value in vars(module).items() if key[0] != "_" and key not in _STATE}
        functions = [value for value in settings.values() if inspect.isroutine(value)]
        parts.append([_constant(value) for value in settings.values()])
        parts += [list(_walk(each, seen)) for each in (type(module), *functions)]
    return digest(parts)


def _is_editable(name: str) -> bool:
    if name.partition(".")[0] == "rszoo":
        return name.startswith(_NETWORK_CODE)
    return name.partition(".")[0] not in _LIBRARIES | sys.stdlib_module_names


def _constant(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_constant(item) for item in value]
    if isinstance(value, dict):
        return [_constant(item) for item in value.items()]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return repr(value) if isinstance(value, _PLAIN) else None


def _walk(item: Any, seen: set[int]) -> Iterator[Any]:
    """What a class, a function or a constant consists of, and all that it names."""
    item = getattr(item, "__func__", item.fget if isinstance(item, property) else item)
    if not isinstance(item, type | FunctionType):
        yield _constant(item)
    elif id(item) not in seen:
        seen.add(id(item))
        if isinstance(item, FunctionType):
            item = inspect.unwrap(item)
        name = getattr(item, "__module__", None) or ""
        if not (isinstance(item, type | FunctionType) and _is_editable(name)):
            library = sys.modules.get(name.partition(".")[0])
            yield getattr(item, "__qualname__", ""), str(getattr(library, "__version__", ""))
        elif isinstance(item, type):
            members = [value for key, value in vars(item).items() if key[:2] != "__" or callable(value)]
            for member in (*item.__bases__, *members):
                yield from _walk(member, seen)
        else:
            yield from _walk_function(item, seen)


def _walk_function(function: FunctionType, seen: set[int]) -> Iterator[Any]:
    codes = [function.__code__]
    names: list[str] = []
    for code in codes:
        codes += [value for value in code.co_consts if isinstance(value, CodeType)]
        constants = [value for value in code.co_consts if value is not function.__doc__ or value is None]
        yield code.co_code.hex(), code.co_names, _constant(constants)
        names += code.co_names
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is still empty
            values.append(cell.cell_contents)
    for module in [value for value in values if isinstance(value, ModuleType)]:
        if _is_editable(module.__name__):
            values += [vars(module)[name] for name in names if name in vars(module)]
    own = function.__module__.startswith("rszoo") if function.__module__ else False
    for value in values:
        if not (own and isinstance(value, list | dict)):  # ours are caches, and a user's are settings
            yield from _walk(value, seen)
