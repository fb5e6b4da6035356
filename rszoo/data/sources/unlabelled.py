"""Images without labels, joined to a labelled set so that one survey finds what they have in common."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rszoo.data.scenes import SceneSet
from rszoo.data.sources import open_scenes
from rszoo.data.sources.hub import holds_parquet_images
from rszoo.errors import RszooError
from rszoo.imagery.files import image_files


def with_unlabelled(scenes: SceneSet, unlabelled: str | Path) -> SceneSet:
    """`scenes`, then the images of a folder or pattern, or those of a data set without its labels.

    The new images are given the first class, which means nothing.
    """
    path = Path(unlabelled).expanduser()
    if scenes.label_unit or scenes.orientations is not None:
        raise RszooError("--unlabelled is for a set of images that is split first, and not for a raster.")
    if (path.is_dir() and not holds_parquet_images(path)) or "*" in str(path):
        names = list(image_files(str(path)))
        read = lambda index: Path(names[index])  # noqa: E731
    else:
        others = open_scenes(unlabelled)
        names, read = list(others.names), others.read  # type: ignore[assignment]

    def longer(values: np.ndarray | None) -> np.ndarray | None:
        return (
            None
            if values is None
            else np.concatenate([values, np.zeros((len(names), *values.shape[1:]), values.dtype)])
        )

    return replace(
        scenes,
        names=[*scenes.names, *names],
        read=lambda index: scenes.read(index) if index < len(scenes) else read(index - len(scenes)),
        **{field: longer(getattr(scenes, field)) for field in ("labels", "parts", "groups", "present")},  # type: ignore[arg-type]
    )
