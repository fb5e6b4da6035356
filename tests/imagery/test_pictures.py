import numpy as np
import pytest
from PIL import Image

from rszoo import RszooError
from rszoo.data.conversion import Converter
from rszoo.imagery.pictures import read_scene
from rszoo.weights.description import Preprocessing
from tests.scenes import encoded, geotiff, texture

PICTURE = texture(0)


def reader(bands=3, dtype="uint8", high=255.0, names=None, **options):
    return Converter(
        Preprocessing(32, (0.5,) * bands, (0.2,) * bands, dtype, high, (0, high), names), **options
    )


def read(content, *args, **options):
    return reader(*args, **options)(read_scene(content, "a.img"), "a.img")


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *(("P", kind) for kind in ("PNG", "GIF", "TIFF")),
        *(("L", kind) for kind in ("PNG", "TIFF", "JPEG2000")),
        *(("RGBA", kind) for kind in ("PNG", "TIFF")),
        *(("RGB", kind) for kind in ("BMP", "TIFF", "JPEG2000")),
        *(("LA", "PNG"), ("LA", "TIFF"), ("CMYK", "TIFF"), ("1", "TIFF")),
    ],
)
def test_a_picture_reads_as_the_rgb_that_it_shows(mode, kind):
    image = Image.fromarray(PICTURE).convert(mode)
    assert np.array_equal(read(encoded(image, kind)), np.array(image.convert("RGB")))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {"lossless": True} if kind == "WEBP" else {}
    assert np.array_equal(read(encoded(np.rot90(PICTURE), kind, exif=exif, **options)), PICTURE)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
@pytest.mark.parametrize("bands", [1, 3, 4, 13])
def test_deep_values_and_every_band_survive(dtype, bands):
    pixels = read(geotiff(np.full((40, 50, bands), 3000, dtype)), bands, dtype, 10000)
    assert pixels.shape == (32, 32, bands)
    assert np.allclose(pixels, 3000)


def test_a_16_bit_png_keeps_its_values():
    assert np.allclose(
        read(geotiff(np.full((32, 32, 3), 3000, "uint16"), driver="PNG"), 3, "uint16", 9000), 3000
    )


def test_nodata_and_nan_become_zero():
    pixels = np.ones((32, 32, 1), "float32")
    pixels[0, :2, 0] = (np.nan, -9999)
    assert read(geotiff(pixels, nodata=-9999), 1, "float32", 1)[0, :3, 0].tolist() == [0, 0, 1]


def test_infrared_tagged_as_alpha_is_data():
    pixels = np.dstack([PICTURE, texture(1)[..., 0]])
    assert read_scene(geotiff(pixels), "a").alpha
    assert np.array_equal(read(geotiff(pixels), 4), pixels)
    with pytest.raises(RszooError, match=r"4 bands.*takes 3.*--bands"):
        read(geotiff(pixels))


@pytest.mark.parametrize("encode", [encoded, geotiff])
def test_true_alpha_masks(encode):
    alpha = np.full((32, 32), 255, np.uint8)
    alpha[:10] = 0
    pixels = read(encode(np.dstack([PICTURE, alpha])))
    assert not pixels[:10].any()
    assert np.array_equal(pixels[10:], PICTURE[10:])


def test_other_bands_and_ranges_name_the_option_that_resolves_them():
    content = geotiff(np.dstack([PICTURE, PICTURE, PICTURE[..., :2]]).astype("uint16") * 40)
    with pytest.raises(RszooError, match=r"8 bands.*takes 3.*--bands"):
        read(content)
    with pytest.raises(RszooError, match=r"uint16 values from .* uint8 from 0 to 255.*--scale"):
        reader_for(content, bands=[4, 5, 6])
    with pytest.raises(RszooError, match="from 1 to 8"):
        reader_for(content, bands=[0, 1, 2])
    assert np.array_equal(reader_for(content, bands=[4, 5, 6], scale=1 / 40), PICTURE)


def reader_for(content, **options):
    return Converter(reader().preprocessing, **options)(read_scene(content, "a"), "a")


def test_named_bands_are_matched_by_name():
    content = geotiff(PICTURE.astype("uint16"), ("B8", "B8A", "B9"))
    assert np.array_equal(read(content, 2, "uint16", 255, ("B9", "B8")), PICTURE[..., [2, 0]])
    with pytest.raises(RszooError, match=r"B8, B8A, B9.*B2, B3, B4"):
        read(content, 3, "uint16", 255, ("B2", "B3", "B4"))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"not a picture",
        b"II*\0",
        *(encoded(PICTURE, kind)[:-300] for kind in ("JPEG", "PNG", "TIFF")),
        geotiff(PICTURE.astype("uint16"))[:-3000],
    ],
    ids=range(7),
)
def test_a_damaged_file_is_named(content):
    with pytest.raises(RszooError, match=r"^x/a\.tif "):
        read_scene(content, "x/a.tif")


def test_an_image_past_the_limit_is_refused():
    with pytest.raises(RszooError, match=r"9000×9000.*limit"):
        read_scene(encoded(Image.new("1", (9000, 9000))), "huge.png")
