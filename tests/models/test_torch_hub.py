"""Against a stand-in for the Hub on loopback, through the real client."""

import json
import shutil
import socket

import huggingface_hub
import pytest
import timm
import torch

import rszoo
from rszoo import RszooError
from rszoo.weights.bundled import scene_weights
from tests.scenes import texture


def test_an_unreachable_hub_is_one_message(point_hub_at, cli, backbone, tints, tmp_path):
    with socket.socket() as deaf:  # bound, and never listening
        deaf.bind(("127.0.0.1", 0))
        point_hub_at(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        out = ("--out", tmp_path / "out")
        for command, start in (
            (
                ("benchmark", "rdn_cbam", "--data", tints, *out),
                "timm/densenet121.tv_in1k is not in the cache",
            ),
            (("benchmark", "rdn", "--data", "ucm", *out), "torchgeo/ucmerced is not in the cache"),
            (("publish", backbone, "someone/tiny"), "someone/tiny could not be uploaded"),
        ):
            result = cli(*command)
            assert result.code == 1
            assert result.err.startswith(f"Error: {start}")
            assert result.err.count("\n") == 1


def test_a_published_model_loads_here_in_timm_and_then_from_the_cache(hub, cli, backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "run")
    for private_file in ("split.csv", "report.html"):
        (folder / private_file).write_text("my images")
    result = json.loads(cli("publish", folder, "someone/tiny", "--json").out)
    repository = hub.repositories["someone/tiny"]
    assert repository["private"] and result["private"]
    assert sorted(repository["files"]) == ["README.md", "config.json", "model.safetensors"]
    assert 'create_model("hf-hub:someone/tiny")' in repository["files"]["README.md"].decode()

    ours, theirs = rszoo.create_model(result["model"]), timm.create_model(result["model"], pretrained=True)
    with pytest.raises(RszooError, match="has no someone/else"):
        rszoo.create_model("hf-hub:someone/else")
    hub.shutdown()
    hub.server_close()
    for model in (ours, theirs, cached := rszoo.create_model(result["model"])):
        assert torch.equal(model.fc.weight, rszoo.create_model(backbone).fc.weight)
    assert cached.description.class_names == ("cat", "dog")


def test_nothing_goes_to_a_public_repository_unasked(hub, backbone):
    hub.repositories["someone/open"] = {"private": False, "files": {}}
    with pytest.raises(RszooError, match=r"is public.*--public"):
        rszoo.publish(backbone, "someone/open")
    assert not hub.repositories["someone/open"]["files"] and not hub.objects
    for name in ("someone/open", "someone/new"):
        assert not rszoo.publish(backbone, name, public=True)["private"]
        assert hub.repositories[name]["files"] and not hub.repositories[name]["private"]


def test_a_folder_without_a_card_gets_one(hub, backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "run", ignore=shutil.ignore_patterns("README.md"))
    rszoo.publish(folder, "someone/tiny")
    card = huggingface_hub.ModelCard(hub.repositories["someone/tiny"]["files"]["README.md"].decode())
    assert card.data.library_name == "timm" and "cat, dog" in card.text


def test_refusals_name_their_cause(hub, backbone, tmp_path, monkeypatch):
    damaged = shutil.copytree(backbone, tmp_path / "run")
    (damaged / "model.safetensors").write_bytes(b"cut")
    for folder, name, message in (
        (backbone, "tiny", "owner/name"),
        ("resnet50", "someone/tiny", "not a model folder"),
        (damaged, "someone/tiny", "cannot be loaded"),
    ):
        with pytest.raises(RszooError, match=message):
            rszoo.publish(folder, name)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(RszooError, match=r"Invalid credentials.*token"):
        rszoo.publish(backbone, "someone/tiny")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(RszooError, match="hf auth login"):
        rszoo.publish(backbone, "someone/tiny")
    assert not hub.repositories


def test_shipped_weights_can_move_to_the_hub(hub):
    rszoo.publish("rszoo_fast.ucm", "someone/fast")
    base = timm.get_pretrained_cfg("rszoo_fast")
    (entry,) = scene_weights(base, "rszoo_fast.ucm", classes=21, size=144, hub="someone/fast").values()
    moved = rszoo.create_model("rszoo_fast", pretrained=True, pretrained_cfg=entry)
    answers = [
        rszoo.Classifier(m).predict(texture(0)) for m in ("rszoo_fast.ucm", "hf-hub:someone/fast", moved)
    ]
    assert answers[0] == answers[1] == answers[2]
