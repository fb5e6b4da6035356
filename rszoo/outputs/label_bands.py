"""The map of a multi-label model: a band for each label, with its probability in percent."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery.grid import Grid
from rszoo.outputs.class_map import AreaTally
from rszoo.outputs.geotiff import create_cog, geotiff_type
from rszoo.outputs.maps import NO_CONFIDENCE, Block, MapFiles
from rszoo.outputs.targets import output_file
from rszoo.progress import progress

_ROLE = "label bands"


class LabelBandFiles(MapFiles):
    def __init__(
        self,
        out: str | Path,
        polygons: str | Path | None,
        inputs: Collection[str | Path],
        overwrite: bool,
        grid: Grid,
        min_area: float = 0,
    ) -> None:
        if polygons or min_area:
            raise RszooError(
                "--polygons and --min-area need one class a pixel, and this model gives several."
            )
        self.grid, self.path = grid, output_file(out, geotiff_type(_ROLE), inputs, overwrite)

    def nodata(self, classes: int) -> np.ndarray:
        return np.full(classes, NO_CONFIDENCE, np.uint8)

    def write(
        self,
        class_names: Sequence[str],
        blocks: Iterable[Block],
        tags: Mapping[str, str],
        class_codes: Sequence[int] | None,
        activity: str,
    ) -> dict[str, Any]:
        """A label's area is where its probability is a half or more. Its `code` is its band."""
        grid, count = self.grid, len(class_names)
        tallies = [AreaTally(grid, 2) for _ in class_names]
        profile = {"count": count, "dtype": "uint8", "nodata": NO_CONFIDENCE, "photometric": "minisblack"}
        with (
            create_cog(self.path, _ROLE, grid, **profile) as file,
            progress(activity, grid.width * grid.height, "pixels") as advance,
        ):
            file.descriptions, file.units = tuple(class_names), ("percent",) * count
            for window, layers in blocks:
                file.write(layers, window=window)
                for tally, layer in zip(tallies, layers, strict=True):
                    tally.add(window, np.add(layer >= 50, layer == NO_CONFIDENCE, dtype=np.uint8))
                advance(layers[0].size)
        total = int(tallies[0].pixels.sum())
        classes = [
            {
                "code": band,
                "name": name,
                "pixels": int(tally.pixels[1]),
                "share": int(tally.pixels[1]) / max(total, 1),
                "hectares": None if tally.hectares is None else float(tally.hectares[1]),
            }
            for band, (name, tally) in enumerate(zip(class_names, tallies, strict=True), 1)
        ]
        others = dict.fromkeys(("preview", "confidence", "polygons"))
        return {
            "map": str(self.path),
            "classes": classes,
            "nodata_pixels": grid.width * grid.height - total,
            **others,
        }
