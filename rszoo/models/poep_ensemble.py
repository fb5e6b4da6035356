"""POEP's second form: the frozen features of several backbones, classified by trees.

See docs/models/poep.md.
"""

from collections.abc import Sequence
from typing import Any

import torch
from timm.models import generate_default_cfgs, register_model
from torch import Tensor, nn

from rszoo.errors import RszooError, unknown
from rszoo.layers.reduction import AttentiveReduction, margins
from rszoo.layers.trees import Trees
from rszoo.models._saved import saved_source
from rszoo.models.base import Network
from rszoo.models.builder import WeightsUnreachable, backbone_cfg, build, requested_cfg
from rszoo.models.factory import create_model, stored_arguments
from rszoo.ops.backends import no_autocast
from rszoo.weights.bundled import scene_weights

BACKBONES = ("alexnet", "vgg16", "resnet50")
# The say of each voter. A lone tree is nearly always certain, so with half of the say it would always win.
VOTES = {"vote": {"tree": 1 / 3, "forest": 2 / 3}, "tree": {"tree": 1.0}, "forest": {"forest": 1.0}}
FOREST_SIZE, LEAF_SIZE = 200, 4
_FLOOR = 1e-6  # of a probability, so that its logarithm is finite


class TreeClassifier(nn.Module):
    """From features to log-probabilities. It learns by `fit`, not by gradients."""

    def __init__(self, features: int, classes: int, kind: str) -> None:
        super().__init__()
        if classes < 2:
            raise RszooError("poep_ensemble needs at least two classes.")
        self.votes, self.temperature = VOTES[kind], 1.0
        self.reduction = AttentiveReduction(features, classes)
        self.voters: Any = nn.ModuleDict({name: Trees(classes) for name in self.votes})

    def forward(self, x: Tensor) -> Tensor:
        with no_autocast(x):
            leads = margins(self.reduction(x))
            shares = torch.stack([say * self.voters[name](leads) for name, say in self.votes.items()]).sum(0)
            # A comparison with NaN is false, so the trees alone would hide it behind a confident answer.
            return (shares.clamp(min=_FLOOR).log() / self.temperature).log_softmax(1) + 0 * leads

    def fit(self, features: Tensor, labels: Tensor, seed: int = 0) -> dict[str, float]:
        """Learn from (N, D) features and their class numbers. Returns the forest's out-of-bag error.

        That error is optimistic: the attention weights have seen every label.
        """
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.tree import DecisionTreeClassifier

        features, labels = torch.as_tensor(features), torch.as_tensor(labels).long().cpu()
        self._check(features, labels)
        # Held-out scores err as those of new images will. Fitted ones show the trees what a clear lead
        # means, which a small training set may never reach otherwise.
        leads = margins(torch.cat(self.reduction.fit(features, labels, seed))).cpu().numpy()
        targets = labels.repeat(2).numpy()
        rarest = int(labels.unique(return_counts=True)[1].min())
        settings = {"min_samples_leaf": max(1, min(LEAF_SIZE, rarest // 4)), "random_state": seed % 2**32}
        details = {}
        if "tree" in self.voters:
            tree = DecisionTreeClassifier(**settings).fit(leads, targets)
            self.voters["tree"].adopt([tree], tree.classes_)
        if "forest" in self.voters:
            forest = RandomForestClassifier(FOREST_SIZE, oob_score=True, **settings).fit(leads, targets)
            self.voters["forest"].adopt(forest.estimators_, forest.classes_)
            out_of_bag = forest.classes_[forest.oob_decision_function_.argmax(1)]
            details["oob_error"] = float((out_of_bag != targets)[: len(labels)].mean())
        return details

    def _check(self, features: Tensor, labels: Tensor) -> None:
        width, classes = self.reduction.projection.shape
        if labels.ndim != 1 or len(labels) < 2 or features.shape != (len(labels), width):
            raise RszooError(
                f"fit needs two or more labels, and {width} features for each;"
                f" got shapes {tuple(labels.shape)} and {tuple(features.shape)}."
            )
        if labels.min() < 0 or labels.max() >= classes:
            raise RszooError(f"fit needs labels from 0 to {classes - 1}.")
        if not all(bound.isfinite() for bound in features.aminmax()):
            raise RszooError("fit was given features that are NaN or infinite.")


class POEPEnsemble(Network):
    """The covariance vectors of the backbones, joined. `forward_features` gives that vector, not a map.

    Args:
        backbones: Some of "alexnet", "vgg16" and "resnet50", as a list or separated by commas.
        classifier: "tree", "forest", or "vote" for both.
        temperature: Divides the logarithms of the votes. Training sets it.
    """

    second_order = True

    def __init__(
        self,
        backbones: str | Sequence[str],
        load: dict[str, Any],
        classifier: str = "vote",
        num_classes: int = 0,
        in_chans: int = 3,
        temperature: float = 1.0,
    ) -> None:
        super().__init__()
        names = [name.strip() for name in backbones.split(",")] if isinstance(backbones, str) else backbones
        for name in names or [""]:
            if name not in BACKBONES:
                raise unknown("backbone", name, BACKBONES)
        if classifier not in VOTES:
            raise unknown("classifier", classifier, VOTES)
        self.kind, self.feature_info = classifier, []
        members: dict[str, Any] = {}
        for name in sorted(set(names), key=BACKBONES.index):
            members[name] = create_model(f"poep_{name}", num_classes=0, in_chans=in_chans, **load)
        self.members = nn.ModuleDict(members)
        self.model_args: dict[str, Any] = {"backbones": list(members), "classifier": classifier}
        self.num_features = sum(member.head_hidden_size for member in members.values())
        self.add_head(num_classes, 0.0, nn.Identity(), self.num_features)
        if temperature != 1:
            self.set_temperature(temperature)

    def set_temperature(self, temperature: float) -> None:
        self.model_args["temperature"] = vars(self.classifier)["temperature"] = temperature

    def new_classifier(self) -> nn.Module:
        return TreeClassifier(self.num_features, self.num_classes, self.kind)

    def stages(self, x: Tensor) -> list[Tensor]:
        return [torch.cat([member(x) for member in self.members.values()], 1)]

    def class_scores(self, *maps: Tensor) -> Tensor:
        """From each member's map to the scores that the trees read. Unlike votes, these have a gradient."""
        members: Any = self.members.values()
        features = [member.forward_head(x) for member, x in zip(members, maps, strict=True)]
        return self.get_submodule("classifier.reduction")(torch.cat(features, 1))


# Each member loads its own weights. These entries give the preprocessing, which all of them share.
_IMAGENET = backbone_cfg("vgg16.tv_in1k", "POEP", first_conv=None, classifier="classifier", num_classes=0)
default_cfgs = generate_default_cfgs(
    {
        "poep_ensemble.tv_in1k": _IMAGENET,
        "poep_ensemble.no_alexnet": _IMAGENET,
        **scene_weights(_IMAGENET, "poep_ensemble.ucm", classes=21, size=224),
    }
)


@register_model
def poep_ensemble(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Covariance features of AlexNet, VGG16 and ResNet50, classified by a tree and a random forest."""
    if kwargs.get("features_only"):
        raise RszooError("poep_ensemble has no feature maps. Use those of poep_vgg16 or another member.")
    config = requested_cfg("poep_ensemble", kwargs)
    source = saved_source(config.to_dict())
    saved = bool(config.file or config.state_dict or source)
    kwargs.setdefault("backbones", BACKBONES[1:] if config.tag in ("no_alexnet", "ucm") else BACKBONES)
    if pretrained and source:  # timm's registry holds no arguments
        kwargs.setdefault("temperature", stored_arguments(source).get("temperature", 1.0))
    load: dict[str, Any] = {"pretrained": pretrained and not saved}
    if kwargs.get("cache_dir"):
        load["cache_dir"] = kwargs["cache_dir"]
    try:
        return build(POEPEnsemble, "poep_ensemble", pretrained and saved, load=load, **kwargs)
    except WeightsUnreachable as error:
        raise RszooError(f"{error} To leave AlexNet out, use the model poep_ensemble.no_alexnet.") from error
