"""What downloads make of the Hub's faults, offline mode and the cache, against a stand-in on loopback."""

import shutil
from dataclasses import replace

import huggingface_hub
import pytest

from rszoo import RszooError
from rszoo.data.sources import catalogue, open_scenes
from rszoo.hub import download, require
from tests.scenes import CLASSES, write_parquet

NAME = "someone/scenes"


@pytest.fixture(autouse=True)
def pauses(hub, monkeypatch):
    """The waits between retries, both rszoo's and the client's, which are not sat through."""
    hub.repositories[NAME] = {"private": False, "files": {"a.zip": b"content", "README.md": b"About"}}
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    return waits


def unplug(hub):
    hub.shutdown()
    hub.server_close()


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_fault_does_not_stop_a_download(hub, status):
    hub.faults += [(status, {})] * 2
    assert download(NAME, "a.zip").read_bytes() == b"content"


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([(404, {"X_Error_Code": "RevisionNotFound"})], "has no branch, tag or commit 'v2'"),
        ([(401, {"X_Error_Message": "Invalid credentials in Authorization header"})], "Invalid cred.*token"),
        ([(403, {"X_Error_Code": "GatedRepo"})], "private or gated"),
        ([(503, {})] * 3, "cannot be reached: .*503"),
        ([None, *[(503, {})] * 20], "download of a.zip from someone/scenes failed: .*503"),
        ([None, None, *[(500, {})] * 20], "download of a.zip from someone/scenes failed: .*500"),
    ],
)
def test_each_refusal_has_its_own_message(hub, faults, message):
    hub.faults += faults
    with pytest.raises(RszooError, match=message):
        download(NAME, "a.zip", "v2")


def test_offline_mode_uses_the_cache_and_asks_nothing(hub, monkeypatch):
    cached = download(NAME, "a.zip")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    hub.faults.append(None)
    assert download(NAME, "a.zip") == cached
    with pytest.raises(RszooError, match="someone/scenes is not in the cache, and HF_HUB_OFFLINE"):
        require(NAME, "README.md")
    assert hub.faults


def test_a_file_that_was_once_missing_is_not_waited_for(hub, pauses):
    with pytest.raises(RszooError, match=r"has no b\.zip"):
        download(NAME, "b.zip")
    unplug(hub)
    with pytest.raises(RszooError, match="cannot be reached"):
        download(NAME, "b.zip")
    assert not pauses


def test_a_cached_file_outlives_a_failing_proxy(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("the client passes a proxy's error on")

    cached = download(NAME, "a.zip")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    assert download(NAME, "a.zip") == cached


@pytest.fixture
def datasets(hub, monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", hub.url)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "prepared")
    return datasets


def test_a_cached_data_set_opens_at_once_without_the_hub(hub, datasets, tints, tmp_path, pauses):
    download(NAME, "README.md", repo_type="dataset")
    unplug(hub)
    with pytest.raises(RszooError, match="cannot be reached"):
        open_scenes(NAME)
    datasets.load_dataset(str(write_parquet(tmp_path / "scenes", tints)))
    (tmp_path / "prepared/scenes").rename(tmp_path / "prepared/someone___scenes")
    assert len(open_scenes(NAME)) == 30
    assert not pauses and not datasets.config.HF_HUB_OFFLINE


def test_a_repository_of_zipped_images_is_read_at_its_revision(datasets, tints, tmp_path, monkeypatch):
    images = shutil.copytree(tints, tmp_path / "images")
    (images / "metadata.csv").write_text("file_name,label\n" + "".join(f"{c}/0.png,{c}\n" for c in CLASSES))
    shutil.make_archive(str(tmp_path / "repository/train"), "zip", images)
    load, asked = datasets.load_dataset, []
    monkeypatch.setattr(
        datasets,
        "load_dataset",
        lambda _, revision: asked.append(revision) or load(str(tmp_path / "repository")),
    )
    entry = replace(catalogue.CATALOGUE["eurosat"], repository=NAME, revision="v2")
    monkeypatch.setitem(catalogue.CATALOGUE, "eurosat", entry)
    scenes = open_scenes("eurosat")
    assert (asked, scenes.class_names, scenes.imagery(0).pixels.shape) == (["v2"], CLASSES, (32, 32, 3))
