"""What `review` hands in: two tables, and a page of thumbnails to work through."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rszoo.outputs.files import together
from rszoo.outputs.rows import Row, receipted, write_rows
from rszoo.outputs.targets import FileType, output_file, output_folder, starts_with
from rszoo.reports.pages import write_page
from rszoo.reports.scenes import jpeg_uri

_SUSPECTS, _AT_LEAST, _NEXT = 300, 12, 120  # thumbnails
_TABLE = FileType((".csv",), lambda path: bool(receipted(path)))
_PAGE = FileType((".html",), starts_with(b"<title>Review of ", 512))


class ReviewFiles:
    """The paths are checked at once, before any work."""

    def __init__(
        self, out: str | Path, data: str | Path, labels: Any, unlabelled: Any, overwrite: bool
    ) -> None:
        output_folder(out, unlabelled)
        folder, inputs = output_folder(out, data), (data, labels, unlabelled)
        self.suspects = output_file(folder / "suspects.csv", _TABLE, inputs, overwrite)
        self.page = output_file(folder / "review.html", _PAGE, inputs, overwrite)
        self.next = output_file(folder / "next.csv", _TABLE, inputs, overwrite) if unlabelled else None

    def write(
        self,
        name: str,
        suspects: list[Row],
        suggested: list[Row] | None,
        thumbnail: Callable[[int], np.ndarray],
        facts: dict[str, Any],
    ) -> dict[str, Any]:
        """Each row has the `index` that `thumbnail` takes, and the most urgent comes first."""
        picture = functools.cache(lambda index: jpeg_uri(thumbnail(index)))
        typical = {row["label"]: row["index"] for row in suspects if row["margin"] > 0}  # the last wins
        losing = sum(row["margin"] < 0 for row in suspects)
        shown = suspects[: min(max(losing, _AT_LEAST), _SUSPECTS)]
        report = facts | {"suspects": losing, "suggested": len(suggested or ())}
        tables = {self.suspects: suspects} | ({self.next: suggested} if self.next and suggested else {})
        with together():
            write_page(
                self.page,
                "review.html",
                title=f"Review of {name}",
                report=report,
                suspects=shown,
                suggested=(suggested or [])[:_NEXT],
                typical=typical,
                picture=picture,
            )
            for path, rows in tables.items():
                write_rows(path, ({key: row[key] for key in row if key != "index"} for row in rows))
        return report | {"files": [*map(str, tables), str(self.page)]}
