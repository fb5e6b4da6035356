"""See what EuroSAT weights make of real reflectance, and score them on coarser pixels of the validation part.

    python benchmarks/accuracy/reflectance.py rszoo_fast.eurosat data

The folder holds eurosat, landsat5_amazon, and sentinel2_l2a_chips/rgb.npz with Level 2A chips.
"""

import argparse
import dataclasses
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window

import rszoo
from rszoo.data.sources import open_scenes
from rszoo.data.sources.catalogue import CATALOGUE
from rszoo.engine import Engine
from rszoo.imagery.bands import COLOURS
from rszoo.imagery.grid import apply
from rszoo.imagery.sources import ImagerySource
from rszoo.labels.vectors import read_vectors
from rszoo.training.resolution import accuracy_by_factor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    model = rszoo.create_model(options.model, pretrained=True).eval()
    inputs = dataclasses.replace(model.description.preprocessing, reflectance=CATALOGUE["eurosat"].white)
    model.description = dataclasses.replace(model.description, preprocessing=inputs)
    classifier = rszoo.Classifier(model)

    chips = np.load(options.data / "sentinel2_l2a_chips/rgb.npz")["chips"]
    print("Level 2A chips:", Counter(each.label for each in classifier.predict(chips)).most_common())
    with ImagerySource(options.data / "landsat5_amazon").open() as product:
        raster = product.with_bands(COLOURS)
        shapes, fields = read_vectors(
            options.data / "landsat5_amazon/training_polygons.gpkg", raster.grid.crs
        )
        centres = shapely.get_coordinates(shapely.centroid(shapes[fields["class"] == "forest"]))
        size = (raster.grid.width - 21, raster.grid.height - 21)
        corners = (np.transpose(apply(~raster.grid.transform, *centres.T)) - 10).clip(0, size).astype(int)
        windows = [raster.read(Window(*corner, 21, 21)).pixels for corner in corners.tolist()]
    print("Amazon forest:", Counter(each.label for each in classifier.predict(windows)).most_common())
    scenes = open_scenes(options.data / "eurosat")
    scores = accuracy_by_factor(model, model.description, scenes, scenes.part("val"), Engine.start())
    print(
        "Validation:", ", ".join(f"{oa:.2%} at {10 * times:g} m" for times, oa in itertools.islice(scores, 4))
    )


if __name__ == "__main__":
    main()
