"""Self-contained HTML pages, from Jinja templates that escape every value.

A page extends ``base.html``, and may import ``parts.html`` for tiles, a list of facts and a table of
per-class accuracies.
"""

import base64
import functools
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from rszoo import __version__
from rszoo.outputs.files import together, write_json, write_text
from rszoo.outputs.run_folders import PAGE, REPORT

MISSING = "–"


def percent(value: float | None, digits: int = 2) -> str:
    """A fraction as a percentage, without the sign."""
    return number(None if value is None else 100 * value, digits)


def number(value: float | None, digits: int = 0) -> str:
    return MISSING if value is None else f"{value:,.{digits}f}"


def plain(value: Any) -> str:
    """Any JSON value as short text."""
    if isinstance(value, dict):
        return ", ".join(f"{key}={plain(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else number(value)
    return MISSING if value is None else str(value)


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    if len(text) <= limit:
        return text
    return text[: limit // 2] + "…" + text[limit // 2 + 1 - limit :]


def image_uri(data: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({f.__name__: f for f in (percent, number, plain, shorten, image_uri)})
    environment.globals["version"] = __version__
    return environment


def render(template: str, /, **values: Any) -> Markup:
    # A file name that is not valid UTF-8 reaches Python with surrogates, which cannot be written.
    text = _environment().get_template(template).render(values)
    return Markup(text.encode(errors="backslashreplace").decode())


def write_page(path: str | Path, template: str, /, *, title: str, **values: Any) -> None:
    write_text(path, str(render(template, title=title, **values)) + "\n")


@together()
def write_report_files(folder: Path, template: str, document: dict[str, Any], /, **values: Any) -> None:
    """A report is a page for people and the same figures as JSON. That goes last, and marks it as whole."""
    write_page(folder / PAGE, template, **values)
    write_json(folder / REPORT, document)
