"""The error for a user's mistake, and help in wording it."""

import difflib
from collections.abc import Collection, Iterable


class RszooError(ValueError):
    """Input that rszoo cannot use. The message names the cause; the command line prints it alone."""


def unknown(kind: str, name: str, known: Iterable[str]) -> RszooError:
    """The error for a name that is not among `known`: all of them if they are few, else the nearest."""
    names = list(known)
    if len(names) <= 12:
        return RszooError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names)}.")
    near = difflib.get_close_matches(name, names, n=4)
    return RszooError(f"Unknown {kind} {name!r}." + (f" Did you mean {', '.join(near)}?" if near else ""))


def first_few(items: Iterable[object], limit: int = 5) -> str:
    """A list that is short enough for a message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def misfit(missing: Collection[str], unexpected: Collection[str]) -> str:
    """The keys by which weights do not fit a model, for a message. Empty if they fit."""
    faults = {"missing": missing, "unexpected": unexpected}
    return "; ".join(f"{kind} {first_few(keys)}" for kind, keys in faults.items() if keys)
