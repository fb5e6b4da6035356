"""scikit-learn's random forest, kept as plain arrays so that saving it needs no pickle."""

import dataclasses
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from rszoo.pixels.methods.base import Arrays, PixelClassifier

_FIELDS = ("left_child", "right_child", "feature", "threshold")
_LEAF = -1


@dataclasses.dataclass
class RandomForest(PixelClassifier):
    """The mean of the trees' class shares."""

    runs_on_gpu: ClassVar[bool] = False
    trees: int = 100
    seed: int = 0

    def _learn(self, pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Arrays:
        from sklearn.ensemble import RandomForestClassifier

        self._require_positive("trees")
        forest = RandomForestClassifier(self.trees, n_jobs=-1, random_state=self.seed).fit(pixels.T, labels)
        states = [estimator.tree_.__getstate__() for estimator in forest.estimators_]
        nodes = np.concatenate([state["nodes"] for state in states])
        arrays = {name: nodes[name].astype("f8" if name == "threshold" else "i4") for name in _FIELDS}
        arrays["shares"] = np.concatenate([state["values"][:, 0] for state in states], dtype="f4")
        arrays["sizes"] = np.array([state["node_count"] for state in states])
        self._trees = _build_trees(arrays, len(pixels))
        return arrays

    def restore(self, arrays: Arrays, classes: int) -> None:
        self._trees = _build_trees(arrays, len(arrays["centre"]))
        super().restore(arrays, classes)

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        rows = np.ascontiguousarray(pixels.T)
        return np.transpose(sum(shares.take(tree.apply(rows), axis=0) for tree, shares in self._trees))

    def _odds(self, xp: ModuleType, arrays: Arrays, scores: Any) -> Any:
        return scores

    def _chunk(self) -> int:
        return 1 << 16  # a tree has to come into the cache once for each chunk


def _build_trees(arrays: Arrays, bands: int) -> list[tuple[Any, np.ndarray]]:
    """Each tree as scikit-learn's compiled walker, with the class shares of its nodes."""
    from sklearn.tree._tree import NODE_DTYPE, Tree  # only a pickle makes one in public

    trees = []
    for end, size in zip(arrays["sizes"].cumsum(), arrays["sizes"], strict=True):
        shares = arrays["shares"][end - size : end]
        nodes = np.zeros(len(shares), NODE_DTYPE)
        for name in _FIELDS:
            nodes[name] = arrays[name][end - size : end]
        # The walker checks nothing, so a damaged file could send it outside the tree or round in a circle.
        inner = np.flatnonzero(nodes["left_child"] != _LEAF)
        children = np.stack([nodes["left_child"][inner], nodes["right_child"][inner]])
        linked = ((children > inner) & (children < len(nodes))).all()
        if not (len(nodes) and linked and np.isin(nodes["feature"][inner], range(bands)).all()):
            raise ValueError("a tree's nodes do not form a tree")
        tree = Tree(bands, np.ones(1, np.intp), 1, np.full(bands, -1, np.intp))  # no band has categories
        values = np.zeros((len(nodes), 1, 1))
        tree.__setstate__(
            {"max_depth": len(nodes), "node_count": len(nodes), "nodes": nodes, "values": values}
        )
        trees.append((tree, shares))
    return trees
