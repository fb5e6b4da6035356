"""The metadata file of a Landsat product."""

import dataclasses
import math
from pathlib import Path

from rszoo.errors import RszooError

_MAX_BYTES = 1 << 20  # real ones are under 64 KiB, padding included


@dataclasses.dataclass(frozen=True)
class Mtl:
    """Values by group. A Level 2 file also describes its Level 1 source, under the same keys."""

    name: str
    groups: dict[str, dict[str, str]]

    def find(self, *keys: str, group: str = "") -> str | None:
        """The first value of any of `keys`, in the groups whose names start with `group`."""
        found = (
            values[key]
            for name, values in self.groups.items()
            for key in keys
            if name.startswith(group) and key in values
        )
        return next(found, None)

    def text(self, *keys: str, group: str = "") -> str:
        value = self.find(*keys, group=group)
        if value is None:
            raise RszooError(f"{self.name} has no {keys[0]}" + (f" in a {group} group." if group else "."))
        return value

    def number(self, *keys: str, group: str = "") -> float:
        text = self.text(*keys, group=group)
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        raise RszooError(f"{self.name}: {keys[0]} is {text!r}, which is not a number.")


def read_mtl(path: Path) -> Mtl:
    if path.stat().st_size > _MAX_BYTES:
        raise RszooError(f"{path.name} is over 1 MB, so it is not a Landsat MTL file.")
    groups: dict[str, dict[str, str]] = {}
    inside: list[str] = []
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        key, equals, value = (part.strip(' \t"') for part in line.replace("\0", "").partition("="))
        if key == "GROUP":
            inside.append(value)
        elif key == "END_GROUP" and inside:
            inside.pop()
        elif equals and inside:
            groups.setdefault(inside[-1], {})[key] = value
    if inside or not groups:
        raise RszooError(f"{path.name} is cut short, or is not a Landsat MTL file. Download it again.")
    return Mtl(path.name, groups)
