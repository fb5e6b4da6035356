import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.ensemble import RandomForestClassifier

from rszoo import RszooError
from rszoo.layers import reduction
from rszoo.layers.trees import Trees


def samples(count, width):
    labels = torch.arange(count) % 3
    features = torch.randn(count, width, generator=torch.Generator().manual_seed(0))
    features[:, :3] += 3 * F.one_hot(labels)
    return features, labels


@pytest.mark.parametrize("group", [20, 10])
def test_fit_returns_the_scores_of_regressions_without_each_sample(group, monkeypatch):
    for name, value in {"GROUP": group, "_COLUMNS": 16, "_ROWS": 7}.items():
        monkeypatch.setattr(reduction, name, value)
    features, labels = samples(20, 40)
    layer = reduction.AttentiveReduction(40, 3).double()
    held_out, _ = layer.fit(features, labels, seed=0)
    x = F.pad((features - layer.centre) * layer.attention, (0, 1), value=1.0)
    groups = torch.randperm(20, generator=torch.Generator().manual_seed(0)).split(group)

    def weights(rows, left_out):
        ridge = reduction.RIDGE * x[rows, :-1].square().sum(1).mean()
        rows = rows[rows != left_out]
        targets = F.one_hot(labels, 3)[rows].double()
        return torch.linalg.solve(x[rows].T @ x[rows] + ridge * torch.eye(41), x[rows].T @ targets) / len(
            groups
        )

    torch.testing.assert_close(
        layer(features), x @ sum(weights(rows, -1) for rows in groups), atol=1e-5, rtol=0
    )
    expected = torch.stack([x[i] @ sum(weights(rows, i) for rows in groups) for i in range(20)])
    torch.testing.assert_close(held_out, expected, atol=1e-5, rtol=0)


def test_attention_goes_to_features_that_tell_classes_apart():
    features, labels = samples(90, 12)
    features[:, -1] = 0.1
    layer = reduction.AttentiveReduction(12, 3)
    assert layer.fit(features, labels, seed=0)[0].isfinite().all()
    weights = layer.attention * features.std(0)
    assert weights[:3].min() > 2 * weights[3:].max() and layer.attention[-1] == 0


def test_margins():
    assert reduction.margins(torch.tensor([[1.0, 4, 2], [3, 3, 0]])).tolist() == [[-3, 2, -2], [0, 0, -3]]


def test_trees_match_scikit_learn_at_every_threshold_and_after_loading():
    features, labels = samples(120, 5)
    forest = RandomForestClassifier(7, min_samples_leaf=2, random_state=0).fit(features / 7, 2 * labels)
    fitted, loaded = Trees(5), Trees(5)
    fitted.adopt(forest.estimators_, forest.classes_)
    loaded.load_state_dict(fitted.state_dict())
    edges = np.concatenate([tree.tree_.threshold for tree in forest.estimators_]).astype(np.float32)
    x = torch.cat([features / 5, torch.from_numpy(edges)[:, None].expand(-1, 5)])
    np.testing.assert_allclose(loaded(x)[:, ::2], forest.predict_proba(x), atol=1e-6)


def test_trees_with_a_cycle_are_refused():
    tables = {key: torch.cat([table, table]) for key, table in Trees(2).state_dict().items()}
    with pytest.raises(RszooError, match="damaged"):
        Trees(2).load_state_dict(tables | {"successors": torch.tensor([[1, 1], [0, 0]])})
