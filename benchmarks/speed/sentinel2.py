"""Time `rszoo map` on a whole Sentinel-2 tile, in turns with baselines/torchgeo_sentinel2.py.

    python benchmarks/speed/sentinel2.py data/eurosat [--product FOLDER] [--rounds 3]

The product is generated: EuroSAT's test images side by side as Level 2A reflectance, with a sensor's noise,
in lossless JPEG 2000 with ESA's blocks. A corner is fill, and there are clouds. It needs torchgeo 0.10.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(BENCHMARKS.parent))

from benchmarks.speed.prediction import RSZOO, race  # noqa: E402
from benchmarks.speed.processes import measure, write_record  # noqa: E402

SIDE, CHIP, MODEL = 10_980, 64, "rszoo_fast.eurosat"
NAME = "S2B_MSIL2A_20230601T100000_N0509_R122_T33UUP_20230601T120000.SAFE"


def write_product(data: str, safe: Path) -> None:
    import numpy as np
    import rasterio
    from scipy import ndimage

    from rszoo.data.sources import open_scenes

    def write(band: str, metres: int, values: np.ndarray) -> None:
        path = safe / f"GRANULE/L2A/IMG_DATA/R{metres}m/T33UUP_20230601T100000_{band}_{metres}m.jp2"
        path.parent.mkdir(parents=True, exist_ok=True)
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(metres, 0, 300_000, 0, -metres, 5_400_000)}
        layout = {"reversible": "yes", "quality": 100, "blockxsize": 1024, "blockysize": 1024}
        with rasterio.open(
            path, "w", "JP2OpenJPEG", *values.shape, 1, dtype=values.dtype, **place, **layout
        ) as file:
            file.write(values, 1)

    scenes, random, count = open_scenes(data), np.random.default_rng(0), -(-SIDE // CHIP)
    chips = np.stack([scenes.imagery(index).pixels for index in scenes.part("test")])
    order = random.integers(len(chips), size=(count, count))
    fill = np.add.outer(*[np.arange(SIDE // 2, dtype=np.int16)] * 2) < SIDE // 5
    clouds = ndimage.zoom(random.random((61, 61), np.float32), SIDE / 122, order=1) > 0.8
    write("SCL", 20, np.select([fill, clouds], [np.uint8(0), np.uint8(9)], np.uint8(4)))
    for index, band in enumerate(("B04", "B03", "B02")):
        values = chips[..., index][order].transpose(0, 2, 1, 3).reshape(count * CHIP, -1)[:SIDE, :SIDE]
        values = (values * np.float32(2750 / 255)).astype(np.uint16) + random.integers(
            985, 1016, values.shape, np.uint16
        )
        write(band, 10, values * ~fill.repeat(2, 0).repeat(2, 1))
    facts = {
        "PRODUCT_START_TIME": "2023-06-01T10:00:00Z",
        "PROCESSING_BASELINE": "05.09",
        "BOA_QUANTIFICATION_VALUE": 10_000,
    }
    (safe / "MTD_MSIL2A.xml").write_text(
        "<a>" + "".join(f"<{k}>{v}</{k}>" for k, v in facts.items()) + "</a>"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--product", type=Path, help="a folder in which to keep the product for another run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="where to write the record")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        if not ((safe := (options.product or work) / NAME) / "MTD_MSIL2A.xml").exists():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(write_product, options.data, safe).result()
        ours, weights = ("map", MODEL, safe, "--out"), BENCHMARKS.parent / "rszoo/weights/trained" / MODEL
        theirs = (
            sys.executable,
            BENCHMARKS / "baselines/torchgeo_sentinel2.py",
            weights,
            safe,
            work / "theirs.tif",
        )
        record = race((*ours, work / "ours.tif"), theirs, options.rounds, work)
        record["smoothed"] = measure(*RSZOO, *ours, work / "smooth.tif", "--smooth", CHIP)
        print("With --smooth: {seconds:.2f} s, {peak_mb:.0f} MB".format(**record["smoothed"]))
    if options.out:
        write_record(options.out, record, "openvino", "torchgeo")


if __name__ == "__main__":
    main()
