"""`predict`: from files to a table of labels or embeddings."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rszoo.engine import Engine
from rszoo.errors import RszooError
from rszoo.imagery.files import printable
from rszoo.imagery.pictures import each_source
from rszoo.inference.classifier import Classifier
from rszoo.outputs.rows import PREDICTIONS, Row, numbers, write_rows
from rszoo.outputs.targets import output_file
from rszoo.progress import progress

_Path = str | Path
_EXCHANGED = 512  # results, between processes at a time


class Labelling:
    """The rows for some files, computed as they are iterated. Under `torchrun`, each process gets them all.

    Attributes:
        failures: The ``path`` and ``error`` of each file so far that has no row.
    """

    def __init__(
        self,
        model: _Path,
        paths: _Path | Sequence[_Path],
        out: _Path | None,
        top_k: int,
        embeddings: bool,
        device: str | None,
        overwrite: bool,
        **options: Any,
    ) -> None:
        """Takes the arguments of `predict`, and checks them all."""
        self.files: list[Any] = list(each_source(paths))
        if not self.files or not all(isinstance(file, str) for file in self.files):
            raise RszooError("predict takes files, folders and patterns. Classifier takes images in memory.")
        self.out = None if out is None else output_file(out, PREDICTIONS, self.files, overwrite)
        self.engine, self.images = Engine.start(device), 0
        classifier, mine = (
            Classifier(model, device=self.engine.device, **options),
            self.engine.share(self.files),
        )
        self.label_width = 0 if embeddings else max(map(len, classifier.class_names))
        self.failures: list[dict[str, str]] = []
        if top_k < 1:
            raise RszooError(f"top_k must be 1 or more, not {top_k}.")

        def row(path: str | None, output: Any) -> Row:
            if isinstance(output, RszooError):
                return {"path": path, "error": str(output)}
            if embeddings:
                return {"path": path, "embedding": output}
            probabilities, unfamiliar = classifier.parts(output)
            cells = classifier.description.task.columns(classifier.class_names, probabilities, top_k)
            return {"path": path, **cells} | (
                {} if unfamiliar is None else {"unfamiliar": round(unfamiliar, 6)}
            )

        self._mine = itertools.starmap(row, classifier.rows(mine, embeddings))

    def __iter__(self) -> Iterator[Row]:
        with progress("Labelling", len(self.files)) as advance:
            for row in self.engine.merged(self._mine, _EXCHANGED):
                row |= {key: printable(row[key]) for key in {"path", "error"} & row.keys()}
                if "error" in row:
                    self.failures.append(row)
                else:
                    self.images += 1
                    yield row
                advance(1)
        if not self.images:
            others = f" Nor can the other {len(self.files) - 1:,} files be used." * (len(self.files) > 1)
            raise RszooError(self.failures[0]["error"] + others)

    def drain(self) -> None:
        """Do this process's share of the work, for another one that writes."""
        collections.deque(self, maxlen=0)

    def report(self) -> dict[str, Any]:
        """Do all the work. The rows go to `out`, or else into the report."""
        rows: dict[str, Any] = {"out": str(self.out)}
        if self.out is None:
            rows = {"predictions": [r | {k: numbers(r[k]) for k in {"embedding"} & r.keys()} for r in self]}
        elif self.engine.rank == 0:
            write_rows(self.out, self)
        else:
            self.drain()
        return {"images": self.images, **rows, "failures": self.failures}


def predict(
    model: _Path,
    paths: _Path | Sequence[_Path],
    out: _Path | None = None,
    *,
    network: Any = None,
    top_k: int = 3,
    embeddings: bool = False,
    bands: Sequence[int] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    any_range: bool = False,
    device: str | None = None,
    precision: str = "float32",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Label files, folders or patterns, as `rszoo predict` does. Under `torchrun` the files are shared.

    `network` and the options from `bands` to `precision` are those of `Classifier`.

    Args:
        out: A ``.csv``, ``.jsonl`` or ``.parquet`` file, written as the results come.
        top_k: How many classes to give for each image.
        embeddings: Give the vector that the classifier receives, in place of classes.
        overwrite: Replace a file at `out` that rszoo did not write, or that was edited since.

    Returns:
        The number of `images` that have a row, the `failures`, and without `out` the rows as `predictions`.

    Raises:
        RszooError: The model cannot be used, or none of the files.
    """
    options: dict[str, Any] = {"bands": bands, "scale": scale, "offset": offset, "nodata": nodata}
    options |= {"network": network, "any_range": any_range, "precision": precision}
    return Labelling(model, paths, out, top_k, embeddings, device, overwrite, **options).report()
