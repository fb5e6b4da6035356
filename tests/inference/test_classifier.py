import itertools

import numpy as np
import pytest
import torch
from PIL import Image

import rszoo
from rszoo import RszooError
from rszoo.inference import runner
from rszoo.runtime.optimized import Optimized
from rszoo.weights.description import Preprocessing
from tests.scenes import CLASSES, encoded, geotiff, tint_model, tinted, write


@pytest.fixture(scope="module")
def classifier(namer):
    return rszoo.Classifier(namer)


def test_every_form_of_one_image_gets_the_same_answer(classifier, tmp_path):
    pixels = tinted(2, (40, 52))
    turned = Image.fromarray(pixels).transpose(Image.Transpose.ROTATE_90)
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [
        write(tmp_path / "été 1.png", pixels),
        write(tmp_path / "a.TIF", geotiff(pixels)),
        write(tmp_path / "turned.png", encoded(turned, exif=exif)),
    ]
    opaque = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    first = pixels.transpose(2, 0, 1)
    arrays = [pixels, first, opaque, pixels.astype(np.float64), pixels.astype(int), torch.from_numpy(first)]
    with Image.open(files[2]) as opened:
        results = classifier.predict([*files, Image.fromarray(pixels), opened, *arrays, pixels[None]])
        assert opened.size == turned.size
    assert [result.path for result in results] == [*map(str, files), *[None] * 9]
    assert {result.label for result in results} == {"red"}
    assert [result.probability for result in results] == pytest.approx(
        [results[0].probability] * 12, abs=1e-5
    )


def test_probabilities_are_the_models_own(classifier, namer):
    model, pixels = rszoo.create_model(namer).eval(), tinted(0)
    expected = model((torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255 - 0.5) / 0.25)[0].softmax(0)
    (result,) = classifier.predict(pixels, top_k=99)
    assert dict(result.top) == pytest.approx(dict(zip(CLASSES, expected.tolist(), strict=True)), abs=1e-5)
    assert result.top[0] == (result.label, result.probability) == max(result.top, key=lambda pair: pair[1])
    assert torch.allclose(
        model.fc(torch.from_numpy(classifier.embed(pixels)))[0].softmax(0), expected, atol=1e-5
    )


def test_folders_and_patterns_skip_clutter(classifier, tmp_path):
    names = ["a/1.png", "a/b/2.PNG", "c[1].png"]
    for name in [*names, "a/._1.png", "a/.ipynb_checkpoints/3.png", "__MACOSX/4.png", "a/notes.txt"]:
        write(tmp_path / name, encoded(tinted(0)))
    expected = {str(tmp_path / name) for name in names}
    for given in (tmp_path, f"{tmp_path}/**/*", f"{tmp_path}/*"):
        assert sorted(result.path for result in classifier.predict(given)) == sorted(expected)
    assert classifier.predict(tmp_path / "c[1].png")[0].label == "blue"
    with pytest.raises(RszooError, match="matches no images"):
        classifier.predict(f"{tmp_path}/*.jpg")


def test_a_bad_file_costs_only_its_own_result(classifier, tmp_path):
    good, cut = write(tmp_path / "good.png", tinted(1)), write(tmp_path / "cut.png", encoded(tinted(1))[:200])
    results = classifier.predict([cut, good, tmp_path / "gone.png", write(tmp_path / "empty.jpg", b"")])
    assert [result.label for result in results] == [None, "dense_residential", None, None]
    assert all(result.path in result.error for result in results if not result.label)
    for work in (lambda: classifier.predict([cut]), lambda: classifier.embed([good, cut])):
        with pytest.raises(RszooError, match=r"cut\.png"):
            work()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((32, 32, 8), np.uint8), r"8 bands.*takes 3.*--bands"),
        (np.full((32, 32, 3), 3000, np.uint16), r"3000.*255.*--scale"),
        (np.full((32, 32, 3), 200, np.uint16), "--scale"),
        (np.full((32, 32, 3), 0.4), "--scale"),
        (np.zeros(5), "shaped"),
        (b"bytes", "not bytes"),
        (7, "not int"),
    ],
)
def test_what_does_not_fit_is_refused(classifier, given, message):
    with pytest.raises(RszooError, match=message):
        classifier.predict([tinted(0), given])


def test_bands_and_scale_bring_an_image_to_the_model(classifier, namer):
    deep = np.dstack([tinted(1), tinted(2)[..., ::-1]]).astype(np.uint16) * 40
    assert rszoo.Classifier(namer, bands=[6, 5, 4], scale=0.025).predict(deep) == classifier.predict(
        tinted(2)
    )


def test_reflectance_from_0_to_1_is_not_taken_for_darkness(tmp_path):
    wanted = Preprocessing(32, (0.5,) * 3, (0.25,) * 3, "float32", 10_000.0, (0.0, 10_000.0))
    classifier, pixels = rszoo.Classifier(tint_model(tmp_path, preprocessing=wanted)), tinted(2) / 255
    assert classifier.predict(pixels * 10_000)[0].label == "red"
    with pytest.raises(RszooError, match="--scale"):
        classifier.predict(pixels)
    filled = (pixels * 10_000).astype(np.float32)
    files = [write(tmp_path / "good.tif", geotiff(filled))]
    filled[:4] = -3.4e38
    files.append(write(tmp_path / "customary.tif", geotiff(filled)))
    filled[:4] = -5e6
    good, marked, bad = classifier.predict([*files, write(tmp_path / "filled.tif", geotiff(filled))])
    assert good.label == marked.label == "red" and "nodata" in bad.error


def test_an_endless_stream_is_tuned_on_the_way_and_keeps_its_answers(namer, monkeypatch):
    monkeypatch.setattr(runner, "_TUNING_PAYS", 300 * 32**2)
    classifier, images = rszoo.Classifier(namer, device="cpu"), [tinted(seed) for seed in range(7)]
    first = classifier.predict(images)
    assert not isinstance(classifier.scores.tuned, Optimized)
    streamed = list(itertools.islice(classifier.stream(itertools.cycle(images)), 700))
    assert isinstance(classifier.scores.tuned, Optimized)
    assert [r.probability for r in streamed] == pytest.approx([r.probability for r in first] * 100, abs=1e-4)


def test_a_model_without_classes_gives_only_embeddings():
    model = rszoo.create_model("rszoo_fast").train()
    classifier = rszoo.Classifier(model)
    assert classifier.embed([tinted(0), tinted(1)]).shape == (2, 6328) and model.training
    with pytest.raises(RszooError, match=r"no scene classes.*rszoo_fast\.ucm"):
        classifier.predict(tinted(0))
