"""The metadata file of a Landsat product."""

import dataclasses
import json
import math
from pathlib import Path
from xml.etree import ElementTree

from rszoo.errors import RszooError

ENDINGS = ("_mtl.txt", "_mtl.xml", "_mtl.json")  # a product may have all three, which say the same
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
    read = {".xml": _xml_groups, ".json": _json_groups}.get(path.suffix.lower(), _text_groups)
    try:
        groups = read(path.read_text(encoding="utf-8-sig", errors="replace"))
    except (ValueError, AttributeError, ElementTree.ParseError):
        groups = {}
    if not groups:
        raise RszooError(f"{path.name} is cut short, or is not a Landsat MTL file. Download it again.")
    return Mtl(path.name, groups)


def _xml_groups(text: str) -> dict[str, dict[str, str]]:
    return {group.tag: {key.tag: key.text or "" for key in group} for group in ElementTree.fromstring(text)}


def _json_groups(text: str) -> dict[str, dict[str, str]]:
    (root,) = json.loads(text).values()
    return {name: {key: str(value) for key, value in group.items()} for name, group in root.items()}


def _text_groups(text: str) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = {}
    inside: list[str] = []
    for line in text.splitlines():
        key, equals, value = (part.strip(' \t"') for part in line.replace("\0", "").partition("="))
        if key == "GROUP":
            inside.append(value)
        elif key == "END_GROUP" and inside:
            inside.pop()
        elif equals and inside:
            groups.setdefault(inside[-1], {})[key] = value
    return {} if inside else groups
