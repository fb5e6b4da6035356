import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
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


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """48 × 48 pixels in three upright stripes, with four labelled 4 × 4 squares in each, and a model."""
    from rszoo import pixels
    from tests.geodata import square, write_raster, write_vectors

    folder = tmp_path_factory.mktemp("scene")
    classes = ["crop", "forest", "water"]
    truth = np.broadcast_to(np.arange(48) // 16, (48, 48))
    means = np.array([[10, 20, 30], [30, 10, 20], [20, 30, 10], [5, 5, 9], [1, 9, 5]], "f4")
    values = means[:, truth] + np.random.default_rng(0).standard_normal((5, 48, 48), "f4")
    bands = ["green", "red", "nir", "dem", "ndvi"]
    shapes = [square(16 * index + 6, row, 4) for index in range(3) for row in (4, 16, 28, 40)]
    names = [name for name in classes for _ in range(4)]
    stack = write_raster(folder / "stack.tif", values, bands)
    labels = write_vectors(folder / "labels.gpkg", shapes, {"cover": names})
    model = pixels.train(stack, folder / "model", labels=labels, method="max-likelihood")["model"]
    class_map = pixels.classify(model, stack, folder / "map.tif")["map"]
    return SimpleNamespace(**locals())


@pytest.fixture
def quick_comparison(monkeypatch):
    """`pixels.compare` with four epochs, and tiny squares to time."""
    from rszoo.pixels import comparison, create_classifier

    def quick(method, preset, seed):
        return create_classifier(method, preset, seed, **({"max_epochs": 4} if "bpn" in method else {}))

    monkeypatch.setattr(comparison, "create_classifier", quick)
    monkeypatch.setattr(comparison, "_TIMED_SIDES", (8, 16))


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Open an HTML file in Chromium. The test fails if a script raises, or the page needs anything else."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def visit(path):
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert not faults


@pytest.fixture
def runs():
    """Runs with the given accuracies, on splits s0, s1, ... unless `splits` names them."""

    from rszoo.bench.records import Run

    def make(oas, splits=None, **changes):
        splits = splits or [f"s{index}" for index in range(len(oas))]
        fields = {"kappa": None, "train_images": 1680, "test_images": 420, "seconds": 1} | changes
        pairs = enumerate(zip(oas, splits, strict=True))
        return [Run(seed=seed, split=split, oa=oa, **fields) for seed, (oa, split) in pairs]

    return make
