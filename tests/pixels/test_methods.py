import copy

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestCentroid

from rszoo import RszooError
from rszoo.optim import EDBD
from rszoo.pixels import create_classifier, load_model
from rszoo.pixels.methods import METHODS, screening
from rszoo.pixels.methods.perceptron import backward, forward, split_layers
from rszoo.pixels.model import PixelModel

QUICK = {"bpn": {"max_epochs": 8}, "bpn-edbd": {"max_epochs": 8}, "random-forest": {"trees": 5}}


def blobs(count, seed):
    """Three overlapping classes, each with a covariance of its own, in bands of different units."""
    labels, shapes = np.arange(count) % 3, np.random.default_rng(0).normal(size=(3, 3, 3))
    noise = np.einsum("nij,nj->ni", shapes[labels], np.random.default_rng(seed).normal(size=(count, 3)))
    return ((noise + 2 * labels[:, None]) * [1, 3, 10] + 100).astype("f4"), labels


@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ("min-distance", NearestCentroid()),
        ("max-likelihood", QuadraticDiscriminantAnalysis(priors=[1 / 3] * 3)),
        ("random-forest", RandomForestClassifier(5, random_state=0)),
    ],
)
def test_agreement_with_scikit_learn(method, reference):
    training, unseen = blobs(900, 1), blobs(3000, 2)[0]
    ours = create_classifier(method, **QUICK.get(method, {})).fit(*training)
    assert (ours.predict(unseen) == reference.fit(*training).predict(unseen)).mean() > 0.998


def test_the_parallelepiped_takes_the_first_box_or_none():
    classifier = create_classifier("parallelepiped", deviations=2).fit(
        [[-1], [0], [1], [2], [3], [4]], list("aaabbb")
    )
    assert classifier.predict([[-2.1], [-1.9], [1.9], [2.1], [5.1]]).tolist() == [
        "unclassified",
        "a",
        "a",
        "b",
        "unclassified",
    ]
    assert classifier.score([[0], [9]], ["a", "b"]) == 0.5


def test_maximum_likelihood_survives_constant_and_repeated_bands_and_a_class_of_one():
    features, labels = blobs(90, 1)
    labels[0] = 3
    singular = np.column_stack([features, features[:, 0], np.full(90, 0.1)])
    plain = create_classifier("max-likelihood").fit(features, labels).predict(features)
    assert (create_classifier("max-likelihood").fit(singular, labels).predict(singular) == plain).all()


