import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import rszoo
from rszoo import RszooError
from rszoo.data.sources import catalogue, open_scenes
from rszoo.data.survey import survey_scenes
from tests.scenes import CLASSES, class_folders, encoded, texture, write, write_parquet


def same(data, other):
    return survey_scenes(open_scenes(data)).digest == survey_scenes(open_scenes(other)).digest


def test_clutter_and_wrappers_change_nothing(tmp_path, tints):
    inner = shutil.copytree(tints, tmp_path / "Land Usé" / "Images")
    for name in (".DS_Store", "red/Thumbs.db", "red/._a.jpg", "readme.txt", "../docs/readme.txt"):
        write(inner / name, b"junk")
    for name in ("__MACOSX/red/a.png", "red/.ipynb_checkpoints/a.png", "../preview.png", "legend.png"):
        write(inner / name, texture(1))
    (inner / "red" / "loop").symlink_to(inner)
    assert same(tmp_path, tints)
    assert open_scenes(tmp_path).empty_classes == ()
    (inner / "red" / "loop").unlink()
    assert same(shutil.make_archive(str(tmp_path / "all"), "zip", tmp_path, "Land Usé"), tints)


def test_every_suffix_and_size_is_used(tmp_path):
    kinds = {"a b.TIF": "TIFF", "é.JPEG": "JPEG", "c.png": "PNG", "d.webp": "WEBP", "a train.jp2": "JPEG2000"}
    for number, (name, kind) in enumerate(kinds.items()):
        for label in (0, 1):
            write(tmp_path / str(label) / name, encoded(texture([number, label], (40 + number, 64)), kind))
    found = rszoo.check(tmp_path)
    assert (found["images"], len(found["sizes"]), found["problems"]) == (10, 5, [])


@pytest.mark.parametrize("val", ["val", "valid", "Validation"])
def test_parts_are_not_classes_and_spellings_merge(tmp_path, val):
    class_folders(tmp_path / "set" / "train", 2)
    class_folders(tmp_path / "set" / val, 1, seed=1)
    write(tmp_path / "set" / "test" / "Dense Residential" / "a.png", texture(9))
    scenes = open_scenes(tmp_path)
    assert scenes.class_names == CLASSES
    assert [len(scenes.part(part)) for part in ("train", "val", "test")] == [6, 3, 1]
    assert scenes.labels[scenes.part("test")].tolist() == [1]


def test_a_class_may_be_named_train(tmp_path):
    assert open_scenes(class_folders(tmp_path, 2, classes=("car", "train"))).class_names == ("car", "train")


def test_a_stray_folder_beside_the_parts_is_named(tmp_path):
    for part in ("train", "extra"):
        class_folders(tmp_path / part, 1)
    with pytest.raises(RszooError, match="beside them extra"):
        open_scenes(tmp_path)


def test_nested_classes_ask_which_level(tmp_path):
    class_folders(tmp_path / "water", 1, classes=("lake", "sea"))
    class_folders(tmp_path / "wood", 1, classes=("oak", "pine"))
    with pytest.raises(RszooError, match=r"/\*/\*' for the inner"):
        open_scenes(tmp_path)
    assert open_scenes(f"{tmp_path}/*").class_names == ("water", "wood")
    assert open_scenes(f"{tmp_path}/*/*").class_names == ("lake", "oak", "pine", "sea")


@pytest.mark.parametrize("outer", [("train_set", "test_set"), ("Images",)])
def test_folders_that_may_be_splits_or_wrappers_are_not_taken_for_classes(tmp_path, outer):
    for name in outer:
        class_folders(tmp_path / name, 1)
    write(tmp_path / "docs" / "figure.png", texture(0))
    with pytest.raises(RszooError, match="either could be the classes"):
        open_scenes(tmp_path)


def test_doubled_parts_single_inner_folders_and_parquet_metadata(tmp_path):
    import pyarrow.parquet

    for part in ("train", "test"):
        for name in ("-1", "1"):
            write(tmp_path / part / part / name / "images" / "a.png", texture(0))
    pyarrow.parquet.write_table(pyarrow.table({"note": ["a"]}), tmp_path / "metadata.parquet")
    scenes = open_scenes(tmp_path)
    assert (scenes.class_names, len(scenes.part("test"))) == (("-1", "1"), 2)


def test_a_varying_alpha_band_is_data_only_if_most_images_have_one(tmp_path):
    def soft(seed):
        return np.dstack([texture(seed), texture(seed + 1)[..., 0]])

    write(class_folders(tmp_path / "rgb", 2) / "red/soft.png", soft(0))
    for seed in range(4):
        write(tmp_path / "nir" / str(seed % 2) / f"{seed}.png", soft(seed))
    assert [rszoo.check(tmp_path / name)["bands"] for name in ("rgb", "nir")] == [
        {"3-band uint8": 7},
        {"4-band uint8": 4},
    ]


def test_an_archive_that_leads_out_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../red/a.png", encoded(texture(0)))
    with pytest.raises(RszooError, match="leads out"):
        open_scenes(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("start", "row"),
    [
        ("path,label\n", "{path},{label}\n"),
        ("\ufeffMy labels\r\n\r\nClass;File Name\r\n", "{label};{path}\r\n\r\n"),
        ("", "{path}\t{label}\n"),
        ("PATH LABEL\n", "{path}  {label}\n"),
    ],
)
def test_a_label_table_gives_the_folders_images(tmp_path, tints, start, row):
    shutil.copytree(tints, tmp_path / "images")
    files = sorted(tmp_path.rglob("*.png"))
    rows = "".join(row.format(path=file.relative_to(tmp_path), label=file.parent.name) for file in files)
    assert same(write(tmp_path / "labels.csv", (start + rows).encode()), tints)


