import io

import pytest
from PIL import Image

from rszoo.reports.figures import canvas, learning_curves, to_png


def test_dollar_signs_are_not_read_as_formulas():
    with canvas(2, 2) as figure:
        figure.subplots().set_xticks([0], [r"$\nosuchcommand$"])
        assert to_png(figure).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("row", "panels"), [({"loss": 1}, 1), ({"loss": float("nan"), "train_oa": 0.5, "val_oa": None}, 2)]
)
def test_learning_curves_draw_what_the_history_has(row, panels):
    assert Image.open(io.BytesIO(learning_curves([{"epoch": 1, **row}]))).width == 675 * panels
