"""Matching bands by name, whatever their case."""

from collections.abc import Iterable, Sequence

from rszoo.errors import RszooError, unknown


def band_key(name: str) -> str:
    return name.casefold()


def has_bands(wanted: Iterable[str], offered: Iterable[str]) -> bool:
    return set(map(band_key, wanted)) <= set(map(band_key, offered))


def find_bands(wanted: Iterable[str], offered: Sequence[str]) -> list[int]:
    """Where each of `wanted` stands among `offered`."""
    keys, found = list(map(band_key, offered)), []
    for name in wanted:
        if band_key(name) not in keys:
            raise unknown("band", name, offered)
        if keys.count(band_key(name)) > 1:
            raise RszooError(f"More than one band is named {name!r}. Give each its own name.")
        found.append(keys.index(band_key(name)))
    return found
