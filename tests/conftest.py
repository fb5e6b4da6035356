import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from tests.hub_server import TOKEN, serving
from tests.scenes import class_folders, tint_model, tiny_weights

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers already fill the cores


def pytest_configure(config):
    """Only `-m gpu` sees a GPU. The other tests, and the processes that they start, are about the CPU."""
    if not re.search(r"(?<!not )\bgpu\b", config.option.markexpr):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["RSZOO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder that RSZOO_TEST_DATA names."""
    folder = os.environ.get("RSZOO_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RSZOO_TEST_DATA does not name a folder")
    return Path(folder)


@pytest.fixture
def cli(capsys):
    """Run a command in this process; gives .code, .out and .err."""
    from rszoo.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def point_hub_at(monkeypatch, tmp_path):
    import huggingface_hub

    def point(url):
        settings = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_TOKEN_PATH": str(tmp_path / "no-token"),
            "HF_HUB_DISABLE_XET": True,
        }
        for key, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, key, value)
        monkeypatch.setenv("HF_TOKEN", TOKEN)

    return point


@pytest.fixture
def hub(point_hub_at):
    with serving() as server:
        point_hub_at(server.url)
        yield server


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU, and -m gpu")
    if item.get_closest_marker("hub"):
        import huggingface_hub

        try:
            huggingface_hub.hf_hub_download("timm/densenet121.tv_in1k", "model.safetensors")
        except OSError:
            pytest.skip("the Hugging Face Hub cannot be reached")


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return tiny_weights(tmp_path_factory.mktemp("weights") / "tiny")


@pytest.fixture(scope="session")
def tints(tmp_path_factory):
    """Class folders that any model can learn. Tests must not change them."""
    return class_folders(tmp_path_factory.mktemp("data") / "tints")


@pytest.fixture(scope="session")
def namer(tmp_path_factory):
    """A trained model for `tints` and `tinted`, whose scenes are 32 px and 960 m wide."""
    return tint_model(tmp_path_factory.mktemp("weights") / "namer", scene_pixels=32, scene_metres=960.0)
