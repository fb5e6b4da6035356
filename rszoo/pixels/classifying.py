"""From a stack to a class map, window by window."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.errors import RszooError, first_few
from rszoo.imagery import footprints
from rszoo.imagery.addresses import as_path
from rszoo.imagery.bands import has_bands, is_reflective, require_units
from rszoo.imagery.chips import reaching
from rszoo.imagery.ranges import ValueRange, require_rescaling
from rszoo.imagery.rasters import BLOCK, BandReader
from rszoo.imagery.sources import ImagerySource
from rszoo.imagery.windows import map_windows
from rszoo.labels.names import MAX_CLASSES
from rszoo.outputs.class_map import nodata_code
from rszoo.outputs.maps import NO_CONFIDENCE, MapFiles
from rszoo.outputs.smoothing import Gaussian, likeliest
from rszoo.pixels.model import PixelModel, load_model

_Score = Callable[[np.ndarray], np.ndarray]
_Read = Callable[[BandReader, Window], np.ndarray]
_MOST_SMOOTHING = 50  # pixels. Each window is classified with a margin of three times that.


def classify(
    model: str | Path,
    stack: str | Path,
    out: str | Path,
    *,
    bands: Sequence[str] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    any_range: bool = False,
    keep_clouds: bool = False,
    smooth: float = 0.0,
    min_area: float = 0.0,
    polygons: str | Path | None = None,
    device: str = "cpu",
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the map, its confidence and its preview, and return the area of each class.

    The model's bands are found by name and must have the units it was trained on, unless `bands` names the
    stack's bands that stand for them, in order. `scale` and `offset` bring the reflective bands to the
    model's range, and `any_range` takes values that seem to be on another. The options from `nodata` to
    `polygons` are those of `rszoo.map_raster`.
    """
    if threads is not None and threads < 1:
        raise RszooError(f"--threads must be 1 or more, not {threads}.")
    require_rescaling(scale, offset)
    source, loaded, gaussian = ImagerySource(stack, keep_clouds), load_model(model), Gaussian(smooth)
    rescaled, reflective = scale is not None or offset is not None, _reflective(loaded)
    if smooth > _MOST_SMOOTHING:
        raise RszooError(f"--smooth must be at most {_MOST_SMOOTHING} pixels for a map of pixels.")

    def read(raster: BandReader, window: Window) -> np.ndarray:
        values = raster.read(window).floats(loaded.scaled)
        if rescaled:
            values[reflective] = values[reflective] * (scale or 1) + (offset or 0)
        return values

    with source.open() as raster:
        raster = _match_bands(loaded, raster, bands, rescaled).with_nodata(nodata)
        files = MapFiles(out, polygons, source.files, overwrite, raster.grid, min_area)
        windows, opener = raster.windows(), functools.partial(source.open, raster.bands, raster.nodata)
        if not any_range:
            _require_range(loaded, raster, read, rescaled)
    classifier, target = loaded.classifier, _torch_device(loaded, device)
    score = classifier.estimator(target) if smooth else classifier.rater(target)

    def work(raster: BandReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
        if smooth:
            return _smoothed(score, gaussian, raster, read, window)
        codes, percent = classify_block(score, read(raster, window))
        return codes, percent

    tags = {footprints.TAG: loaded.trained_on} if loaded.trained_on else {}
    with map_windows(work, opener, files.grid.windows(BLOCK) if smooth else windows, threads) as blocks:
        return files.write(loaded.class_names, blocks, tags, loaded.class_codes, "Classifying")


def classify_block(score: _Score, block: np.ndarray, missing: int = nodata_code(MAX_CLASSES)) -> np.ndarray:
    """What `score` gives for (bands, rows, columns). A pixel that any band lacks is `missing`, at no cost."""
    pixels = block.reshape(len(block), -1)
    valid = np.isfinite(pixels).all(0)
    scores = score(pixels if (whole := valid.all()) else pixels.compress(valid, axis=1))
    if not whole:
        known, scores = scores, np.full((*scores.shape[:-1], len(valid)), missing, scores.dtype)
        for row, values in zip(np.atleast_2d(scores), np.atleast_2d(known), strict=True):
            row[valid] = values
    return scores.reshape(*scores.shape[:-1], *block.shape[1:])


def _smoothed(
    estimate: _Score, gaussian: Gaussian, raster: BandReader, read: _Read, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    inside, pads = reaching(raster.grid, window, gaussian.reach)
    block = read(raster, inside)
    (top, _), (left, _) = gaussian.reach - np.array(pads)
    missing = ~np.isfinite(block[:, top : top + window.height, left : left + window.width]).all(0)
    if missing.all():
        codes, percent = np.empty((2, *missing.shape), np.uint8)
    else:
        probabilities = classify_block(estimate, block, 0)
        codes, percent = likeliest(
            gaussian(np.pad(probabilities, [(0, 0), *pads]) if np.any(pads) else probabilities)
        )
    codes[missing], percent[missing] = nodata_code(MAX_CLASSES), NO_CONFIDENCE
    return codes, percent


def _torch_device(model: PixelModel, name: str) -> Any:
    if name == "cpu":
        return None
    if not model.classifier.runs_on_gpu:
        raise RszooError(f"{model.method} runs on the CPU only. Leave out --device.")
    from rszoo.hardware import pick_device

    return pick_device(name)


def _match_bands(
    model: PixelModel, raster: BandReader, chosen: Sequence[str] | None, rescaled: bool
) -> BandReader:
    offered, wanted = raster.offered, model.band_names
    if len(chosen) != len(wanted) if chosen else not has_bands(wanted, offered):
        raise RszooError(
            f"The model needs the bands {first_few(wanted, 12)}, and {as_path(raster.name).name} has "
            f"{first_few(offered, 12)}. Stack those, or list {len(wanted)} to stand for them with --bands."
        )
    raster = raster.with_bands(chosen or wanted)
    if model.band_units and not (chosen or rescaled):
        require_units(wanted, model.band_units, raster.units, "the stack", f"give --bands {','.join(wanted)}")
    return raster


def _reflective(model: PixelModel) -> np.ndarray:
    return np.array(list(map(is_reflective, model.band_names)))


def _require_range(model: PixelModel, raster: BandReader, read: _Read, rescaled: bool) -> None:
    """Bands that are calibrated as the model's were need no check."""
    units, used = raster.units, _reflective(model)
    if model.band_units and not rescaled:
        used &= [
            own != unit or unit in ("", "scaled") for own, unit in zip(units, model.band_units, strict=True)
        ]
    if used.any():
        sample = np.hstack(
            [read(raster, window).reshape(len(used), -1) for window in raster.sample_windows()]
        )
        arrays, stored = model.classifier.arrays_, raster.read(raster.sample_windows()[0])
        ValueRange(
            arrays["centre"][used, 0].astype(float), 1 / arrays["scale"][used, 0].astype(float)
        ).require(
            sample[used][:, np.isfinite(sample).all(0)].T,
            raster.name,
            in_bytes=stored.pixels.dtype == np.uint8 and not (rescaled or stored.scaling),
        )
