"""Small rasters, vectors and Landsat products, generated for tests."""

import numpy as np
import pyogrio
import rasterio
import rasterio.warp
import shapely
from affine import Affine

CRS = "EPSG:32633"
LEFT, TOP = 500_000, 5_000_000
TRANSFORM = Affine(30, 0, LEFT, 0, -30, TOP)


def write_raster(path, values, names=None, mask=None, **profile):
    path.unlink(missing_ok=True)  # or GDAL deletes it, with the MTL beside it
    values = values.reshape(-1, *values.shape[-2:])
    count, height, width = values.shape
    profile = {"crs": CRS, "transform": TRANSFORM, "dtype": values.dtype, **profile}
    with rasterio.open(path, "w", "GTiff", width, height, count, **profile) as dataset:
        dataset.write(values)
        if names:
            dataset.descriptions = names
        if mask is not None:
            dataset.write_mask(mask)
    return path


def read_raster(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def read_bands(path):
    with rasterio.open(path) as dataset:
        return dict(zip(dataset.descriptions, dataset.read(), strict=True))


def square(column, row, side):
    """The polygon around those pixels."""
    return shapely.box(
        LEFT + 30 * column, TOP - 30 * (row + side), LEFT + 30 * (column + side), TOP - 30 * row
    )


def write_vectors(path, shapes, fields, crs=CRS, **options):
    if crs and crs != CRS:
        shapes = shapely.transform(
            shapes, lambda xy: np.column_stack(rasterio.warp.transform(CRS, crs, *xy.T))
        )
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    kind = shapes[0].geom_type
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), columns, list(fields), crs=crs, geometry_type=kind, **options
    )
    return path


def mtl_text(groups):
    lines = ["GROUP = LANDSAT_METADATA_FILE"]
    for name, values in groups.items():
        lines += [f"  GROUP = {name}", *(f'    {key} = "{value}"' for key, value in values.items())]
        lines.append(f"  END_GROUP = {name}")
    return "\n".join([*lines, "END_GROUP = LANDSAT_METADATA_FILE", "END", ""])


def write_product(folder, level=1, satellite=8, quality=(21824,) * 4):
    """A Collection 2 product of 1 × 4 pixels. Near infrared is stored as 20,000 and the rest as 10,000."""
    folder.mkdir()
    numbers, nir = (range(2, 8), 5) if satellite > 7 else ((1, 2, 3, 4, 5, 7), 4)
    contents = {f"FILE_NAME_BAND_{number}": f"scene_B{number}.TIF" for number in numbers}
    for number, name in zip(numbers, contents.values(), strict=True):
        write_raster(
            folder / name, np.full((1, len(quality)), 20_000 if number == nir else 10_000, np.uint16)
        )
    write_raster(folder / "scene_QA_PIXEL.TIF", np.array([quality], np.uint16))

    def factors(gain, offset):
        parts = {"MULT": gain, "ADD": offset}
        return {
            f"REFLECTANCE_{part}_BAND_{number}": value for part, value in parts.items() for number in numbers
        }

    contents |= {"PROCESSING_LEVEL": f"L{level}", "FILE_NAME_QUALITY_L1_PIXEL": "scene_QA_PIXEL.TIF"}
    groups = {
        "PRODUCT_CONTENTS": contents,
        "IMAGE_ATTRIBUTES": {"SPACECRAFT_ID": f"LANDSAT_{satellite}", "SENSOR_ID": "X", "SUN_ELEVATION": 30},
        "LEVEL1_RADIOMETRIC_RESCALING": factors(2e-5, -0.1),
    }
    if level == 2:
        groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"] = factors(2.75e-5, -0.2)
    (folder / "scene_MTL.txt").write_text(mtl_text(groups))
    return folder
