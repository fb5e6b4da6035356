"""From a stack to a class map, window by window."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from rszoo.errors import RszooError, first_few
from rszoo.imagery import footprints
from rszoo.imagery.bands import has_bands, is_reflective, require_units
from rszoo.imagery.opening import open_for_one_pass, open_raster, source_files
from rszoo.imagery.ranges import ValueRange, require_rescaling
from rszoo.imagery.rasters import Raster
from rszoo.imagery.windows import map_windows
from rszoo.labels.names import MAX_CLASSES
from rszoo.outputs.class_map import map_file, nodata_code, write_class_map
from rszoo.pixels.model import PixelModel, load_model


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
    device: str = "cpu",
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the map and its preview, and return the area of each class.

    The model's bands are found by name and must have the units it was trained on, unless `bands` names the
    stack's bands that stand for them, in order. `scale` and `offset` bring the reflective bands to the
    model's range, and `any_range` takes values that seem to be on another.
    """
    out = map_file(out, source_files(stack), overwrite)
    if threads is not None and threads < 1:
        raise RszooError(f"--threads must be 1 or more, not {threads}.")
    loaded = load_model(model)
    coder = loaded.classifier.coder(_torch_device(loaded, device))
    require_rescaling(scale, offset)
    rescaled, reflective = scale is not None or offset is not None, _reflective(loaded)

    def read(raster: Raster, window: Window) -> np.ndarray:
        values = raster.read(window).floats(loaded.scaled)
        if rescaled:
            values[reflective] = values[reflective] * (scale or 1) + (offset or 0)
        return values

    with open_raster(stack) as raster:
        raster = _match_bands(loaded, raster, bands, rescaled).with_nodata(nodata)
        grid, windows, numbers, nodata = raster.grid, raster.windows(), raster.bands, raster.nodata
        if not any_range:
            _require_range(loaded, raster, read, rescaled)

    def work(raster: Raster, window: Window) -> np.ndarray:
        return classify_block(coder, read(raster, window))

    tags = {footprints.TAG: loaded.trained_on} if loaded.trained_on else {}
    with map_windows(work, lambda: open_for_one_pass(stack, numbers, nodata), windows, threads) as blocks:
        return write_class_map(out, grid, loaded.class_names, blocks, tags, class_codes=loaded.class_codes)


def classify_block(coder: Callable[[np.ndarray], np.ndarray], block: np.ndarray) -> np.ndarray:
    """The codes of (bands, rows, columns). A pixel that any band lacks is nodata, and costs no work."""
    pixels = block.reshape(len(block), -1)
    valid = np.isfinite(pixels).all(0)
    if valid.all():
        return coder(pixels).reshape(block.shape[1:])
    codes = np.full(len(valid), nodata_code(MAX_CLASSES), np.uint8)
    codes[valid] = coder(pixels.compress(valid, axis=1))
    return codes.reshape(block.shape[1:])


def _torch_device(model: PixelModel, name: str) -> Any:
    if name == "cpu":
        return None
    if not model.classifier.runs_on_gpu:
        raise RszooError(f"{model.method} runs on the CPU only. Leave out --device.")
    from rszoo.hardware import pick_device

    return pick_device(name)


def _match_bands(model: PixelModel, raster: Raster, chosen: Sequence[str] | None, rescaled: bool) -> Raster:
    offered, wanted = raster.band_names, model.band_names
    if len(chosen) != len(wanted) if chosen else not has_bands(wanted, offered):
        raise RszooError(
            f"The model needs the bands {first_few(wanted, 12)}, and {Path(raster.dataset.name).name} has "
            f"{first_few(offered, 12)}. Stack those, or list {len(wanted)} to stand for them with --bands."
        )
    raster = raster.with_bands(chosen or wanted)
    if model.band_units and not (chosen or rescaled):
        require_units(wanted, model.band_units, raster.units, "the stack", f"give --bands {','.join(wanted)}")
    return raster


def _reflective(model: PixelModel) -> np.ndarray:
    return np.array(list(map(is_reflective, model.band_names)))


def _require_range(
    model: PixelModel, raster: Raster, read: Callable[[Raster, Window], np.ndarray], rescaled: bool
) -> None:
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
