"""A run's training batches. Each depends on the seed and its step alone, so a run can resume anywhere."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rszoo.data.augment import Augmentation
from rszoo.data.cache import ImageCache
from rszoo.data.conversion import Converter
from rszoo.data.scenes import ORIENTATIONS, SceneSet
from rszoo.data.splits import Split
from rszoo.data.transfer import upload
from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.hardware import batch_size_for
from rszoo.labels.balance import sample_weights
from rszoo.training.recipes import Recipe
from rszoo.weights.description import Preprocessing

_JOIN = 0.6  # of the epochs. By then the rate has fallen so far that the logits' scale changes little.
_CATCH_UP = 2  # times as often as the others, the images that join are shown
_LEAST_VALIDATION = 1000  # images


class Batches:
    def __init__(
        self,
        scenes: SceneSet,
        split: Split,
        preprocessing: Preprocessing,
        recipe: Recipe,
        any_size: bool,
        seed: int,
        engine: Engine,
        scene_side: int | None = None,
        held_out: np.ndarray | None = None,
    ) -> None:
        """Images are cropped only for a model that takes `any_size`.

        Those `held_out`, among the training images, join once they have served for calibration.
        """
        train = split.train
        if len(train) < 2 * engine.processes:  # batch norm needs two
            raise RszooError(f"{len(train)} training images are too few for {engine.processes} processes.")
        self.recipe, self.size, self.seed, self.engine = recipe, preprocessing.size, seed, engine
        self.has_validation = len(split.val) > 0
        self.per_epoch = max(1, len(train) // (recipe.batch_size * engine.processes))
        self.epochs = max(recipe.epochs, math.ceil(recipe.min_steps / self.per_epoch))
        cropped = max(32, 16 * round(preprocessing.size * recipe.crop / 16))
        whole = recipe.crop == 1 or not any_size
        self.side = preprocessing.size if whole else min(preprocessing.size, cropped)
        first_side = min(self.side, max(32, self.side // 2)) if any_size else self.side
        saturation = recipe.saturation if preprocessing.is_rgb else 1.0
        if recipe.haze and not preprocessing.is_rgb:
            raise RszooError("The setting haze is for 8-bit RGB images.")
        changes = saturation, recipe.grid_sampling, recipe.haze, recipe.coarsest
        self._quick, self._usual = (
            Augmentation(side, *changes, round((scene_side or self.size) * side / self.size))
            for side in (first_side, self.side)
        )
        held = np.concatenate([train, engine.share(split.val)])  # in one cache, so that one bound holds
        self._cache = ImageCache(scenes, held, Converter(preprocessing), engine.device)
        self._labels, self._training = torch.from_numpy(scenes.targets[held]), len(train)
        self._validation = np.arange(len(train), len(held))
        # Each image goes through its eight orientations in turn, from a random one.
        self._first_orientations = torch.from_numpy(
            np.random.default_rng(seed).integers(ORIENTATIONS, size=len(train))
        )
        self._epoch, self._order = -1, [np.empty(0)]
        self._weights = sample_weights(scenes.targets[train]) if recipe.balanced else None
        self._held_out = np.isin(train, () if held_out is None else held_out)
        # After so many epochs. In a run of one epoch nothing is held out, and nothing is learned by heart.
        self.calibrated_after = max(round(_JOIN * self.epochs), 1) if self._held_out.any() else self.epochs

    def __len__(self) -> int:
        return self.epochs * self.per_epoch

    def at(self, step: int) -> tuple[Tensor, Tensor, Tensor, Augmentation]:
        """This process's arguments for a `Step`. The host only queues work on the device."""
        epoch, recipe, device = step // self.per_epoch, self.recipe, self.engine.device
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.array_split(self._drawn(epoch), self.per_epoch)
        positions, repeats = self.engine.share(self._order[step % self.per_epoch]).T
        augmentation = self._quick if step < recipe.quick_start * len(self) else self._usual
        turns = self._first_orientations[positions] + torch.from_numpy(epoch + 3 * repeats)
        orientations = turns % ORIENTATIONS * recipe.rotations
        generator = torch.Generator().manual_seed(self._seeds(step)[0])
        draws = upload(augmentation.draw(self.size, orientations, generator), device)
        return *self._stored(positions), draws, augmentation

    def _drawn(self, epoch: int) -> np.ndarray:
        """An epoch's rows: an image's position, and which of its showings in the epoch this is."""
        random = np.random.default_rng([self.seed, epoch, 1])
        order, weights = random.permutation(self._training), self._weights
        if self.calibrated_after < self.epochs:
            presence = np.where(self._held_out, 0 if epoch < self.calibrated_after else _CATCH_UP, 1)
            weights = presence if weights is None else presence * weights
        if weights is None:
            return np.column_stack([order, np.zeros_like(order)])
        # Systematic sampling: each image's count is within one of what its weight calls for.
        ends = weights[order].cumsum() / weights.sum() * len(order)
        picks = ends[:-1].searchsorted(np.arange(len(order)) + random.uniform(0.001, 0.999))
        return random.permutation(
            np.column_stack([order[picks], np.arange(len(picks)) - picks.searchsorted(picks)])
        )

    def dropout_seed(self, step: int) -> int:
        return self._seeds(step)[1]

    def _seeds(self, step: int) -> list[int]:
        return np.random.SeedSequence([self.seed, step, self.engine.rank]).generate_state(2).tolist()

    def _stored(self, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        return self._cache.batch(positions), upload(self._labels[positions], self.engine.device)

    def validation(self) -> Iterator[tuple[Tensor, Tensor]]:
        """This process's share of the validation part, or a sample of one that would outlast an epoch."""
        most = max(self._training, _LEAST_VALIDATION) // self.engine.processes
        return self._plain(np.sort(np.random.default_rng(0).permutation(self._validation)[:most]))

    def calibration(self) -> Iterator[tuple[Tensor, Tensor]]:
        """This process's share of the images that are held out, or else of the validation part."""
        held = np.flatnonzero(self._held_out)
        return self._plain(self.engine.share(held) if len(held) else self._validation)

    def _plain(self, positions: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
        batch_size = batch_size_for(self.engine.device, self.size)
        for start in range(0, len(positions), batch_size):
            yield self._stored(positions[start : start + batch_size])
