"""Scenes as users bring them, each through the command line and through Python."""

import csv
import functools
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest
from PIL import Image

import rszoo
from rszoo import RszooError
from rszoo.weights.description import describe
from tests.geodata import (
    read_raster,
)
from tests.scenes import (
    CLASSES,
    as_saved,
    class_folders,
    encoded,
    geotiff,
    texture,
    tinted,
    tiny_weights,
    write,
)

AWKWARD = ("<script>", "=1+1", "a_b&c")


def counts(found):
    return {row["name"]: row["images"] for row in found["classes"]}


def test_every_size_suffix_and_mode_is_scored(run, namer, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    forms = [
        ("a b.TIF", (256, 256), "CMYK", "TIFF", {}),
        ("é.JPEG", (247, 256), "RGB", "JPEG", {"exif": exif}),
        ("c.png", (600, 600), "P", "PNG", {}),
        ("d.webp", (40, 64), "RGBA", "WEBP", {}),
        ("a train.jp2", (64, 40), "RGB", "JPEG2000", {}),
    ]
    for seed, (name, size, mode, kind, options) in enumerate(forms):
        image = Image.fromarray(tinted(seed, size))
        image = image.quantize() if mode == "P" else image.convert(mode)
        write(tmp_path / "vue aérienne" / CLASSES[seed % 3] / name, encoded(image, kind, **options))
    report = run("evaluate", namer, data=tmp_path)
    assert (report["samples"], report["oa"]) == (5, 1)


@pytest.mark.parametrize(("dtype", "bands"), [("uint16", 1), ("float32", 3), ("uint16", 4), ("float32", 13)])
def test_deep_values_and_every_band_survive(run, tmp_path, dtype, bands):
    for index in range(4):
        write(
            tmp_path / "ab"[index % 2] / f"{index}.tif", geotiff(np.full((8 + index, 8, bands), 3000, dtype))
        )
    found = run("check", tmp_path)
    assert (found["bands"], found["value_range"]) == ({f"{bands}-band {dtype}": 4}, [3000, 3000])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])  # GDAL tags the fourth band of the first as alpha
