"""Classes match by name, however spelled: ``Bare_soil`` is ``bare soil``, and ``3.0`` is ``3``."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rszoo.errors import RszooError, first_few

MAX_CLASSES = 254  # of a pixel map: what a byte holds, beside unclassified and nodata
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])|\s")


def as_name(value: Any) -> str:
    """A field's value as text; empty if it has none."""
    if value is None or value != value:
        return ""
    words = re.sub(r"[\x00-\x1f]", " ", str(value)).split()  # XML cannot hold control characters
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(words))


def _key(name: str) -> str:
    """Separators count only where they carry meaning: at an end, as in -1, or between digits, as in 1_1."""
    text = unicodedata.normalize("NFKC", as_name(name)).casefold().removesuffix(".")
    return _SEPARATORS.sub("", re.sub(r"(?<=\d)[\s_]+(?=\d)", "_", text))


def distinct(names: Iterable[str]) -> list[str]:
    """Each class once, in its first spelling."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(_key(name), name)
    return list(spellings.values())


def in_order(names: Iterable[str]) -> list[str]:
    """`distinct`, sorted with 2 before 10."""
    classes = distinct(names)
    if all(re.fullmatch(r"-?[0-9]+", as_name(name)) for name in classes):
        return sorted(classes, key=lambda name: int(as_name(name)))
    return sorted(classes, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), _key(name)))


def class_numbers(names: Sequence[str]) -> list[int] | None:
    """The classes as numbers, if all are different whole ones that a 16-bit map can hold."""
    numbers = [int(text) for text in map(as_name, names) if re.fullmatch(r"[0-9]{1,5}", text)]
    return numbers if len(set(numbers)) == len(names) and max(numbers, default=0) < 65534 else None


def refuse_several_labels(labels: Iterable[str], source: object) -> None:
    """Raise if the labels are lists of classes, each combination of which would pass for a class."""
    whole = set(labels)
    for mark in ";|,+ ":
        parts = {label: {part.strip(" []'\"") for part in label.split(mark)} - {""} for label in whole}
        uses = Counter(part for each in parts.values() for part in each)
        lists = sorted(label for label, each in parts.items() if len(each) > 1)
        # Names such as "dense residential" share words too, but have fewer combinations than words.
        shared = mark in ";|" or any(label.startswith("[") for label in lists)
        if lists and (
            len(whole) > len(uses) + (mark == " ") * 2
            or (shared and any(uses[p] > 1 for label in lists for p in parts[label]))
        ):
            raise RszooError(
                f"{source} has several labels an image, such as {lists[0]!r}. Give --multi-label, or "
                "name each combination with underscores to make it a class."
            )


def find_classes(names: Iterable[str], known: Sequence[str]) -> dict[str, int]:
    """Where those of `names` that are in `known` stand there: as spelled, or else as the only one alike."""
    exact, alike = {name: index for index, name in enumerate(known)}, defaultdict(list)
    for index, name in enumerate(known):
        alike[_key(name)].append(index)
    found = {name: [exact[name]] if name in exact else alike[_key(name)] for name in dict.fromkeys(names)}
    return {name: indices[0] for name, indices in found.items() if len(indices) == 1}


def positions(names: Sequence[str], known: Sequence[str], source: object = "the labels") -> np.ndarray:
    """Where each of `names`, which come from `source`, stands among a model's or map's `known` classes."""
    found = find_classes(names, known)
    if strangers := [repr(name) for name in dict.fromkeys(names) if name not in found]:
        raise RszooError(
            f"The model does not know the class {first_few(strangers)} of {source}. "
            f"Its classes are {first_few(known, 50)}."
        )
    return np.array([found[name] for name in names], np.int64)


def split_labels(cells: Sequence[str], spaces: bool) -> list[list[str]]:
    """Lists of labels, joined by the first of ``;``, ``|`` and ``,`` that any has, or else by `spaces`."""
    mark = next((mark for mark in ";|," if any(mark in cell for cell in cells)), None if spaces else ";")
    return [[label for part in cell.split(mark) if (label := part.strip(" []'\""))] for cell in cells]
