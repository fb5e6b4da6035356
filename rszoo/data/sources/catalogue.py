"""Public data sets by name."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rszoo import hub
from rszoo.data.scenes import SceneSet
from rszoo.data.sources.folders import open_zip
from rszoo.data.sources.hub import open_repository
from rszoo.errors import RszooError
from rszoo.imagery.bands import SENTINEL2


@dataclass(frozen=True)
class Entry:
    repository: str
    revision: str | None = None
    archive: str | None = None  # a zip of class folders; without one, the repository holds parquet
    checksum: tuple[str, str] | None = None  # the archive's algorithm and digest
    part_lists: str | None = None  # files that list the images of each part
    label_column: str | None = None
    pixel_size: float | None = None  # in metres; None where it varies
    white: float | None = None  # the reflectance that 255 stands for
    band_names: tuple[str, ...] | None = None


CATALOGUE = {
    "ucm": Entry(
        "torchgeo/ucmerced",
        revision="7c5ef3454d9b1cccfa7ccde0c01fc8f00a45909a",
        archive="UCMerced_LandUse.zip",
        checksum=("md5", "5b7ec56793786b6dc8a908e8854ac0e4"),
        part_lists="uc_merced-{part}.txt",
        pixel_size=0.3048,
    ),
    "aid": Entry(
        "isaaccorley/aid",
        revision="e6767964e40f567a18eac6e6ca5fce397e4ce411",
        archive="AID.zip",
        part_lists="aid-{part}.txt",
        checksum=("sha256", "79345ef1766e85f7b92cf556c809c4f32ff24228ae71aadf96780f74f48c26a4"),
    ),
    "resisc45": Entry("timm/resisc45"),
    "rsicb256": Entry("jonathan-roberts1/RSI-CB256", label_column="label_2"),  # label_1 is the coarse level
    "eurosat": Entry("timm/eurosat-rgb", pixel_size=10, white=0.275),
    "eurosat_ms": Entry(
        "torchgeo/eurosat",
        revision="1ce6f1bfb56db63fd91b6ecc466ea67f2509774c",
        archive="EuroSATallBands.zip",
        checksum=("sha256", "751f070f9bffa2eed48b24ca2dd0b02959280c08837e8c9a5532a67ba611df59"),
        part_lists="eurosat-{part}.txt",
        pixel_size=10,
        band_names=tuple(sorted(SENTINEL2.values(), key=lambda name: name == "nir08")),  # B8A is stored last
    ),
}


def open_entry(name: str, entry: Entry) -> SceneSet:
    def fetch(file: str) -> Path:
        return hub.download(entry.repository, file, revision=entry.revision, repo_type="dataset")

    if entry.archive is None:
        return open_repository(entry.repository, name, entry.revision, entry.label_column)
    archive = fetch(entry.archive)
    if entry.checksum:
        with archive.open("rb") as file:
            if hashlib.file_digest(file, entry.checksum[0]).hexdigest() != entry.checksum[1]:
                raise RszooError(f"{archive} is not the published {name} archive. Delete it, and try again.")
    scenes = replace(open_zip(archive), name=name)
    if entry.part_lists is None:
        return scenes
    lists = {part: fetch(entry.part_lists.format(part=part)) for part in ("train", "val", "test")}
    parts = {Path(line).stem: part for part, file in lists.items() for line in file.read_text().split()}
    return replace(scenes, parts=np.array([parts.get(Path(image).stem, "") for image in scenes.names]))
