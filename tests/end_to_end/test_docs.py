"""The manual's examples. Python blocks and rszoo commands run, in order, on generated files."""

import importlib
import os
import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import typer.main
from affine import Affine

from rszoo.cli import build_app
from tests.geodata import LEFT, TOP, square, write_raster, write_vectors
from tests.scenes import encoded, tinted, write
from tests.sentinel import write_safe

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
QUICK = ("README", "contributing", "evaluation", "kernels", "leaderboard", "prediction", "weights", "map")
TUTORIALS = ("folder", "network")  # they run by default too, but need the Hub
# These upload, download a data set, or are the commands of a long measurement. Their words are only checked.
NOT_RUN = re.compile(
    r"publish|--help|--suite|--data (ucm|aid|eurosat|data/ucm-jpeg)\b"
    r"|statlog|SCENE|compare|--train-ratio"
)


def examples(page):
    """Python source, and the words of each rszoo command."""
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        if language == "python":
            yield text
        elif language in ("sh", "console"):
            for name, value in re.findall(r"^(\w+)=(\S+)$", text, re.M):
                text = text.replace(f"${name}", value)
            for line in re.findall(r"(?:^|^\$ |&& )rszoo ([^&\n]*)", text, re.M):
                yield shlex.split(line, comments=True)


@pytest.mark.parametrize("page", PAGES)
def test_commands_name_real_options(page):
    for words in (example for example in examples(page) if isinstance(example, list)):
        command = typer.main.get_command(build_app())
        while words[0] in getattr(command, "commands", ()):
            command, words = command.commands[words[0]], [*words[1:], ""]
        options = {name for parameter in command.params for name in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= options, words
        assert "--help" in words or not hasattr(command, "commands"), words


@pytest.fixture
def workspace(tmp_path, monkeypatch, tints, namer, page, request):
    text = (ROOT / page).read_text()
    for name in ("my_scenes", "other_scenes", "UCMerced_LandUse/Images"):
        shutil.copytree(tints, tmp_path / name)
    min(tmp_path.glob("UCMerced_LandUse/Images/*")).rename(tmp_path / "UCMerced_LandUse/Images/harbor")
    rows = (f"{path.relative_to(tints)},{n % 2},{n // 2 % 2}" for n, path in enumerate(tints.glob("*/*")))
    (tmp_path / "my_labels.csv").write_text("\n".join(["path,trees,water", *rows]))
    (tmp_path / "mynet.py").write_text(next(examples("docs/tutorials/network.md")))
    if not re.search(r"train.*runs/mine", text):
        shutil.copytree(namer, tmp_path / "runs/mine")
    if "leipzig" in text:
        for path in (request.getfixturevalue("real_data") / "sentinel2_leipzig").iterdir():
            (tmp_path / path.name).symlink_to(path)
    if "PRODUCT.SAFE" in text:
        write_safe(tmp_path, side=132).rename(tmp_path / "PRODUCT.SAFE")
        shapes = [square(column, row, 4) for column in (4, 34) for row in (10, 22, 36)]
        write_vectors(tmp_path / "fields.gpkg", shapes, {"crop": list("aaabbb")})
    shutil.copytree(ROOT / "benchmarks/results", tmp_path / "results")
    (tmp_path / "path/to").mkdir(parents=True)
    (tmp_path / "path/to/rszoo").symlink_to(ROOT)
    for name in ("tiles/a.jpg", "scene.jpg"):
        write(tmp_path / name, encoded(tinted(0), "JPEG"))
    pixels = np.moveaxis(tinted(0, (300, 300)), 2, 0)
    write_raster(tmp_path / "ortho.tif", pixels, transform=Affine(0.3, 0, LEFT, 0, -0.3, TOP))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path[:])  # a network's folder is added to it


def runnable():
    for page in PAGES:
        if any(
            isinstance(example, str) or not NOT_RUN.search(" ".join(example)) for example in examples(page)
        ):
            marks = [pytest.mark.hub] + [pytest.mark.slow] * (Path(page).stem not in TUTORIALS)
            yield pytest.param(page, marks=() if Path(page).stem in QUICK else marks)


@pytest.mark.parametrize("page", list(runnable()))
def test_examples_run(page, workspace, cli, monkeypatch):
    import timm.models

    importlib.import_module("rszoo.models")  # before registration is switched off
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.setattr(
        timm.models, "register_model", lambda entry_point: entry_point
    )  # it would stay for good
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page, "exec"), vars(module))
        elif not NOT_RUN.search(" ".join(example)):
            result = cli(*example)
            assert result.code == 0, f"{example}{os.linesep}{result.err}"
