import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import rszoo
from rszoo.data import fingerprints
from rszoo.data.scenes import collect
from rszoo.data.sources import open_scenes
from rszoo.data.splits import make_split
from rszoo.data.survey import survey_scenes
from tests.scenes import class_folders, encoded, texture, write


def test_check_finds_turned_resized_and_resaved_copies(tmp_path, cli):
    class_folders(tmp_path / "train", 4)
    class_folders(tmp_path / "test", 2, seed=1)
    original = texture(5, (96, 96))
    write(tmp_path / "train/red/original.png", original)
    write(tmp_path / "train/blue/mirrored.png", original[:, ::-1])
    write(tmp_path / "test/red/resaved.jpg", encoded(np.rot90(original), "JPEG", quality=70))
    write(tmp_path / "test/red/small.png", encoded(Image.fromarray(original.swapaxes(0, 1)).resize((64, 64))))
    (group,) = json.loads(cli("check", tmp_path, "--json").out)["duplicates"]
    assert len(group["images"]) == 4
    assert (group["across_splits"], group["across_classes"], group["same_pixels"]) == (True, True, False)
    assert "train/red/original.png" in cli("check", tmp_path).out

    scenes = open_scenes(tmp_path)
    split = make_split(survey_scenes(scenes), None, 0)
    assert sorted(scenes.names[i] for i in split.left_out) == ["test/red/resaved.jpg", "test/red/small.png"]
    assert len(split.test) == 6


def test_blank_tiles_are_copies_only_if_their_pixels_are():
    tiles = [np.full((64, 64, 3), value, np.uint8) for value in (40, 41, 40, 40, 50)]
    tiles[3][0, :2] = tiles[4][0, :2] = 255
    groups = fingerprints.group_copies(np.stack([fingerprints.fingerprint(tile) for tile in tiles]))
    assert groups.tolist() == [0, 1, 0, 2, 3]


def test_the_search_finds_near_signs_among_many():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(3000, 256), dtype=np.uint8)
    noisy = bits[:200] ^ rng.permuted(np.tile(np.arange(256) < 20, (200, 1)), axis=1)
    found = np.zeros(3200, fingerprints.FINGERPRINT)
    found["exact"], found["signs"] = np.arange(3200), np.packbits(np.vstack([bits, noisy]), axis=1)
    stored = fingerprints.unpack(fingerprints.pack(found[3000:]))
    assert np.flatnonzero(fingerprints.has_copy_in(found[:3000], stored)).tolist() == list(range(200))


def in_memory(seeds, classes):
    files = [encoded(np.rot90(texture(seed), index)) for index, seed in enumerate(seeds)]
    return collect("set", list(map(str, range(len(files)))), classes, [""] * len(files), files.__getitem__)


@given(st.lists(st.integers(3, 12), min_size=2, max_size=4), st.floats(0.05, 0.95), st.integers(0, 999))
def test_a_split_is_a_stratified_partition_that_keeps_copies_together(sizes, ratio, seed):
    classes = [str(label) for label, size in enumerate(sizes) for _ in range(size)]
    scenes = in_memory([0, *range(len(classes) - 1)], classes)  # the first two are one picture
    split = make_split(survey_scenes(scenes), ratio, seed)
    assert sorted([*split.train, *split.test]) == list(range(len(classes)))
    assert (0 in split.train) == (1 in split.train)
    counts = np.bincount(scenes.labels[split.train])
    assert (counts >= 1).all() and (counts < sizes).all()
    assert (abs(counts - ratio * np.array(sizes)) < 2).all()


def test_a_split_depends_on_the_seed_and_not_on_file_names(tmp_path, tints):
    for file in class_folders(tmp_path).rglob("*.png"):
        file.rename(file.with_name(f"z{9 - int(file.stem)}.png"))

    def name(data, seed):
        scenes = open_scenes(data)
        return make_split(survey_scenes(scenes), 0.5, seed).name(survey_scenes(scenes))

    assert name(tints, 0) == name(tmp_path, 0) != name(tints, 1)


@pytest.mark.slow
def test_uc_merced_has_one_pair_of_copies(real_data):
    (group,) = rszoo.check(real_data / "ucm")["duplicates"]
    assert group["images"] == ["airplane/airplane01.jpg", "airplane/airplane02.jpg"]


@pytest.mark.slow
def test_no_eurosat_tile_is_taken_for_another(real_data):
    found = rszoo.check(real_data / "eurosat")
    assert (found["images"], found["duplicates"], found["problems"]) == (27000, [], [])
