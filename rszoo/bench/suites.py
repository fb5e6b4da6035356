"""Experiments: which models, data sets, ratios and seeds a benchmark covers."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from rszoo.errors import RszooError

LEAKY: Final = "leaky-augment-then-split"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Entrant(_Strict):
    name: str | Callable  # or in Python, a network
    args: dict[str, Any] = {}


class Experiment(_Strict):
    name: str = ""
    models: list[Entrant] = Field(min_length=1)
    data: list[str] = Field(min_length=1)
    train_ratios: list[float] = []  # none: the data set's own split
    repeats: int = Field(default=3, ge=1)
    shots: list[int] = []
    recipe: str | None = None  # by default `probe`, or what a user's own network calls for
    labels: str | None = None
    unlabelled: str | None = None
    protocol: Literal["split-first", "leaky-augment-then-split"] = "split-first"
    settings: dict[str, Any] = {}

    @field_validator("models", mode="before")
    @classmethod
    def _names_as_entrants(cls, models: Any) -> Any:
        return (
            [{"name": m} if isinstance(m, str) or callable(m) else m for m in models]
            if isinstance(models, list)
            else models
        )


def experiment(fields: dict[str, Any], where: str = "") -> Experiment:
    try:
        return Experiment.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RszooError(f"{where}{'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from error


def read_suite(path: str | Path) -> list[dict[str, Any]]:
    """The `[[experiment]]` tables of a TOML file, checked."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RszooError(f"{path} is not valid TOML: {error}") from error
    tables = document.get("experiment")
    if not isinstance(tables, list) or len(document) > 1:
        raise RszooError(f"{path} must hold [[experiment]] tables and nothing else.")
    return [experiment(table, f"{path}, experiment {n}, ").model_dump() for n, table in enumerate(tables, 1)]
