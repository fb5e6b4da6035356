"""Generated scenes and a tiny model, for the tests of data, training and benchmarks."""

import io

import numpy as np
from PIL import Image

CLASSES = ("blue", "dense_residential", "red")
_TINTS = {"blue": (0, 0, 90), "dense_residential": (0, 90, 0), "red": (90, 0, 0)}


def texture(seed, size=(32, 32), tint=(0, 0, 0)):
    """Smooth noise, (height, width, 3) uint8, that no other seed resembles."""
    coarse = np.random.default_rng(seed).integers(20, 150, (16, 16, 3)) + tint
    return np.array(Image.fromarray(coarse.astype(np.uint8)).resize(size[::-1], Image.Resampling.BICUBIC))


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else encoded(content))
    return path


def as_saved(rows, separator):
    """A table as a spreadsheet saves it: with a byte order mark, a title, CRLF and empty lines."""
    return "\r\n".join(
        ["\ufeffSurvey", "", *(separator.join(map(str, row)) for row in rows), "", ""]
    ).encode()


def geotiff(pixels, names=None, driver="GTiff", **profile):
    import rasterio

    height, width, count = pixels.shape
    transform = rasterio.Affine(10, 0, 0, 0, -10, 0)
    with rasterio.MemoryFile() as file:
        shape = {"height": height, "width": width, "count": count, "dtype": pixels.dtype}
        with file.open(driver=driver, transform=transform, **shape, **profile) as raster:
            raster.write(pixels.transpose(2, 0, 1))
            if names:
                raster.descriptions = names
        return file.read()


def class_folders(root, each=10, seed=0, classes=CLASSES, encode=None):
    """Classes that differ in tint. With `encode`, the files are TIFFs that it makes from the pixels."""
    for number, name in enumerate(classes):
        for index in range(each):
            pixels = texture([seed, number, index], tint=_TINTS[CLASSES[number]])
            write(root / name / f"{index}.{'tif' if encode else 'png'}", encode(pixels) if encode else pixels)
    return root


def tiny_weights(folder, seed=0):
    """A model folder that stands for a pretrained backbone."""
    import timm
    import torch

    from rszoo.weights.description import Description, Preprocessing
    from rszoo.weights.folder import save_model

    torch.manual_seed(seed)
    model = timm.create_model("test_resnet", num_classes=2, zero_init_last=False)
    description = Description(Preprocessing(32, (0.5,) * 3, (0.25,) * 3), ("cat", "dog"))
    save_model(folder, model, {}, description, {})
    return folder


def tint_model(folder, class_names=CLASSES, preprocessing=None, **description):
    """A model folder that names the strongest of the first three bands, and is moved a little by texture."""
    import timm
    import torch

    from rszoo.weights.description import Description, Preprocessing
    from rszoo.weights.folder import save_model

    preprocessing = preprocessing or Preprocessing(32, (0.5,) * 3, (0.25,) * 3)
    arguments, size = {"in_chans": preprocessing.bands}, (32, 32)
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=3, **arguments).eval()
    pixels = np.stack([texture([9, n], size, _TINTS[CLASSES[n % 3]]) for n in range(150)])
    stored = torch.from_numpy(pixels[..., [0, 1, 2, 0][: preprocessing.bands]]).permute(0, 3, 1, 2)
    with torch.no_grad():
        images = preprocessing.normalize(stored * (preprocessing.value_max / 255))
        features = model.forward_head(model.forward_features(images), pre_logits=True).double()
        centred = features - features.mean(0)
        gram = centred.T @ centred
        gram += 0.01 * gram.diagonal().mean() * torch.eye(len(gram))
        weight = torch.linalg.solve(gram, centred.T @ (4 * torch.eye(3).double()[torch.arange(150) % 3])).T
        model.fc.weight.copy_(weight)
        model.fc.bias.copy_(-weight @ features.mean(0))
    save_model(folder, model, arguments, Description(preprocessing, tuple(class_names), **description), {})
    return folder


def tinted(seed, size=(32, 32)):
    """An image of the class `CLASSES[seed % 3]`."""
    return texture(seed, size, _TINTS[CLASSES[seed % 3]])


def write_parquet(folder, source, label_columns=("label",)):
    """The class folders in `source`, in the Hub's layout. The last of `label_columns` holds their classes."""
    import datasets

    names = list(CLASSES[::-1])
    files = sorted(source.rglob("*.png"))
    features = {"image": datasets.Image(), **{c: datasets.ClassLabel(names=names) for c in label_columns}}
    columns = {column: [0] * len(files) for column in label_columns}
    columns[label_columns[-1]] = [names.index(file.parent.name) for file in files]
    columns["image"] = [{"bytes": file.read_bytes(), "path": None} for file in files]
    table = datasets.Dataset.from_dict(columns, datasets.Features(features))
    table.to_parquet(str(folder / "data" / "train-00000-of-00001.parquet"))
    return folder


SHADES = {
    "red": (180, 70, 70),
    "green": (70, 180, 70),
    "blue": (70, 70, 180),
    "yellow": (180, 180, 70),
    "grey": (110, 110, 110),
}


def shade(name, random):
    """A noisy scene of 32 px, in about that colour."""
    colour = SHADES[name] + random.normal(0, 8, 3)
    return (colour + random.normal(0, 25, (32, 32, 3))).clip(0, 255).astype(np.uint8)


def shade_folders(root, seed=0, **counts):
    random = np.random.default_rng(seed)
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(shade(name, random)).save(root / name / f"{index}.png")
    return root
