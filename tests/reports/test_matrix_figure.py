from xml.etree import ElementTree

import numpy as np

from rszoo.metrics.confusion import UNCLASSIFIED, Confusion
from rszoo.reports.matrix_figure import MAX_ROWS, confusion_figure


def tooltips(confusion):
    svg = ElementTree.fromstring(str(confusion_figure(confusion)))
    return [cell[0].text for cell in svg.iterfind(".//*[@class='cell']")]


def test_is_valid_xml_with_each_count_in_its_cell():
    confusion = Confusion.from_labels(["a_b&c", "<b>", "absent"], [0, 0, 0, 1], [0, 0, 1, UNCLASSIFIED])
    assert tooltips(confusion) == [
        "a_b&c → a_b&c: 2 (66.7%)",
        "a_b&c → <b>: 1 (33.3%)",
        "<b> → (unclassified): 1 (100.0%)",
    ]


def test_many_classes_are_cut_to_the_worst_and_rows_still_add_up():
    counts = 10 * np.eye(300, dtype=int)
    counts[240:, 299] += 3
    counts[250, 0] = 1
    cells = tooltips(Confusion([f"c{i}" for i in range(300)], counts, np.zeros(300, int)))
    assert {cell.split()[0] for cell in cells} == {f"c{i}" for i in range(300 - MAX_ROWS, 300)}
    assert "c250 → (other classes): 1 (7.1%)" in cells
