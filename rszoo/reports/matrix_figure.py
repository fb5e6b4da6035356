"""The confusion matrix as SVG, whose text stays sharp and searchable at any number of classes."""

import numpy as np
from markupsafe import Markup

from rszoo.metrics.confusion import Confusion
from rszoo.reports.pages import render, shorten

MAX_ROWS = 60  # more rows than this cannot be read on one screen
_NAME_LENGTH = 26
_CHARACTER = 6.6  # the mean width in pixels of a character in the figure's font, with a margin


def confusion_figure(confusion: Confusion) -> Markup:
    """An SVG element, for a page or a file. Past `MAX_ROWS` it shows those in the most mistakes."""
    totals, right = confusion.reference_totals, confusion.counts.diagonal()
    mistakes = totals + confusion.predicted_totals - 2 * right
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_ROWS])
    counts = confusion.counts[np.ix_(shown, shown)]
    rows = [confusion.class_names[index] for index in shown]
    elsewhere = confusion.counts[shown].sum(axis=1) - counts.sum(axis=1)
    extras = {"(other classes)": elsewhere, "(unclassified)": confusion.unclassified[shown]}
    extras = {name: column for name, column in extras.items() if column.any()}
    counts = np.column_stack([counts, *extras.values()])
    columns = [*rows, *extras]

    side = int(np.clip(880 // len(columns), 19, 46))
    digits = len(str(counts.max()))
    return render(
        "matrix.svg",
        rows=[(name, shorten(name, _NAME_LENGTH)) for name in rows],
        columns=[(name, shorten(name, _NAME_LENGTH)) for name in columns],
        cells=[
            (int(row), int(column), int(counts[row, column]), counts[row, column] / totals[shown[row]])
            for row, column in np.argwhere(counts)
        ],
        classes=len(totals),
        margin=round(_CHARACTER * min(max(map(len, columns)), _NAME_LENGTH)) + 34,
        cell_width=max(side, 6 * digits + 3),
        cell_height=min(side, 36),
    )
