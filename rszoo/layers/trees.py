"""Decision trees as tensors, so that they save without pickle and run on any device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rszoo.errors import RszooError


class Trees(nn.Module):
    """The mean class distribution of some trees. Before `adopt`, one leaf that favours no class.

    All nodes share flat tables. A leaf is its own child, so every walk can take the same number of steps.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.roots = nn.Buffer(torch.zeros(1, dtype=torch.long))
        self.feature = nn.Buffer(torch.zeros(1, dtype=torch.long))
        self.threshold = nn.Buffer(torch.zeros(1))
        self.successors = nn.Buffer(torch.zeros(1, 2, dtype=torch.long))
        self.distribution = nn.Buffer(torch.full((1, classes), 1 / classes))
        self.depth = 0

    def forward(self, x: Tensor) -> Tensor:
        nodes = self.roots.expand(x.shape[0], -1)
        for _ in range(self.depth):
            right = x.gather(1, self.feature[nodes]) > self.threshold[nodes]
            nodes = self.successors[nodes, right.long()]
        return self.distribution[nodes].mean(1)

    def adopt(self, estimators: Sequence[Any], classes: np.ndarray) -> None:
        """Become scikit-learn's fitted trees, whose columns stand for `classes`."""
        trees = [estimator.tree_ for estimator in estimators]

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(tree, field) for tree in trees])

        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes
        children = np.stack([joined("children_left"), joined("children_right")], 1)
        itself = np.arange(len(children))[:, None]
        distribution = np.zeros((len(children), self.distribution.shape[1]), np.float32)
        distribution[:, classes] = joined("value")[:, 0]
        # Rounded down, a float64 threshold splits float32 values as it did before.
        exact = joined("threshold")
        rounded = exact.astype(np.float32)
        tables = {
            "roots": roots,
            "feature": joined("feature").clip(min=0),
            "threshold": np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            "successors": np.where(children < 0, itself, children + np.repeat(roots, sizes)[:, None]),
            "distribution": distribution,
        }
        self.load_state_dict({name: torch.from_numpy(table) for name, table in tables.items()})

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        """The tables take the length of those that are loaded."""
        for name, table in list(self.named_buffers()):
            if prefix + name in state_dict:
                setattr(self, name, table.new_zeros(len(state_dict[prefix + name]), *table.shape[1:]))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
        self.depth = self._measure_depth()

    def _measure_depth(self) -> int:
        nodes: Tensor = self.roots
        for depth in range(len(self.successors)):
            nodes = nodes[self.successors[nodes, 0] != nodes]
            if not len(nodes):
                return depth
            nodes = self.successors[nodes].unique()
        raise RszooError("The saved trees are damaged: a path never reaches a leaf.")