@pytest.mark.parametrize(
    ("method", "preset"), [(method, preset) for method in METHODS for preset in METHODS[method]]
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_saved_model_and_the_torch_path_give_the_same_classes(tmp_path, method, preset, device):
    features, labels = blobs(60, 1)
    classifier = create_classifier(method, preset, **QUICK.get(method, {})).fit(features, labels)
    unseen = np.ascontiguousarray(blobs(20_000, 2)[0].T)
    expected = classifier.coder()(unseen)
    PixelModel(classifier, method, preset, list("abc"), list("xyz"), None, None).save(tmp_path)
    restored = load_model(tmp_path).classifier
    assert restored == classifier
    assert (restored.coder()(unseen) == expected).all()
    if classifier.runs_on_gpu:
        assert (restored.coder(torch.device(device))(unseen) == expected).mean() > 0.999


def test_a_forest_whose_nodes_loop_is_refused(tmp_path):
    forest = create_classifier("random-forest", trees=1).fit(*blobs(30, 1))
    forest.arrays_["left_child"][0] = 0
    PixelModel(forest, "random-forest", "default", list("abc"), list("xyz"), None, None).save(tmp_path)
    with pytest.raises(RszooError, match="damaged"):
        load_model(tmp_path)


def test_back_propagation_matches_autograd():
    random = np.random.default_rng(0)
    weights, inputs, error = (
        random.normal(size=4 * 3 + 2 * 5),
        random.normal(size=(3, 7)),
        random.normal(size=(2, 7)),
    )
    leaf = torch.tensor(weights, requires_grad=True)
    first, second = split_layers(leaf, 3, 4)
    outputs = second[:, :-1] @ torch.sigmoid(first @ torch.tensor(inputs)) + second[:, -1:]
    (outputs * torch.tensor(error)).sum(0).mean().backward()
    layers = split_layers(weights, 3, 4)
    assert backward(layers, inputs, forward(np, layers, inputs)[0], error) == pytest.approx(leaf.grad.numpy())


@pytest.mark.parametrize("method", ["bpn-edbd", "bpn"])
def test_the_default_network_learns_what_no_plane_separates(method):
    points = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    classifier = create_classifier(method, max_epochs=50)
    assert cross_val_score(classifier, points, points.prod(1) > 0, cv=2, error_score="raise").min() > 0.92


def test_rough_hidden_units_keep_their_bound():
    sums = np.concatenate([np.linspace(-120, 120, 200_001), [-1e20, 1e20]], dtype="f4")
    rough = screening.rough_hidden(np.array([[1, 0]], "f4"), np.stack([sums, np.ones_like(sums)]))
    assert abs(rough - (1 + np.tanh(sums / 2)) / 2).max() < screening._SIGMOID_ERROR


def test_screening_never_changes_a_class():
    network, unseen = create_classifier(max_epochs=30).fit(*blobs(300, 1)), blobs(100_000, 2)[0]
    screened = network.predict(unseen)
    network.arrays_["lead"][:] = np.inf
    exact = network.predict(unseen)
    network.arrays_["lead"][:] = 0
    assert (screened == exact).all()
    assert (network.predict(unseen) != exact).any()


def test_the_paper_preset_is_the_papers_network_under_edbd():
    features, labels = blobs(30, 1)
    ours = create_classifier("bpn-edbd", "paper", max_epochs=1).fit(features, labels)
    random = np.random.default_rng(0)
    weights = torch.tensor(random.uniform(-1, 1, 2 * 4 + 3), requires_grad=True)
    inputs = torch.tensor(0.1 + 0.8 * (features - features.min(0)) / np.ptp(features, axis=0)).double()
    optimizer = EDBD([weights])
    for index in random.permutation(30):
        first, second = weights[:8].view(2, 4), weights[8:]
        output = torch.sigmoid(
            second[:2] @ torch.sigmoid(first[:, :3] @ inputs[index] + first[:, 3]) + second[2]
        )
        optimizer.zero_grad()
        ((output - (0.1, 0.5, 0.9)[labels[index]]) ** 2 / 2).backward()
        optimizer.step()
    found = np.concatenate([ours.arrays_[name].ravel() for name in ("first", "second")])
    assert found == pytest.approx(weights.detach().numpy(), abs=1e-4)


def test_paper_networks_fitted_together_equal_those_fitted_alone():
    jobs = [
        (create_classifier("bpn-edbd", preset, seed, max_epochs=epochs), *blobs(count, seed))
        for preset, seed, epochs, count in [
            ("paper", 1, 9, 30),
            ("paper-converged", 2, 6, 48),
            ("paper", 3, 1, 21),
        ]
    ]
    alone = [copy.deepcopy(network).fit(X, y) for network, X, y in jobs]
    jobs[0][0].fit_together(jobs)
    assert len({len(network.history_) for network in alone}) > 1
    for (network, *_), expected in zip(jobs, alone, strict=True):
        assert network.history_ == expected.history_
        np.testing.assert_equal(network.arrays_, expected.arrays_)


@pytest.mark.parametrize(("bands", "hidden"), [(3, 2), (4, 3), (5, 3)])
def test_the_paper_preset_has_the_papers_shape_and_stop(bands, hidden):
    labels = np.arange(90) % 3
    paper = create_classifier("bpn-edbd", "paper").fit(np.tile(labels, (bands, 1)).T, labels)
    assert (paper.arrays_["first"].shape, paper.arrays_["second"].shape) == (
        (hidden, bands + 1),
        (1, hidden + 1),
    )
    *earlier, last = (row["loss"] for row in paper.history_)
    assert last < 0.025 <= min(earlier, default=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "svm"}, "Choose from: bpn-edbd"),
        ({"method": "min-distance", "preset": "paper"}, "Unknown min-distance preset"),
        ({"depth": 2}, "Unknown setting 'depth'"),
        ({"hidden": 2.5}, "hidden cannot be 2.5"),
        ({"hidden": 0}, "hidden must be above 0"),
        ({"method": "bpn", "lr": 1e30}, "diverged"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(RszooError, match=message):
        create_classifier(**arguments).fit(*blobs(30, 1))
