"""Generated inputs for benchmarks/speed/interfaces.py, in sizes that nothing was tuned to."""

import json
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from PIL import Image

CLASSES, TILE, FIELD = 12, 200, 24
_UTM = "EPSG:32633"
_LEFT, _TOP = 400_000, 5_000_000


def _tile(random: np.random.Generator, label: int) -> np.ndarray:
    """Blotches, whose size and tint depend on the class."""
    coarse = random.integers(20, 180, (6 + 3 * label,) * 2 + (3,), dtype=np.uint8)
    coarse[..., label % 3] += 5 * label
    return np.asarray(Image.fromarray(coarse).resize((TILE, TILE), Image.Resampling.BICUBIC))


def write_scenes(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"class{number % CLASSES:02}" / f"{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(_tile(random, number % CLASSES)).save(path, quality=90)


def write_ortho(path: Path, side: int) -> None:
    """8-bit RGB at 0.4 m, in compressed strips, as a drone's software writes it."""
    random = np.random.default_rng(0)
    tiles = np.array([_tile(random, number % CLASSES) for number in range(60)])
    profile = {"crs": _UTM, "transform": rasterio.Affine(0.4, 0, _LEFT, 0, -0.4, _TOP), "dtype": "uint8"}
    layout = {"compress": "deflate", "zlevel": 1, "num_threads": "all_cpus", "bigtiff": "if_safer"}
    with rasterio.open(path, "w", "GTiff", side, side, 3, **profile, **layout) as raster:
        for top in range(0, side, TILE):
            row = np.concatenate(tiles[random.integers(len(tiles), size=side // TILE + 1)], 1)
            row = row[: side - top, :side].transpose(2, 0, 1)
            raster.write(row, window=((top, top + row.shape[1]), (0, side)))


def write_landsat(folder: Path, side: int, polygons: int) -> None:
    """Six loose bands of square fields, a DEM in degrees, and a polygon inside some of the fields."""
    random = np.random.default_rng(0)
    fields = random.integers(6, size=(side // FIELD + 1,) * 2, dtype=np.uint8)
    classes = fields.repeat(FIELD, 0).repeat(FIELD, 1)[:side, :side]
    place = {"crs": _UTM, "transform": rasterio.Affine(30, 0, _LEFT, 0, -30, _TOP), "nodata": 0}
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "num_threads": "all_cpus"}
    (folder / "bands").mkdir(parents=True)
    for band in range(2, 8):
        values = random.integers(9_000, 14_000, 6, dtype=np.uint16)[classes]
        values += random.integers(3_000, size=values.shape, dtype=np.uint16)
        path = folder / "bands" / f"scene_B{band}.TIF"
        with rasterio.open(path, "w", "GTiff", side, side, 1, dtype="uint16", **place, **layout) as raster:
            raster.write(values, 1)

    rows, columns = np.ogrid[:side, :side]
    heights = (500 + 300 * np.sin(rows / 170) * np.cos(columns / 230)).astype(np.int16)
    step = 3.6 / 7_900  # degrees
    degrees = {"crs": "EPSG:4326", "transform": rasterio.Affine(step, 0, 13.7, 0, -step, 45.18)}
    with rasterio.open(folder / "dem.tif", "w", "GTiff", side, side, 1, dtype="int16", **degrees) as raster:
        raster.write(heights, 1)

    across = side // FIELD
    row, column = np.divmod(random.choice(across**2, polygons, replace=False), across)
    left, top = _LEFT + 30 * (FIELD * column + 2), _TOP - 30 * (FIELD * row + 2)
    shapes = shapely.to_wkb(shapely.box(left, top - 30 * 15, left + 30 * 15, top))
    names = np.array([f"class{code}" for code in fields[row, column]], object)
    pyogrio.raw.write(folder / "labels.gpkg", shapes, [names], ["class"], crs=_UTM, geometry_type="Polygon")


def write_records(folder: Path, count: int) -> None:
    """One committed record under many names, with random scores, in groups of up to 50 rows."""
    random = np.random.default_rng(0)
    record = json.loads(min(Path(__file__).parents[1].glob("results/ucm*/resnet50-probe-*")).read_text())
    folder.mkdir()
    for number in range(count):
        runs = [run | {"oa": random.uniform(0.9, 1)} for run in record["runs"]]
        name, data = f"model{number}", f"data{number // 50}"
        changes = {"model": name, "label": name, "data": data, "data_fingerprint": data, "runs": runs}
        changes["samples_per_s"] = 10 ** random.uniform(1, 3)
        (folder / f"{name}.json").write_text(json.dumps(record | changes))
