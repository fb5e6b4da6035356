"""Attention over very many features, and their supervised reduction to one number for each class."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RIDGE = 0.03  # as a share of a sample's mean squared length
GROUP = 4096  # samples in one regression, whose cost grows with their square; more are fitted in groups
_COLUMNS, _ROWS = 8192, 256  # of the pieces that are worked on, so that the features are never copied whole


def margins(scores: Tensor) -> Tensor:
    """Each class's lead over its best rival. A tree can then find the winner with one split a class."""
    best = scores.amax(1, keepdim=True)
    second = scores.scatter(1, scores.argmax(1, keepdim=True), -torch.inf).amax(1, keepdim=True)
    return scores - torch.where(scores < best, best, second)


class AttentiveReduction(nn.Module):
    """Weights each standardised feature by its correlation ratio with the class, the square root of the share
    of its variance that lies between classes. Ridge regression on the result gives a score for each class.
    """

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(features))
        self.attention = nn.Buffer(torch.zeros(features))
        self.projection = nn.Buffer(torch.zeros(features, classes))
        self.offset = nn.Buffer(torch.zeros(classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._weighted(x, slice(None)) @ self.projection + self.offset

    def _weighted(self, x: Tensor, columns: slice) -> Tensor:
        return (x.to(self.centre) - self.centre[columns]) * self.attention[columns]

    @torch.no_grad()
    def fit(self, features: Tensor, labels: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """Returns each sample's scores under a regression without it, and its scores under this one."""
        targets = F.one_hot(labels, len(self.offset)).to(self.centre)
        pieces = [slice(start, start + _COLUMNS) for start in range(0, len(self.centre), _COLUMNS)]
        for columns in pieces:
            self._fit_attention(features[:, columns].to(self.centre), targets, columns)
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
        groups = order.chunk(-(-len(order) // GROUP))
        self.projection.zero_()
        self.offset.zero_()
        own_effect = torch.empty_like(targets)
        for rows in groups:
            duals, own_effect[rows] = self._regress(features, rows, pieces, targets[rows])
            for columns in pieces:
                self.projection[columns] += self._weighted(features[rows, columns], columns).T @ duals
            self.offset.add_(duals.sum(0))
        self.projection.div_(len(groups))
        self.offset.div_(len(groups))
        scores = torch.cat([self(batch) for batch in features.split(_ROWS)])
        return scores - own_effect / len(groups), scores

    def _fit_attention(self, x: Tensor, targets: Tensor, columns: slice) -> None:
        self.centre[columns] = x.mean(0)
        x = x - self.centre[columns]
        total = x.square().sum(0)
        between = ((targets.T @ x).square() / targets.sum(0).clamp(min=1)[:, None]).sum(0)
        varies = x.amax(0) > x.amin(0)
        # The last factor makes a sample's mean squared length at most one, whatever the number of features.
        weights = between.sqrt() / total * (len(x) / len(self.centre)) ** 0.5
        self.attention[columns] = torch.where(varies & weights.isfinite(), weights, 0.0)

    def _regress(
        self, features: Tensor, rows: Tensor, pieces: list[slice], targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The dual weights, and how far each sample pulls its own scores (Rifkin and Lippert 2007)."""
        gram = targets.new_zeros(len(rows), len(rows))
        for columns in pieces:
            x = self._weighted(features[rows, columns], columns)
            for start in range(0, len(rows), _ROWS):  # only the lower triangle, which is all that is read
                gram[start:, start : start + _ROWS].addmm_(x[start:], x[start : start + _ROWS].T)
        ridge = RIDGE * gram.diagonal().mean().item() + 1e-9
        kernel = gram.double() + 1  # a constant feature, for the intercept
        kernel.diagonal().add_(ridge)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        duals = inverse @ targets.double()
        return duals.to(gram), (duals / inverse.diagonal()[:, None] - ridge * duals).to(gram)
