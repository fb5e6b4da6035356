"""The scikit-learn-style interface that every pixel method shares."""

import dataclasses
from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from rszoo.errors import RszooError, unknown
from rszoo.labels.names import MAX_CLASSES
from rszoo.metrics.confusion import UNCLASSIFIED

Arrays = dict[str, Any]


@dataclasses.dataclass
class PixelClassifier:
    """A method's fields are its settings, and all that it learns is `arrays_`.

    A method defines `_learn` and `_scores`. Both see pixels as standardised float32 columns, (bands, pixels):
    that is how a raster lies in memory, and it keeps the long axis in the inner loop of every operation.
    """

    runs_on_gpu: ClassVar[bool] = True

    def _learn(self, pixels: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Arrays:
        raise NotImplementedError

    def _scores(self, xp: ModuleType, arrays: Arrays, pixels: Any) -> Any:
        """(classes, pixels), in numpy or torch. The first highest wins; all at -inf is unclassified."""
        raise NotImplementedError

    def _odds(self, xp: ModuleType, arrays: Arrays, scores: Any) -> Any:
        """Numbers in proportion to the classes' probabilities. By default, scores are their logarithms."""
        scores -= xp.amax(scores, 0).clip(min=-3e38)
        return xp.exp(scores.clip(min=-60), out=scores)  # below that lie slow, denormal numbers

    def _chunk(self) -> int:
        """Pixels scored at a time on a CPU: few enough for the intermediate arrays to stay in its cache."""
        return 8192

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from (samples, bands). Samples of one group stay together if validation data is set aside."""
        pixels, labels = self._prepared(X, y)
        groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
        self.arrays_.update(self._learn(pixels, labels, groups))
        return self

    def _prepared(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Forget any earlier fit. Returns the pixels and labels as `_learn` takes them."""
        features = _checked(X)
        classes, labels = np.unique(np.asarray(y), return_inverse=True)
        if labels.shape != features.shape[:1]:
            raise RszooError(f"There are {len(features)} samples, but the labels have shape {labels.shape}.")
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise RszooError(f"Training needs 2 to {MAX_CLASSES} classes, and was given {len(classes)}.")
        centre, spread = features.mean(0, dtype=float), features.std(0, dtype=float)
        scale = 1 / np.where(features.min(0) < features.max(0), spread, 1)
        self.history_: list[dict[str, float]] = []
        self.classes_ = classes
        self.arrays_: Arrays = {"centre": centre[:, None].astype("f4"), "scale": scale[:, None].astype("f4")}
        return _standardised(self.arrays_, np.ascontiguousarray(features.T)), labels

    def restore(self, arrays: Arrays, classes: int) -> None:
        """Take the `arrays_` of an earlier fit, whose labels were 0 to `classes` - 1."""
        self.classes_, self.arrays_ = np.arange(classes), arrays
        if self._scores(np, arrays, _standardised(arrays, arrays["centre"])).shape != (classes, 1):
            raise ValueError(f"the arrays are not those of {classes} classes")

    @property
    def n_features_in_(self) -> int:
        return len(self.arrays_["centre"])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each sample's class. An unclassified one gets -1, or "unclassified" where classes are text."""
        features = _checked(X)
        if features.shape[1] != self.n_features_in_:
            raise RszooError(f"The model takes {self.n_features_in_} bands, not {features.shape[1]}.")
        none = UNCLASSIFIED if self.classes_.dtype.kind in "biuf" else "unclassified"
        return np.append([none], self.classes_)[self.coder()(np.ascontiguousarray(features.T))]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Overall accuracy."""
        return float(np.mean(self.predict(X) == np.asarray(y)))

    def coder(self, device: Any = None) -> Callable[[np.ndarray], np.ndarray]:
        """A function from float32 (bands, pixels) to bytes: 0 for unclassified, then classes from 1.

        It runs in NumPy, or in PyTorch if given a `device`, and may be called from several threads.
        """
        rate = self.rater(device)
        return lambda pixels: rate(pixels)[0]

    def rater(self, device: Any = None) -> Callable[[np.ndarray], np.ndarray]:
        """As `coder`, but (2, pixels): below each code is the probability of that class in percent."""

        def rate(xp: ModuleType, arrays: Arrays, scores: Any, out: Any) -> None:
            # NumPy's argmax walks each pixel's few scores in turn. These passes are vectorised.
            ranks = xp.amax((scores == xp.amax(scores, 0).clip(min=-3e38)) * arrays["ranks"], 0)
            odds = self._odds(xp, arrays, scores)
            out[0] = (len(self.classes_) + 1 - ranks) * (ranks > 0)
            out[1] = xp.amax(odds, 0) * 100 / odds.sum(0).clip(min=1e-30) + 0.5

        return self._in_chunks(rate, 2, "uint8", device)

    def estimator(self, device: Any = None) -> Callable[[np.ndarray], np.ndarray]:
        """As `coder`, but the probabilities, (classes, pixels). An unclassified pixel has zeros."""

        def estimate(xp: ModuleType, arrays: Arrays, scores: Any, out: Any) -> None:
            odds = self._odds(xp, arrays, scores)
            xp.multiply(odds, 1 / odds.sum(0).clip(min=1e-30), out=out)

        return self._in_chunks(estimate, len(self.classes_), "float32", device)

    def _in_chunks(
        self, work: Callable, rows: int, dtype: str, device: Any
    ) -> Callable[[np.ndarray], np.ndarray]:
        arrays = {**self.arrays_, "ranks": np.arange(len(self.classes_), 0, -1, dtype=np.uint8)[:, None]}

        def run(xp: ModuleType, pixels: Any, chunk: int) -> Any:
            out = xp.empty((rows, pixels.shape[1]), dtype=getattr(xp, dtype), device=pixels.device)
            # A saturated sigmoid overflows to the right value.
            with np.errstate(over="ignore", invalid="ignore"):
                for part in (slice(start, start + chunk) for start in range(0, pixels.shape[1], chunk)):
                    work(
                        xp,
                        arrays,
                        self._scores(xp, arrays, _standardised(arrays, pixels[:, part])),
                        out[:, part],
                    )
            return out

        if device is None:
            return lambda pixels: run(np, pixels, self._chunk())
        import torch

        arrays = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
        return lambda pixels: run(torch, torch.from_numpy(pixels).to(device), 1 << 18).cpu().numpy()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **settings: Any) -> Self:
        for name, value in settings.items():
            if name not in self.get_params():
                raise unknown("setting", name, self.get_params() or ["none: this method has no settings"])
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        """For cross-validation and pipelines. Inheriting this would add a second to each command's start."""
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def _require_positive(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise RszooError(f"The setting {name} must be above 0, not {getattr(self, name)}.")


def with_ones(xp: ModuleType, rows: Any) -> Any:
    """`rows` above a row of ones, so that a matrix product also adds the biases."""
    return xp.concatenate([rows, xp.ones_like(rows[:1])])


def _standardised(arrays: Arrays, pixels: Any) -> Any:
    centred = pixels - arrays["centre"]
    centred *= arrays["scale"]
    return centred


def _checked(features: ArrayLike) -> np.ndarray:
    array = np.asarray(features, dtype=np.float32)
    if array.ndim != 2 or not np.isfinite(array).all():
        raise RszooError("Samples must be a (samples, bands) array of finite numbers.")
    return array
