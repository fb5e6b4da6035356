import contextlib
import resource
import signal
from pathlib import Path

import pytest

import rszoo
from rszoo import RszooError, pixels
from rszoo.outputs.files import PARTIAL, write_text
from tests.geodata import write_raster
from tests.scenes import texture


@contextlib.contextmanager
def files_up_to(size):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture
def writers(tmp_path, scene, namer, tints, backbone, monkeypatch):
    """Each command's output, and a function that writes it."""
    monkeypatch.setattr("rszoo.pixels.comparison._TIMED_SIDES", (8, 16))
    monkeypatch.setattr("rszoo.pixels.comparison.cores", lambda: 1)
    ortho = write_raster(tmp_path / "ortho.tif", texture(0, (96, 96)).transpose(2, 0, 1))
    stack, labels, out = scene.stack, scene.labels, tmp_path / "out"
    return {
        "stack": (out / "a.tif", lambda p, **k: pixels.stack(stack, p, compress=True, **k)),
        "classify": (out / "a.tif", lambda p, **k: pixels.classify(scene.model, stack, p, **k)),
        "map": (
            out / "a.tif",
            lambda p, **k: rszoo.map_raster(namer, ortho, p, polygons=out / "a.gpkg", **k),
        ),
        "predict": (out / "a.csv", lambda p, **k: rszoo.predict(namer, tints, p, **k)),
        "explain": (out / "a.png", lambda p, **k: rszoo.explain(namer, tints / "red/0.png", p, **k)),
        "export": (out / "a.onnx", lambda p, **k: rszoo.export(namer, p, **k)),
        "evaluate": (out, lambda p, **k: rszoo.evaluate(namer, tints, p, **k)),
        "train": (out, lambda p, **k: rszoo.train(backbone, tints, p, recipe="probe", seed=len(k), **k)),
        "pixels train": (
            out,
            lambda p, **k: pixels.train(stack, p, labels=labels, method="min-distance", seed=len(k), **k),
        ),
        "analyze": (out, lambda p, **k: pixels.analyze(stack, labels, out=p, **k)),
        "compare": (out, lambda p, **k: pixels.compare(stack, labels, out=p, repeats=1, max_pixels=40, **k)),
        "leaderboard": (out, lambda p, **k: rszoo.leaderboard(RECORDS, p, **k)),
        "assess": (out, lambda p, **k: pixels.assess(scene.class_map, labels, out=p, **k)),
    }


RECORDS = Path(__file__).parents[1] / "released/samples/records"
FILES = ["stack", "classify", "map", "predict", "explain", "export"]


@pytest.mark.parametrize(
    "command", [*FILES, "evaluate", "train", "pixels train", "analyze", "assess", "compare", "leaderboard"]
)
@pytest.mark.usefixtures("quick_comparison")
def test_a_write_that_fails_part_way_leaves_the_earlier_output_whole(tmp_path, writers, command):
    path, write = writers[command]
    write(path)
    before = contents(tmp_path / "out")
    for share in (0.1, 0.8):
        with pytest.raises((OSError, RszooError)), files_up_to(int(share * max(map(len, before.values())))):
            write(path, overwrite=True)
        assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("command", FILES)
def test_only_our_own_output_is_replaced_unasked(writers, command):
    path, write = writers[command]
    path.parent.mkdir()
    if path.suffix == ".tif":
        write_raster(path, texture(1)[..., 0])
    else:
        path.write_text("path,label\n0.png,mine\n")
    theirs = path.read_bytes()
    with pytest.raises(RszooError, match="--overwrite"):
        write(path)
    assert path.read_bytes() == theirs
    write(path, overwrite=True)
    write(path)
    assert path.read_bytes() != theirs


def test_corrected_predictions_are_no_longer_ours(writers):
    path, write = writers["predict"]
    write(path)
    path.write_text(path.read_text().replace(",red,", ",blue,", 1))
    with pytest.raises(RszooError, match="--overwrite"):
        write(path)


def test_a_source_of_an_input_vrt_is_never_replaced(tmp_path, scene):
    import rasterio.shutil

    source = tmp_path / "source.tif"
    pixels.stack(scene.stack, source)
    rasterio.shutil.copy(source, vrt := tmp_path / "mosaic.vrt", driver="VRT")
    for write in (pixels.stack, lambda *paths, **options: pixels.classify(scene.model, *paths, **options)):
        with pytest.raises(RszooError, match="also an input"):
            write(vrt, source, overwrite=True)


def test_the_next_write_removes_what_a_killed_one_left(tmp_path):
    (tmp_path / f"{PARTIAL}999999999pabcdef12-a.txt").write_text("half")
    write_text(tmp_path / "a.txt", "whole")
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]


def test_work_is_done_without_a_cache_that_can_be_written(tmp_path, tints, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RSZOO_CACHE", str(tmp_path / "file" / "cache"))
    assert rszoo.check(tints)["images"] == 30


def test_a_benchmark_on_a_full_disk_keeps_its_record(tmp_path, backbone, tints, monkeypatch):
    rszoo.benchmark(backbone, tints, out=tmp_path / "out", repeats=1)
    before = contents(tmp_path / "out")
    monkeypatch.setenv("RSZOO_CACHE", str(tmp_path / "cache"))
    with pytest.raises(RszooError, match=r"too large.*probe-80-\w+\.json"), files_up_to(1000):
        rszoo.benchmark(backbone, tints, out=tmp_path / "out", repeats=2)
    assert contents(tmp_path / "out").items() >= before.items()
