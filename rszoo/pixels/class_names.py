"""Classes match by name, however spelled: ``Bare_soil`` is ``bare soil``, and ``3.0`` is ``3``."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rszoo.errors import RszooError, first_few


def as_name(value: Any) -> str:
    """A field's value as text; empty if it has none."""
    if value is None or value != value:
        return ""
    words = re.sub(r"[\x00-\x1f]", " ", str(value)).split()  # XML cannot hold control characters
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(words))


def _key(name: str) -> str:
    return re.sub(r"[\s_]|(?<=[^\W\d])-|\.$", "", unicodedata.normalize("NFKC", name).casefold())


def distinct(names: Iterable[str]) -> list[str]:
    """Each class once, in its first spelling."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(_key(name), name)
    return list(spellings.values())


def in_order(names: Iterable[str]) -> list[str]:
    """`distinct`, sorted with 2 before 10."""
    return sorted(distinct(names), key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), _key(name)))


def positions(names: Sequence[str], known: Sequence[str], source: object = "The labels") -> np.ndarray:
    """Where each of `names` stands in `known`."""
    index = {_key(name): position for position, name in enumerate(known)}
    if strange := [name for name in dict.fromkeys(names) if _key(name) not in index]:
        raise RszooError(
            f"{source}: unknown class {first_few(strange)}. The classes are: {first_few(known, 20)}."
        )
    return np.array([index[_key(name)] for name in names], np.int64)
