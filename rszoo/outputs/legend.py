"""The colours of classes, and a picture of a class map with its legend."""

import colorsys
import importlib.util
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from rszoo.outputs.files import atomic
from rszoo.outputs.targets import WRITER

Color = tuple[int, ...]
PREVIEW_SIDE = 720

# A map reads best with water blue and forest green. Other classes take the spare colours in turn.
_CUSTOMARY = {
    "water|river|lake|sea$|ocean": "#2b6cb8",
    "forest|wood|tree": "#1f6b3a",
    "urban|built|develop|resident|construct": "#cf3b32",
    "crop|cultiv|farm|agri": "#ecc846",
    "grass|pasture|herb|meadow": "#a3cf62",
    "shrub|scrub": "#b8975a",
    "bare|barren|sand|soil|clear": "#d9c3a0",
    "wetland|marsh|swamp": "#6cc5c9",
}
_SPARE = ("#e57e25", "#8e5fb5", "#e78ac3", "#7a4a2b", "#8d99a6", "#17a589", "#9ec5f0", "#7b1e47", "#6b7a1f")


def class_colors(class_names: Sequence[str]) -> list[Color]:
    """Black for unclassified, then a different colour for each class."""
    customary, spare = dict(_CUSTOMARY), list(_SPARE)
    colors: list[Color] = [(0, 0, 0)]
    for index, name in enumerate(class_names):
        kept = re.sub(r"^(non?|not)[\W_]?\w+", "", name, flags=re.IGNORECASE)
        words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", kept).casefold()
        match = next((pattern for pattern in customary if re.search(rf"\b({pattern})", words)), None)
        if match or spare:
            colors.append(ImageColor.getrgb(customary.pop(match) if match else spare.pop(0)))
        else:  # steps of the golden ratio keep any number of hues apart
            shares = colorsys.hsv_to_rgb(
                index * 0.618034 % 1, 0.45 + index % 3 * 0.25, 0.95 - index % 2 * 0.3
            )
            colors.append(tuple(round(255 * share) for share in shares))
    return colors


def paint(codes: np.ndarray, colors: Sequence[Color]) -> np.ndarray:
    """An RGB picture of class codes, white where a code has no colour, as nodata has not."""
    return np.array([*colors, (255, 255, 255)], np.uint8).take(codes, axis=0, mode="clip")


def scale_length(width: float) -> float:
    """The longest round distance that is at most a third of `width`."""
    power = 10 ** math.floor(math.log10(width / 3))
    return max(power * step for step in (1, 2, 5) if step == 1 or power * step <= width / 3)


def write_preview(
    path: Path, picture: np.ndarray, legend: Sequence[tuple[Color, str]], metres: float | None = None
) -> None:
    """`metres` is the width of a pixel of `picture`, for a scale bar.

    Pillow draws it, because importing matplotlib takes as long as classifying ten million pixels.
    """
    image = Image.fromarray(picture)
    zoom = max(PREVIEW_SIDE // max(image.size), 1)
    image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    # Pillow's own font lacks accents. Matplotlib ships one that has them, and is found without an import.
    matplotlib = importlib.util.find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    font = ImageFont.truetype(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 14)
    margin, line = 12, 24
    left = image.width + 2 * margin
    width = left + line + int(max((font.getlength(text) for _, text in legend), default=0)) + margin
    page = Image.new(
        "RGB", (width, max(image.height + line * bool(metres), line * len(legend)) + 2 * margin), "white"
    )
    page.paste(image, (margin, margin))
    draw = ImageDraw.Draw(page)
    for index, (color, text) in enumerate(legend):
        top = margin + index * line
        draw.rectangle((left, top, left + 16, top + 16), fill=color, outline="#555555")
        draw.text((left + line, top), text, fill="black", font=font)
    if metres:
        length, top = scale_length(image.width / zoom * metres), margin + image.height + 14
        right = margin + round(length / metres * zoom)
        draw.rectangle((margin, top, max(right - 1, margin), top + 4), fill="black")
        text = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
        draw.text((right + 6, top + 2), text, fill="black", font=font, anchor="lm")
    with atomic(path) as partial:
        (origin := PngInfo()).add_text("Software", WRITER)
        page.save(partial, format="png", pnginfo=origin)
