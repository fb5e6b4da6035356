"""Small Sentinel-2 products, generated for tests."""

import numpy as np
import rasterio
from affine import Affine

from tests.geodata import CRS, LEFT, TOP

# Reflectance × 10,000, and the pixels' size.
BANDS = {"B02": (300, 10), "B03": (500, 10), "B04": (400, 10), "B08": (3000, 10), "B8A": (3100, 20)}
BANDS |= {"B11": (1500, 20), "B12": (600, 20), "B01": (250, 60)}
EXPECTED = {"blue": 0.03, "green": 0.05, "red": 0.04, "nir": 0.3, "swir1": 0.15, "swir2": 0.06}


def write_band(path, values, metres, left=LEFT):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"reversible": "YES", "quality": 100} if path.suffix == ".jp2" else {}
    shape = {"count": 1, "height": len(values), "width": values.shape[1], "dtype": values.dtype}
    place = {"crs": CRS, "transform": Affine(metres, 0, left, 0, -metres, TOP)}
    with rasterio.open(path, "w", **shape, **place, **options) as file:
        file.write(values, 1)
    return path


def write_safe(parent, level="2A", baseline="04.00", date="2022-10-05", left=LEFT, more=0, side=60):
    """The top 6 rows are fill. At Level 2A, rows 12 to 17 are cloud, and 18 to 23 shadow."""
    day, offset = date.replace("-", ""), 1000 * (baseline >= "04")
    safe = parent / f"S2A_MSIL{level}_{day}T100000_N{baseline.replace('.', '')}_R023_T33UUP_{left}.SAFE"

    def path(band, metres):
        stem = f"T33UUP_{day}T100000_{band}"
        return (
            safe
            / "GRANULE/L/IMG_DATA"
            / (f"R{metres}m/{stem}_{metres}m.jp2" if level == "2A" else f"{stem}.jp2")
        )

    for band, (value, own) in BANDS.items():
        for metres in {own, 60} if level == "2A" and band != "B08" else [own]:
            values = np.full(
                (side * 10 // metres,) * 2, value + offset + more + 77 * (metres != own), "uint16"
            )
            values[: 60 // metres] = 0
            write_band(path(band, metres), values, metres, left)
    if level == "2A":
        classes = np.full((side // 2,) * 2, 4, "uint8")
        classes[:3], classes[6:9], classes[9:12] = 0, 9, 3
        write_band(path("SCL", 20), classes, 20, left)
    write_band(safe / "GRANULE/L/QI_DATA/MSK_DETFOO_B02.jp2", np.ones((side,) * 2, "uint8"), 10, left)
    steps, shift = (
        ("BOA_QUANTIFICATION_VALUE", "BOA_ADD_OFFSET")
        if level == "2A"
        else ("QUANTIFICATION_VALUE", "RADIO_ADD_OFFSET")
    )
    offsets = "".join(f'<{shift} band_id="{n}">-{offset}</{shift}>' for n in range(13) if offset)
    (safe / f"MTD_MSIL{level}.xml").write_text(
        f'<n1:Product xmlns:n1="urn:test"><n1:General_Info><PRODUCT_START_TIME>{date}T10:00:00Z'
        f"</PRODUCT_START_TIME><PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE><{steps}>10000</{steps}>"
        f"{offsets}</n1:General_Info></n1:Product>"
    )
    return safe
