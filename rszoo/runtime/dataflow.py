"""Which layer feeds which, learnt by watching one forward pass. It needs no tracing, so any module works."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

_SHAPE_QUERIES = {"__get__", "__len__", "dim", "size", "numel", "is_floating_point", "is_contiguous"}


def tensors_in(value: Any) -> list[Tensor]:
    leaves: list[Any] = []
    map_aggregate(value, lambda leaf: leaves.append(leaf) or leaf)  # type: ignore[func-returns-value]
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


@dataclasses.dataclass(eq=False)
class _Value:
    """A tensor between two writes."""

    tensor: Tensor  # kept, so that no later tensor takes its id
    readers: list[nn.Module | None] = dataclasses.field(default_factory=list)


class Dataflow(TorchFunctionMode):
    """The flow of values through `module` on `example`. Branches that `example` does not take are unseen."""

    def __init__(self, module: nn.Module, example: Tensor) -> None:
        super().__init__()
        self._values: dict[int, _Value] = {}
        self._running: list[nn.Module] = []
        self._calls: collections.Counter[nn.Module] = collections.Counter()
        self._inputs: dict[nn.Module, _Value] = {}
        self._outputs: dict[nn.Module, _Value] = {}
        # Someone's hook expects its layer's input and output to stay what they are.
        self._hooked = {m for m in module.modules() if m._forward_hooks or m._forward_pre_hooks}
        layers = [m for m in module.modules() if not isinstance(m, torch.jit.ScriptModule)]
        handles = [layer.register_forward_pre_hook(self._enter) for layer in layers]
        handles += [layer.register_forward_hook(self._leave) for layer in layers]
        try:
            with torch.no_grad(), self:
                result = module(example.clone())
        finally:
            for handle in handles:
                handle.remove()
        for tensor in tensors_in(result):
            self._value(tensor).readers.append(None)

    def _value(self, tensor: Tensor) -> _Value:
        return self._values.setdefault(id(tensor), _Value(tensor))

    def _enter(self, layer: nn.Module, arguments: tuple[Any, ...]) -> None:
        self._running.append(layer)
        self._calls[layer] += 1
        if arguments and isinstance(arguments[0], Tensor):
            self._inputs[layer] = self._value(arguments[0])

    def _leave(self, layer: nn.Module, _: Any, output: Any) -> None:
        self._running.pop()
        if isinstance(output, Tensor):
            self._outputs[layer] = self._value(output)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        written = tensors_in(result)
        if written or getattr(func, "__name__", "") not in _SHAPE_QUERIES:
            for tensor in tensors_in((args, kwargs)):
                self._value(tensor).readers.append(self._running[-1] if self._running else None)
        for tensor in written:
            if tensor._version and not isinstance(tensor, nn.Parameter):  # perhaps just written in place
                self._values[id(tensor)] = _Value(tensor)
        return result

    def is_private(self, layer: nn.Module) -> bool:
        """Whether `layer` ran once, unwatched, and nothing else read its weights: it can be rewritten."""
        state = (*layer.parameters(recurse=False), *layer.buffers(recurse=False))
        readers = {reader for tensor in state for reader in self._value(tensor).readers}
        return self._calls[layer] == 1 and readers <= {layer} and self._hooked.isdisjoint(layer.modules())

    def private_inputs[Layer: nn.Module](self, kind: type[Layer]) -> dict[Layer, Tensor]:
        """The input of each private layer whose type is exactly `kind`."""
        return {
            m: value.tensor for m, value in self._inputs.items() if type(m) is kind and self.is_private(m)
        }

    def private_outputs(self) -> dict[nn.Module, Tensor]:
        return {m: value.tensor for m, value in self._outputs.items() if self.is_private(m)}

    def chains(self) -> Iterator[tuple[Any, Any]]:
        """Pairs of private layers in which the second alone reads the output of the first."""
        for first, value in self._outputs.items():
            second = value.readers[0] if len(set(value.readers)) == 1 else None
            if (
                second is not None
                and self._inputs.get(second) is value
                and self.is_private(first)
                and self.is_private(second)
                and not any(
                    self._outputs.get(m) is value or self._inputs.get(m) is value for m in self._hooked
                )
            ):
                yield first, second


def replace_modules(root: nn.Module, replacements: Mapping[Any, nn.Module]) -> None:
    """Put each replacement wherever its original is a child, under any name."""
    for name, layer in list(root.named_modules(remove_duplicate=False))[:0:-1]:  # children before parents
        if layer in replacements:
            root.set_submodule(name, replacements[layer].train(layer.training))