def test_a_fourth_band_is_learned_with_statistics_of_the_training_part(run, backbone, tmp_path, dtype):
    def encode(offset):
        return lambda pixels: geotiff(np.dstack([pixels, pixels[..., 0] // 4 + offset]).astype(dtype))

    class_folders(tmp_path / "data/train", 3, encode=encode(1))
    class_folders(tmp_path / "data/test", 1, seed=1, encode=encode(150))
    run("train", backbone, data=tmp_path / "data", out=tmp_path / "out", recipe="probe")
    stored = describe(rszoo.create_model(tmp_path / "out")).preprocessing
    infrared = np.mean([read_raster(file)[3] for file in tmp_path.glob("data/train/*/*.tif")])
    assert (stored.bands, stored.dtype) == (4, dtype)
    assert stored.mean[3] * stored.value_max == pytest.approx(infrared, rel=1e-3)


def test_other_bands_and_ranges_name_their_option(run, namer, tmp_path):
    def encode(pixels):
        return geotiff(np.dstack([pixels[..., :2], pixels, pixels]).astype("uint16") * 40)

    evaluate = functools.partial(run, "evaluate", namer, data=class_folders(tmp_path, 1, encode=encode))
    with pytest.raises(RszooError, match=r"8 bands.*takes 3.*--bands"):
        evaluate()
    with pytest.raises(RszooError, match=r"uint16 values from .* 0 to 255.*--scale"):
        evaluate(bands=[3, 4, 5])
    assert evaluate(bands=[3, 4, 5], scale=0.025)["oa"] == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("red/cut.png", lambda: encoded(texture(7))[:400], "red/cut.png"),
        ("red/none.png", bytes, "red/none.png is empty"),
        ("red/huge.png", lambda: encoded(Image.new("1", (8193, 8193))), "8193×8193.*limit"),
        ("lake/a.png", lambda: texture(77), "'lake' .* fewer than two"),
        ("lake/notes.txt", bytes, "'lake' of .* has no images"),
    ],
)
def test_a_faulty_set_is_named_before_any_work(run, backbone, tmp_path, name, content, message):
    data, out = class_folders(tmp_path / "data", 2), tmp_path / "out"
    write(data / name, content())
    with pytest.raises(RszooError, match=message):
        run("check", data)
    for command in ("train", "benchmark"):
        with pytest.raises(RszooError, match=message):
            run(command, backbone, data=data, out=out)
    assert not out.exists()


def test_a_single_class_is_named(run, tmp_path):
    with pytest.raises(RszooError, match="one class, 'blue'"):
        run("check", class_folders(tmp_path, 2, classes=CLASSES[:1]))


def test_clutter_wrappers_and_parts_are_not_classes(run, tmp_path):
    inner = tmp_path / "UCMerced_LandUse/Images"
    for seed, part in enumerate(("train", "valid", "test")):
        class_folders(inner / part, 3 - seed, seed)
    for name in (".DS_Store", "train/red/Thumbs.db", "train/red/._a.jpg", "readme.txt"):
        write(inner / name, b"junk")
    for name in ("__MACOSX/red/a.png", "train/red/.ipynb_checkpoints/a.png"):
        write(inner / name, texture(1))
    expected = [{"name": name, "images": 6, "train": 3, "val": 2, "test": 1} for name in CLASSES]
    assert run("check", tmp_path)["classes"] == expected


def test_test_classes_go_by_name(run, namer, tmp_path):
    shutil.rmtree(class_folders(tmp_path, 2) / "blue")
    (tmp_path / "dense_residential").rename(tmp_path / "DenseResidential")
    report = run("evaluate", namer, data=tmp_path)
    assert (report["samples"], report["oa"]) == (4, 1)
    write(tmp_path / "lake/a.png", texture(77))
    with pytest.raises(RszooError, match="does not know the class 'lake'"):
        run("evaluate", namer, data=tmp_path)


def test_copies_are_reported_kept_together_and_never_scored_after_training(run, backbone, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    for seed in range(12):
        pixels, file = tinted(seed, (96, 96)), data / CLASSES[seed % 3] / f"{seed}.png"
        write(file, pixels)
        write(file.with_suffix(".jpg"), encoded(np.rot90(pixels[:, :: (-1) ** seed]), "JPEG", quality=85))
    assert len(run("check", data)["duplicates"]) == 12
    run("train", backbone, data=data, out=out, recipe="probe", train_ratio=0.5)
    with (out / "split.csv").open(encoding="utf-8-sig") as file:
        assert len({(row["path"][:-4], row["split"]) for row in csv.DictReader(file)}) == 12
    report = run("evaluate", out, data=data)
    assert (report["samples"], report["left_out"]) == (12, 12)


@pytest.mark.parametrize("separator", [";", "\t", " "])
def test_a_table_as_spreadsheets_save_it(run, tmp_path, separator):
    files = [file.relative_to(tmp_path) for file in class_folders(tmp_path, 2).glob("*/*.png")]
    rows = [("PATH", "Label"), *((file, file.parent) for file in files)]
    assert counts(run("check", write(tmp_path / "labels.csv", as_saved(rows, separator)))) == dict.fromkeys(
        CLASSES, 2
    )


def test_an_output_never_replaces_an_input_or_another_run(run, backbone, namer, tints, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "data"), "zip", tints)
    for command in ("train", "evaluate", "benchmark"):
        with pytest.raises(RszooError, match="is a file"):
            run(command, namer, data=archive, out=archive)
    with pytest.raises(RszooError, match="already holds"):
        run("train", backbone, data=tints, out=namer)


def test_scene_classes_stay_text(run, backbone, tmp_path):
    out = tmp_path / "out"
    run("train", backbone, data=class_folders(tmp_path / "data", 3, classes=AWKWARD), out=out, recipe="probe")
    assert describe(rszoo.create_model(out)).class_names == AWKWARD
    assert "&lt;script&gt;" in (out / "report.html").read_text()
    with (out / "split.csv").open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]


def test_an_unreachable_hub_is_named(run, hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(RszooError, match=r"^timm/eurosat-rgb is not in the cache.*cannot be reached"):
        run("check", "eurosat")


def test_a_changed_image_is_read_again(run, namer, tmp_path):
    assert run("evaluate", namer, data=class_folders(tmp_path, 2))["oa"] == 1
    write(tmp_path / "red/0.png", tinted(0))
    assert run("evaluate", namer, data=tmp_path)["oa"] == 5 / 6


def test_an_archive_that_leads_out_is_refused(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../red/a.png", b"")
    with pytest.raises(RszooError, match="leads out"):
        run("check", tmp_path / "a.zip")


def test_a_changed_recipe_or_set_of_weights_makes_a_new_record(run, tints, tmp_path):
    def records(model, size):
        run("benchmark", model, data=tints, repeats=1, image_size=size, out=tmp_path / "out")
        return len(list((tmp_path / "out").rglob("*.json")))

    first, second = (tiny_weights(tmp_path / str(seed) / "tiny", seed) for seed in (0, 1))
    assert [records(first, 32), records(first, 32), records(first, 48), records(second, 32)] == [1, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "given", "limit"),
    [("red/ortho.tif", ".", "2 GiB"), ("labels.csv", "labels.csv", "512 MiB")],
)
def test_a_file_past_the_limit_is_refused_unread(run, tmp_path, name, given, limit):
    with (class_folders(tmp_path, 2) / name).open("wb") as file:
        file.truncate(2**31 + 1)  # sparse, so it takes no room
    tracemalloc.start()
    try:
        with pytest.raises(RszooError, match=f"{name} is over the limit of {limit}"):
            run("check", tmp_path / given)
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()
        (tmp_path / name).unlink()