def test_a_label_table_names_a_missing_file(tmp_path):
    with pytest.raises(RszooError, match=r"line 2: there is no file .*a\.png"):
        open_scenes(write(tmp_path / "labels.csv", b"path,label\na.png,x\n"))


def test_parquet_labels_go_by_name(tmp_path, tints):
    assert same(write_parquet(tmp_path, tints), tints)


def test_a_changed_parquet_file_under_a_card_is_read_again(tmp_path, tints):
    card = b"---\nconfigs:\n- config_name: default\n  data_files: data/train-*\n---\n"
    folder, other = (
        write(tmp_path / "set/README.md", card).parent,
        class_folders(tmp_path / "other", 2, seed=1),
    )
    assert same(write_parquet(folder, tints), tints)
    assert same(write_parquet(folder, other), other)


def test_rsicb256_takes_the_fine_labels(tmp_path, tints, monkeypatch):
    folder = write_parquet(tmp_path, tints, ["label_1", "label_2"])
    for question in ("require", "obstacle"):
        monkeypatch.setattr(catalogue.hub, question, lambda *_: None)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / ".cache")
    monkeypatch.setitem(
        catalogue.CATALOGUE, "rsicb256", replace(catalogue.CATALOGUE["rsicb256"], repository=str(folder))
    )
    assert same("rsicb256", tints)
    with pytest.raises(RszooError, match="label_1, label_2"):
        open_scenes(folder)


def test_ucm_is_checked_and_has_its_own_split(tmp_path, monkeypatch):
    import hashlib

    with zipfile.ZipFile(tmp_path / "UCMerced_LandUse.zip", "w") as archive:
        archive.writestr("UCMerced_LandUse/readme.txt", "about")
        for number, part in enumerate(("train", "val", "test")):
            (tmp_path / f"uc_merced-{part}.txt").write_text(f"beach0{number}.tif\nriver0{number}.tif\n")
            for name in ("beach", "river"):
                archive.writestr(
                    f"UCMerced_LandUse/Images/{name}/{name}0{number}.tif", encoded(texture(0), "TIFF")
                )
    monkeypatch.setattr(catalogue.hub, "download", lambda _, file, **__: tmp_path / file)
    with pytest.raises(RszooError, match="not the published ucm archive"):
        open_scenes("ucm")
    checksum = ("md5", hashlib.md5((tmp_path / "UCMerced_LandUse.zip").read_bytes()).hexdigest())
    monkeypatch.setitem(catalogue.CATALOGUE, "ucm", replace(catalogue.CATALOGUE["ucm"], checksum=checksum))
    scenes = open_scenes("ucm")
    assert (scenes.name, scenes.class_names) == ("ucm", ("beach", "river"))
    assert scenes.parts.tolist() == ["train", "val", "test"] * 2


def test_the_demo_is_synthetic_repeatable_and_free_of_copies():
    scenes = open_scenes("demo")
    assert scenes.synthetic
    assert same("demo", "demo")
    assert len(np.unique(survey_scenes(scenes).groups)) == len(scenes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda root: shutil.rmtree(root), "There is no folder"),
        (lambda root: (root / "lake").mkdir(), "'lake' of .* has no images"),
        (lambda root: write(root / "lake" / "a.png", texture(77)), "'lake' .* fewer than two"),
        (lambda root: write(root / "red" / "cut.jpg", encoded(texture(7), "JPEG")[:400]), "red/cut.jpg"),
        (lambda root: [shutil.rmtree(root / name) for name in CLASSES[1:]], "one class, 'blue'"),
    ],
)
@pytest.mark.parametrize("command", ["check", "train", "benchmark"])
def test_a_faulty_set_gets_one_message(tmp_path, cli, command, make, message):
    import re

    make(data := class_folders(tmp_path / "data", 3))
    arguments = [data] if command == "check" else ["test_resnet", "--data", data, "--out", tmp_path / "out"]
    result = cli(command, *arguments)
    assert result.code == 1
    assert re.fullmatch(f"Error: [^\n]*{message}[^\n]*\n", result.err)
    assert not (tmp_path / "out").exists()


def test_field_chooses_among_columns_of_labels(tmp_path, tints):
    folder = write_parquet(tmp_path / "set", tints, ("label_1", "label_2"))
    with pytest.raises(RszooError, match="--field"):
        open_scenes(folder)
    assert np.bincount(open_scenes(folder, field="label_2").labels).tolist() == [10] * 3


@pytest.mark.parametrize("parts", [[""], ["train", "test"]])
def test_a_metadata_table_labels_the_images_in_its_folders(tmp_path, parts):
    for number, part in enumerate(parts):
        names = [f"batch{index % 2}/{index}.png" for index in range(6)]
        for index, name in enumerate(names):
            write(tmp_path / part / name, texture([number, index]))
        rows = (f"{name},{'ab'[index // 3]}" for index, name in enumerate(names))
        (tmp_path / part / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    scenes = open_scenes(tmp_path)
    assert (scenes.class_names, set(scenes.parts), len(scenes)) == (("a", "b"), set(parts), 6 * len(parts))
