"""Generated scenes that look a little like overhead imagery, for trying the tools with no data at hand."""

import io
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from rszoo.data.scenes import SceneSet, collect

SIDE, PER_CLASS = 128, 25
_CANVAS = 192  # holds the scene at any angle
_Painter = Callable[[ImageDraw.ImageDraw, np.random.Generator], None]


def _shade(rng: np.random.Generator, *colour: int) -> tuple[int, ...]:
    return tuple(int(value) for value in np.clip(rng.normal(colour, 5) + rng.normal(0, 18), 0, 255))


def _fields(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    for x in np.cumsum([0, *rng.integers(12, 50, 12)]):
        for y in np.cumsum([0, *rng.integers(30, 90, 5)]):
            crop = (150, 135, 85) if rng.random() < 0.5 else (95, 130, 70)
            draw.rectangle((x, y, _CANVAS * 4, _CANVAS * 4), _shade(rng, *crop))


def _trees(draw: ImageDraw.ImageDraw, rng: np.random.Generator, count: int = 700) -> None:
    crowns = rng.integers((0, 0, 2, -20), (_CANVAS, _CANVAS, 7, 20), (count, 4))
    for x, y, radius, light in crowns.tolist():
        draw.circle((x, y), radius, (45 + light, 85 + light, 45 + light))


def _houses(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    plot = int(rng.integers(14, 24))
    for x in range(0, _CANVAS, plot):
        for y in range(0, _CANVAS, plot):
            if y // plot % 3 == 0:
                draw.rectangle((x, y + 3, x + plot, y + plot - 5), (105, 105, 110))
            elif rng.random() < 0.85:
                draw.rectangle((x + 2, y + 2, x + plot - 5, y + plot - 4), _shade(rng, 175, 130, 115))


def _ribbon(colour: tuple[int, int, int], bend: float) -> _Painter:
    def paint(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
        (_fields if rng.random() < 0.5 else _trees)(draw, rng)
        x = np.arange(-8, _CANVAS + 8, 4)
        y = rng.uniform(60, 130) + rng.uniform(0, bend) * np.sin(x / rng.uniform(15, 40) + rng.uniform(0, 6))
        line = np.stack([x, y], axis=1).ravel().tolist()
        draw.line(line, _shade(rng, *colour), width=int(rng.integers(4, 16)), joint="curve")

    return paint


def _coast(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    shore = rng.uniform(55, 130)
    for offset, colour in ((0, (205, 190, 150)), (rng.uniform(4, 20), (55, 95, 125))):
        edge = [(x, shore + offset + 5 * np.sin(x / 17)) for x in range(0, _CANVAS + 4, 4)]
        draw.polygon([*edge, (_CANVAS, _CANVAS), (0, _CANVAS)], _shade(rng, *colour))


_PAINTERS: dict[str, _Painter] = {
    "coast": _coast,
    "farmland": _fields,
    "forest": _trees,
    "residential": _houses,
    "river": _ribbon((70, 95, 115), bend=22),
    "road": _ribbon((110, 110, 115), bend=6),
}


def _scene(painter: _Painter, rng: np.random.Generator) -> bytes:
    canvas = Image.new("RGB", (_CANVAS, _CANVAS), _shade(rng, 105, 125, 80))
    draw = ImageDraw.Draw(canvas)
    painter(draw, rng)
    _trees(draw, rng, int(rng.integers(0, 25)))
    margin = (_CANVAS - SIDE) // 2
    turned = canvas.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR)
    pixels = np.asarray(turned)[margin:-margin, margin:-margin] + rng.normal(0, 5, (SIDE, SIDE, 1))
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "BMP")
    return file.getvalue()


def demo_scenes() -> SceneSet:
    rng = np.random.default_rng(0)
    classes = [name for name in _PAINTERS for _ in range(PER_CLASS)]
    files = [_scene(_PAINTERS[name], rng) for name in classes]
    names = [f"{name}/{index % PER_CLASS:02}" for index, name in enumerate(classes)]
    return replace(collect("demo", names, classes, [""] * len(names), files.__getitem__), synthetic=True)
