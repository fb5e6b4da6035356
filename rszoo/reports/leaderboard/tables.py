"""The leaderboard as tables of plain text, which each output format then escapes in its own way."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rszoo.metrics.significance import FEWEST, LEVEL
from rszoo.reports.pages import MISSING, number, percent

Row = Mapping[str, Any]

LEGEND = (
    "A gap is the difference in points "
    f'on the splits that two rows share. It is "clear" if p < {LEVEL} in a t test that allows for '
    f'overlapping splits, and otherwise within "noise". "too few" means too few splits to tell: it takes '
    f"{FEWEST} shared ones, or {FEWEST} seeds each on a fixed one."
)


class Cell(NamedTuple):
    text: str
    value: float | None = None  # what a column of numbers sorts by
    hint: str = ""
    bold: bool = False


class Column(NamedTuple):
    name: str
    cell: Callable[[Row], Cell]
    text: bool = False
    detail: int = 0  # 2 is left out of LaTeX and terminals, and 1 of narrow terminals too


@dataclasses.dataclass(frozen=True)
class ResultTable:
    title: str
    description: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[str] = ()

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def cells(self) -> list[list[Cell]]:
        return [[column.cell(row) for column in self.columns] for row in self.rows]

    def narrow(self, detail: int = 1) -> "ResultTable":
        return dataclasses.replace(self, columns=[c for c in self.columns if c.detail <= detail])


def _text(name: str, key: str, detail: int = 0) -> Column:
    return Column(name, lambda row: Cell(row[key]), text=True, detail=detail)


def _number(name: str, key: str, digits: int = 0, unit: float = 1, detail: int = 0) -> Column:
    return Column(name, lambda row: Cell(number(row[key] / unit, digits), row[key]), detail=detail)


def _accuracy(oa: float, std: float | None, remark: str = "") -> Cell:
    return Cell(percent(oa) + ("" if std is None else f" ± {percent(std)}") + remark, oa)


def _splits(row: Row) -> Cell:
    repeats = f" ({row['runs']} runs)" if row["runs"] != row["splits"] else ""
    return Cell(f"{row['splits']}{repeats}", row["splits"])


def _gap(test: Row | None) -> Cell:
    if test is None:
        return Cell("")
    if test["difference"] is None:
        return Cell("no shared split")
    points = f"{100 * test['difference']:+z.2f}".replace("-", "−")
    hint = f"shared splits: {test['shared_splits']}" + ("" if test["p"] is None else f", p = {test['p']:.2g}")
    return Cell(f"{points} {test['verdict']}", test["difference"], hint)


def _speed(name: str, hardware: str) -> Column:
    """One column for each machine, so that sorting never ranks one machine's speed against another's."""
    return Column(name, lambda row: _SPEED.cell(row) if row["hardware"] == hardware else Cell(MISSING))


def _share(ratio: float | None, otherwise: str) -> Cell:
    return Cell(otherwise) if ratio is None else Cell(f"{100 * ratio:g}%", ratio)


_RANK, _MODEL, _DATA = _number("Rank", "rank"), _text("Model", "name"), _text("Data", "data")
_OA = Column("OA (%)", lambda row: _accuracy(row["score"], row["score_std"]))
_SPLITS = Column("Splits", _splits)
_SPEED = _number("Samples/s", "samples_per_s", 1)


def _with_notes(table: ResultTable, notes_of: Callable[[Row], Sequence[str]]) -> ResultTable:
    """The table with each distinct note once beneath it, and a column that gives each row's by number."""
    notes = list(dict.fromkeys(note for row in table.rows for note in notes_of(row)))
    if not notes:
        return table
    marks = {note: f"[{index}]" for index, note in enumerate(notes, 1)}

    def cell(row: Row) -> Cell:
        return Cell("".join(marks[note] for note in notes_of(row)), hint="\n".join(notes_of(row)))

    columns = [*table.columns, Column("Notes", cell, text=True)]
    return dataclasses.replace(table, columns=columns, notes=[f"{marks[note]} {note}" for note in notes])


