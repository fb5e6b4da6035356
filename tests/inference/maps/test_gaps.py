import numpy as np
from rasterio.windows import Window

from rszoo.imagery.rasters import BLOCK
from rszoo.inference.maps.gaps import Gap, Gaps


def test_overlapping_windows_give_back_the_mask():
    valid = np.random.default_rng(0).random((2 * BLOCK + 13, 2 * BLOCK + 75)) > 0.3

    def cut(step, height, width):
        starts = [range(0, side, step) for side in valid.shape]
        whole = Window(0, 0, *valid.shape[::-1])
        return [
            Window(left, top, width, height).intersection(whole) for top in starts[0] for left in starts[1]
        ]

    gaps = Gaps(Gap.of(window, valid[window.toslices()]) for window in cut(301, 333, BLOCK + 91))
    for block in cut(BLOCK, BLOCK, BLOCK):
        assert np.array_equal(gaps.missing(block), ~valid[block.toslices()])
