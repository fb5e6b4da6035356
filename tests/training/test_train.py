import csv
import json
import shutil

import numpy as np
import pytest
import timm
import torch

import rszoo
from rszoo import RszooError
from rszoo.training.recipes import RECIPES
from rszoo.weights.description import describe
from tests.scenes import CLASSES, class_folders, geotiff, texture, write

QUICK = {"image_size": 32, "epochs": 6, "batch_size": 6, "learning_rate": 5e-3}


def parts(folder):
    with (folder / "split.csv").open(encoding="utf-8-sig") as file:
        return {row["path"]: row["split"] for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def trained(backbone, tints, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "mine"
    return out, rszoo.train(backbone, tints, out, **QUICK)


def test_a_run_leaves_a_model_that_describes_itself(trained):
    out, report = trained
    assert (report["oa"], report["samples"]) == (1, 6)
    visible = {path.name for path in out.glob("[!.]*")}
    assert visible == {"config.json", "model.safetensors", "README.md", "run.json", "split.csv"} | {
        "curves.png",
        "predictions.csv",
        "report.html",
        "report.json",
    }
    assert describe(rszoo.create_model(out)).class_names == CLASSES


def test_the_same_command_returns_the_finished_run_and_another_is_refused(trained, backbone, tints, cli):
    out, report = trained
    before = (out / "model.safetensors").stat().st_mtime_ns
    command = ["train", backbone, "--data", tints, "--out", out, "--json"]
    command += [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]
    assert json.loads(cli(*command).out) == report
    assert "another run, with a different seed" in cli(*command, "--seed", 1).err
    assert (out / "model.safetensors").stat().st_mtime_ns == before


def test_other_peoples_folders_are_refused(backbone, tints, tmp_path):
    write(tmp_path / "README.md", b"mine")
    for out, message in (
        (tmp_path, "already holds README"),
        (tints / "out", "lies in the data"),
        (backbone, "holds"),
    ):
        with pytest.raises(RszooError, match=message):
            rszoo.train(backbone, tints, out)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]


def test_evaluate_leaves_out_the_training_images_and_their_copies(trained, tints, tmp_path):
    from PIL import Image

    out, report = trained
    data = shutil.copytree(tints, tmp_path / "data")
    seen = next(path for path, part in parts(out).items() if part == "train")
    Image.open(data / seen).rotate(90).save(data / seen.replace(".png", "-copy.jpg"), quality=90)
    again = rszoo.evaluate(out, data, tmp_path / "report")
    assert (again["samples"], again["left_out"], again["confusion"]) == (6, 25, report["confusion"])
    with pytest.raises(RszooError, match="report of another run"):
        rszoo.evaluate(out, data, out)


def test_training_on_from_a_model_remembers_what_it_saw(trained, tints, tmp_path):
    report = rszoo.train(trained[0], tints, tmp_path / "next", recipe="probe", train_ratio=0.2, seed=5)
    scored = {path for path, part in parts(tmp_path / "next").items() if part == "test"}
    assert report["left_out"] > 0
    assert all(parts(trained[0])[path] == "test" for path in scored)
    assert rszoo.evaluate(tmp_path / "next", tints)["samples"] == len(scored)


def test_labels_are_matched_by_name(trained, tmp_path, cli):
    data = class_folders(tmp_path / "data", 4, seed=3)
    shutil.rmtree(data / "blue")
    (data / "dense_residential").rename(data / "ZDense")
    assert "does not know the class 'ZDense'" in cli("evaluate", trained[0], "--data", data).err
    (data / "ZDense").rename(data / "Dense Residential")
    for tta in ("none", "rotations", "grid"):
        assert "OA 100.00%" in cli("evaluate", trained[0], "--data", data, "--tta", tta).out


def test_evaluate_takes_bands_and_a_scale(trained, tmp_path, cli):
    def encode(pixels):
        return geotiff(np.dstack([pixels[..., ::-1], pixels[..., 0]]).astype("uint16") * 40)

    command = ["evaluate", trained[0], "--data", class_folders(tmp_path, 3, seed=4, encode=encode), "--json"]
    assert "--bands" in cli(*command).err
    assert json.loads(cli(*command, "--bands", "3,2,1", "--scale", 0.025).out)["oa"] == 1


def test_training_images_are_recognised_among_more_bands(trained, tmp_path):
    def encode(pixels):
        return geotiff(np.dstack([pixels, texture(int(pixels.sum()))]))

    data = class_folders(tmp_path / "data", encode=encode)
    assert rszoo.evaluate(trained[0], data, tmp_path / "report", bands=[1, 2, 3])["left_out"] == 24
    with pytest.raises(RszooError, match="another run"):
        rszoo.evaluate(trained[0], data, tmp_path / "report", bands=[1, 2, 3], scale=1.01)


def test_multiband_statistics_come_from_the_training_part(backbone, tmp_path):
    def deep(offset):
        return lambda pixels: geotiff(
            np.dstack([pixels * np.uint16(30), pixels[..., 0] * np.uint16(0) + offset])
        )

    class_folders(tmp_path / "data/train", 8, encode=deep(3000))
    class_folders(tmp_path / "data/test", 2, seed=1, encode=deep(3001))
    assert rszoo.train(backbone, tmp_path / "data", tmp_path / "out", **QUICK)["samples"] == 6
    model = rszoo.create_model(tmp_path / "out")
    stored = describe(model).preprocessing
    assert (stored.bands, stored.dtype) == (4, "uint16")
    assert stored.mean[3] * stored.value_max == pytest.approx(3000, abs=0.01)
    in_timm = timm.create_model(f"local-dir:{tmp_path / 'out'}", pretrained=True)
    assert torch.equal(in_timm.conv1[0].weight, model.conv1[0].weight)


def test_mixed_kinds_of_image_are_named(backbone, tmp_path):
    write(class_folders(tmp_path / "data", 3) / "red/deep.tif", geotiff(texture(8).astype("uint16")))
    with pytest.raises(RszooError, match=r"3-band uint16, such as red/deep\.tif"):
        rszoo.train(backbone, tmp_path / "data", tmp_path / "out")


def test_class_names_stay_text(backbone, tmp_path):
    names = ("=1+1", "<script>", "a_b&c")
    rszoo.train(
        backbone, class_folders(tmp_path / "data", 4, classes=names), tmp_path / "out", recipe="probe"
    )
    assert describe(rszoo.create_model(tmp_path / "out")).class_names == tuple(sorted(names))
    assert "&lt;script&gt;" in (tmp_path / "out/report.html").read_text()
    assert not any(line.startswith("=") for line in (tmp_path / "out/split.csv").read_text().splitlines())


@pytest.fixture(scope="module")
def shuffled(tmp_path_factory):
    """Labels that say nothing, and each picture twice: a recipe that leaks would score far above a half."""
    root = tmp_path_factory.mktemp("shuffled")
    for index in range(100):
        for copy in (0, 1):
            write(root / "ab"[index % 2] / f"{index}-{copy}.png", texture(index))
    return root


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_learns_real_labels_and_scores_chance_on_shuffled_ones(
    recipe, backbone, tints, shuffled, tmp_path
):
    model = "test_resnet" if recipe == "scratch" else backbone
    settings = {"image_size": 32} if recipe == "probe" else {**QUICK, "learning_rate": 0.01}
    if recipe == "poep-paper":  # it starts from a fitted probe, which a constant rate of 0.01 throws about
        settings["learning_rate"] = 1e-3
    settings |= {"teacher": str(backbone)} if recipe == "distill" else {}
    run = {"recipe": recipe, "train_ratio": 0.5}
    assert (
        rszoo.train(
            model, tints, tmp_path / "real", **run, **settings | ({} if recipe == "probe" else {"epochs": 16})
        )["oa"]
        >= 0.8
    )
    settings |= {} if recipe == "probe" else {"batch_size": 25}
    assert 0.3 <= rszoo.train(model, shuffled, tmp_path / "shuffled", **run, **settings)["oa"] <= 0.7


def test_a_teacher_that_saw_test_images_takes_them_out(trained, backbone, tints, tmp_path):
    settings = {**QUICK, "epochs": 1, "teacher": str(trained[0])}
    report = rszoo.train(backbone, tints, tmp_path, recipe="distill", train_ratio=0.2, **settings)
    assert (report["samples"], report["left_out"]) == (6, 18)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "fine"}, "Unknown recipe"),
        ({"epoch": 3}, "Did you mean epochs"),
        ({"epochs": 0}, "at least one epoch"),
        ({"train_ratio": 80}, "such as 0.8"),
        ({"recipe": "probe", "epochs": 3}, "no epochs to set"),
        ({"model_args": {"colour": 1}}, "does not take the argument 'colour'"),
        ({**QUICK, "learning_rate": 1e30}, "diverged"),
    ],
)
def test_a_mistake_is_named(backbone, tints, tmp_path, options, message):
    with pytest.raises(RszooError, match=message):
        rszoo.train(backbone, tints, tmp_path / "out", **options)