def by_hardware(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {
        hardware: [row for row in rows if row["hardware"] == hardware]
        for hardware in sorted({row["hardware"] for row in rows})
    }


def _ranked_table(group: Row, title: str) -> ResultTable:
    machines = list(by_hardware(group["rows"]))
    keys = [""] if len(machines) == 1 else [f" H{index + 1}" for index in range(len(machines))]
    speeds = {f"Samples/s{key}": hardware for key, hardware in zip(keys, machines, strict=True)}
    columns = [
        _RANK,
        _MODEL,
        _OA if group["rows"][0]["map"] is None else _OA._replace(name="mAP (%)"),
        _SPLITS,
        Column("Gap to best", lambda row: _gap(row["against_best"])),
        Column("Gap to rank above", lambda row: _gap(row["against_above"]), detail=2),
        _number("Size (px)", "image_size", detail=2),
        _number("Params (M)", "params", 2, unit=1e6, detail=1),
        _number("GMACs", "gmacs", 2, detail=1),
        *(_speed(name, hardware) for name, hardware in speeds.items()),
    ]
    description = f"{group['classes']} classes; data fingerprint {group['data_fingerprint']}. " + " ".join(
        f"{name}: measured on {hardware}." for name, hardware in speeds.items()
    )
    return _with_notes(ResultTable(title, description, columns, group["rows"]), lambda row: row["notes"])


def ranked_tables(groups: Sequence[Row]) -> list[ResultTable]:
    tables, seen = [], Counter[str]()
    for group in groups:
        ratio = group["train_ratio"]
        split = "its own split" if ratio is None else f"{100 * ratio:g}% for training"
        split += f", {group['shots']} shots" if group["shots"] else ""
        title = f"{group['data']}, {split}, {group['track']} track"
        seen[title] += 1
        suffix = f" (variant {seen[title]}: other images or split)" if seen[title] > 1 else ""
        tables.append(_ranked_table(group, title + suffix))
    return tables


def _heading(column: Row) -> str:
    split = "" if column["train_ratio"] is None else f" {100 * column['train_ratio']:g}%"
    return (
        f"{column['data']}{split}"
        + f", {column['shots']} shots" * bool(column["shots"])
        + ", mAP" * (column["metric"] != "OA")
    )


def _score(index: int, row: Row) -> Cell:
    if not (cell := row["cells"][index]):
        return Cell("")
    text = _accuracy(cell["score"], cell["std"], "†" if cell["behind"] else "").text
    return Cell(text, cell["score"], f"runs: {cell['runs']}", cell["best"])


def overview_table(overview: Row) -> ResultTable:
    """Speeds that were measured alike share a letter."""
    rows = overview["rows"]
    ways = [way for way, _ in Counter(f"{row['hardware']}, {row['precision']}" for row in rows).most_common()]
    marks = {way: f" ({chr(ord('a') + index)})" if len(ways) > 1 else "" for index, way in enumerate(ways)}

    def speed(row: Row) -> Cell:
        return Cell(
            number(row["samples_per_s"]) + marks[f"{row['hardware']}, {row['precision']}"],
            row["samples_per_s"],
        )

    columns = [
        _MODEL,
        _text("Track", "track"),
        *(
            Column(_heading(each), functools.partial(_score, index))
            for index, each in enumerate(overview["columns"])
        ),
        _number("Px", "image_size", detail=1),
        _number("Params (M)", "params", 1, unit=1e6, detail=1),
        _number("GMACs", "gmacs", 2, detail=1),
        Column("Samples/s", speed),
    ]
    description = (
        "Overall accuracy in percent, unless marked: mean ± standard deviation over runs. A heading gives "
        "the training share, or none for the data set's own split. The best of a column is bold, and † marks "
        f"a real gap to it (p < {LEVEL}). Costs are those of a row's first result."
    )
    return ResultTable(
        "Results", description, columns, rows, [f"Samples/s{marks[way]}: {way}." for way in ways]
    )


def speed_table(hardware: str, rows: Sequence[Row]) -> ResultTable:
    """The rows that were timed on one machine, the fastest first."""
    columns = [
        _RANK._replace(name="OA rank"),
        _MODEL,
        _SPEED,
        _number("Latency (ms)", "latency_ms", 1),
        _number("Memory (MB)", "peak_memory_mb"),
        _number("Batch", "batch_size"),
        Column("Run as", lambda row: Cell(f"{row['runtime']} {row['precision']}"), text=True),
    ]
    return ResultTable(
        f"Speed on {hardware}", "", columns, sorted(rows, key=lambda row: -row["samples_per_s"])
    )


def _unranked_table(rows: Sequence[Row]) -> ResultTable:
    columns = [
        _DATA,
        _MODEL,
        _text("Protocol", "protocol"),
        _text("Track", "track", detail=2),
        Column("Training", lambda row: _share(row["train_ratio"], "own split")),
        _OA,
        _SPLITS,
    ]
    description = "These results cannot be compared with the ranked ones. Each row's first note says why."
    table = ResultTable("Measured, but not ranked", description, columns, rows)
    return _with_notes(table, lambda row: [row["reason"], *row["notes"]])


def _reported_table(rows: Sequence[Row]) -> ResultTable:
    def accuracy(row: Row) -> Cell:
        return _accuracy(row["reported_oa"], row["reported_oa_std"], " (leaked)" if row["leaked"] else "")

    columns = [
        _DATA,
        _text("Model", "model"),
        _text("Source", "source"),
        Column("Training", lambda row: _share(row["train_ratio"], "not stated")),
        Column("Reported OA (%)", accuracy),
    ]
    description = "Their authors' figures, on their own splits and recipes. They are never ranked."
    table = ResultTable("Reported by others, not measured", description, columns, rows)
    return _with_notes(table, lambda row: [row["note"]] if row["note"] else [])


def apart_tables(unranked: Sequence[Row], reported: Sequence[Row]) -> list[ResultTable]:
    return [table for table in (_unranked_table(unranked), _reported_table(reported)) if table.rows]
