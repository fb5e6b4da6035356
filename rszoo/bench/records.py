"""The result record: one JSON file for one model, data set, protocol and recipe."""

import statistics
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from rszoo.errors import RszooError
from rszoo.outputs.files import read_json, write_json

FORMAT = 2  # adds several labels an image, shots and pools. A record with none is written as format 1.
MODELS = "kept-models"  # beside the records
Protocol = Literal["split-first", "given-split", "leaky-augment-then-split"]


class Run(BaseModel):
    """One split's result."""

    seed: int
    split: str  # names the images on each side: runs with equal values can be paired
    oa: float = Field(ge=0, le=1)
    kappa: float | None
    train_images: int
    test_images: int
    left_out: int = 0  # test images not scored, because the weights were trained on a copy
    seconds: float
    details: dict[str, float] = {}
    # For several labels an image. `oa` is then the share of images whose labels are all right.
    map: float | None = None
    f1_micro: float | None = None
    f1_macro: float | None = None

    @property
    def score(self) -> float:
        """What it is ranked by."""
        return self.oa if self.map is None else self.map


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: int = 1
    model: str
    model_args: dict[str, Any] = {}
    label: str  # the row's name: the model, with its arguments if it has any

    data: str
    data_fingerprint: str  # of the images and labels: a re-encoded copy is another data set
    synthetic: bool = False
    classes: int
    protocol: Protocol
    train_ratio: float | None  # None for the data set's own split
    grouping: str | None = (
        None  # a digest of the groups that splits keep whole, if there are more than copies
    )
    shots: int | None = None  # training images of each class
    held_apart: str | None = None  # what its splits keep on one side
    track: Literal["probe", "finetune", "scratch", "semi-supervised"]
    recipe: dict[str, Any]
    runs: list[Run] = Field(min_length=1)

    params: int
    gmacs: float
    image_size: int
    precision: str
    runtime: str
    device: str  # such as "cpu" or "cuda"
    hardware: str  # speeds compare only where this is equal
    batch_size: int
    samples_per_s: float = Field(gt=0)
    samples_per_s_quartiles: tuple[float, float]
    latency_ms: float
    peak_memory_mb: float

    notes: list[str] = []
    unranked: str | None = None  # why this result cannot be compared with others
    command: str
    versions: dict[str, str]
    commit: str | None
    date: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def oa(self) -> float:
        return statistics.fmean(run.oa for run in self.runs)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def oa_std(self) -> float | None:
        """The sample standard deviation over splits; None for a single one."""
        return statistics.stdev(run.oa for run in self.runs) if len(self.runs) > 1 else None

    def _mean(self, name: str) -> float | None:
        return None if self.runs[0].map is None else statistics.fmean(getattr(run, name) for run in self.runs)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def map(self) -> float | None:
        return self._mean("map")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def f1_micro(self) -> float | None:
        return self._mean("f1_micro")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def f1_macro(self) -> float | None:
        return self._mean("f1_macro")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score(self) -> float:
        """The mAP if there is one, and else the OA."""
        return statistics.fmean(run.score for run in self.runs)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score_std(self) -> float | None:
        return statistics.stdev(run.score for run in self.runs) if len(self.runs) > 1 else None

    @property
    def rankable(self) -> bool:
        return not (self.synthetic or self.unranked or self.protocol == "leaky-augment-then-split")


def write_record(path: Path, record: Record) -> None:
    write_json(path, record.model_dump(mode="json"))


def read_record(path: Path) -> Record:
    document = read_json(path)
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise RszooError(f"{path} has record format {version}; this rszoo reads up to {FORMAT}. Upgrade it.")
    try:
        return Record.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        raise RszooError(f"{path} is not a result record: {field}: {problem['msg']}.") from error
