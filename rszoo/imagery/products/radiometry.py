"""From a band's stored numbers to reflectance or temperature."""

import dataclasses
import datetime
import math
import re

import numpy as np

from rszoo.errors import RszooError
from rszoo.imagery.products.mtl import Mtl

TOA, SURFACE = "TOA reflectance", "surface reflectance"
_TM = {"blue": 1, "green": 2, "red": 3, "nir": 4, "swir1": 5, "swir2": 7, "thermal": 6}
_OLI = {"coastal": 1, "blue": 2, "green": 3, "red": 4, "nir": 5, "swir1": 6, "swir2": 7, "cirrus": 9}
_OLI |= {"thermal": 10, "thermal2": 11}
BAND_NUMBERS = {4: _TM, 5: _TM, 7: _TM, 8: _OLI, 9: _OLI}  # by satellite
COMMON_BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")

# From Chander et al. 2009, for products whose MTL gives only radiance: the sun's irradiance above the
# atmosphere in W/(m² µm), and the thermal band's K1 and K2.
_ESUN = {
    4: {1: 1983, 2: 1795, 3: 1539, 4: 1028, 5: 219.8, 7: 83.49},
    5: {1: 1983, 2: 1796, 3: 1536, 4: 1031, 5: 220.0, 7: 83.44},
    7: {1: 1997, 2: 1812, 3: 1533, 4: 1039, 5: 230.8, 7: 84.90},
}
_THERMAL = {4: (671.62, 1284.30), 5: (607.76, 1260.56), 7: (666.09, 1282.71)}


@dataclasses.dataclass(frozen=True)
class Radiometry:
    """``gain * stored + offset``, and from there to kelvin if `planck` holds K1 and K2."""

    unit: str = ""
    gain: float = 1.0
    offset: float = 0.0
    fill: float | None = None
    planck: tuple[float, float] | None = None
    saturated: float | None = None  # like `fill`, a stored number that is a mark and no measurement

    def apply(self, stored: np.ndarray) -> np.ndarray:
        values = stored * np.float32(self.gain)
        values += np.float32(self.offset)
        if self.planck:
            values = self.planck[1] / np.log1p(self.planck[0] / np.where(values > 0, values, np.nan))
        for mark in (self.fill, self.saturated):
            if mark is not None:
                np.copyto(values, np.nan, where=stored == mark)
        return values


COLLECTION2_SURFACE = Radiometry(SURFACE, 2.75e-5, -0.2, fill=0)
COLLECTION2_TEMPERATURE = Radiometry("surface temperature, K", 0.00341802, 149.0, fill=0)
COLLECTION1_SURFACE = Radiometry(SURFACE, 1e-4, fill=-9999, saturated=20_000)


def satellite_of(mtl: Mtl) -> int:
    spacecraft, sensor = mtl.text("SPACECRAFT_ID"), mtl.text("SENSOR_ID")
    match = re.fullmatch(r"landsat_?([45789])", spacecraft, re.IGNORECASE)
    if not match or sensor.upper() == "MSS":
        raise RszooError(
            f"{mtl.name} is from {spacecraft} {sensor}. Only TM, ETM+ and OLI products of Landsat 4 to 9 are "
            "calibrated: give the band files with --names instead."
        )
    return int(match[1])


def band_keys(satellite: int, name: str) -> tuple[str, str]:
    """How keys end for a band, since 2012 and before. Landsat 7's thermal band is its low-gain one."""
    number = BAND_NUMBERS[satellite][name]
    if (satellite, name) == (7, "thermal"):
        return "BAND_6_VCID_1", "BAND61"
    return f"BAND_{number}", f"BAND{number}"


def level2_radiometry(mtl: Mtl, name: str) -> Radiometry:
    number = BAND_NUMBERS[satellite_of(mtl)][name]
    quantity, key, unit = "REFLECTANCE", f"BAND_{number}", SURFACE
    if name.startswith("thermal"):
        quantity, key, unit = "TEMPERATURE", f"BAND_ST_B{number}", "surface temperature, K"
    gain, offset = (mtl.number(f"{quantity}_{part}_{key}", group="LEVEL2") for part in ("MULT", "ADD"))
    return Radiometry(unit, gain, offset, fill=0)


def level1_radiometry(mtl: Mtl, name: str) -> Radiometry:
    satellite = satellite_of(mtl)
    key, old_key = band_keys(satellite, name)
    if name.startswith("thermal"):
        planck = _THERMAL.get(satellite)
        if not planck or mtl.find(f"K1_CONSTANT_{key}"):
            planck = mtl.number(f"K1_CONSTANT_{key}"), mtl.number(f"K2_CONSTANT_{key}")
        return Radiometry("brightness temperature, K", *_radiance(mtl, key, old_key), 0, planck)
    elevation = mtl.number("SUN_ELEVATION")
    if elevation <= 0:
        raise RszooError(f"{mtl.name} is a night scene (sun at {elevation:.1f}°), so it has no reflectance.")
    if not 1e-8 <= elevation <= 90:  # the file gives eight decimals
        raise RszooError(f"{mtl.name}: SUN_ELEVATION is {elevation:g}, which is not from 0 to 90 degrees.")
    factor = 1 / math.sin(math.radians(elevation))
    if satellite not in _ESUN or mtl.find(f"REFLECTANCE_MULT_{key}"):
        gain, offset = mtl.number(f"REFLECTANCE_MULT_{key}"), mtl.number(f"REFLECTANCE_ADD_{key}")
    else:
        gain, offset = _radiance(mtl, key, old_key)
        factor *= math.pi * _sun_distance(mtl) ** 2 / _ESUN[satellite][BAND_NUMBERS[satellite][name]]
    return Radiometry(TOA, gain * factor, offset * factor, fill=0)


def _radiance(mtl: Mtl, key: str, old_key: str) -> tuple[float, float]:
    """From the ends of the range where the file has them, since older ones round the gain."""
    keys = [
        f"{part}_{key}"
        for part in ("RADIANCE_MAXIMUM", "RADIANCE_MINIMUM", "QUANTIZE_CAL_MAX", "QUANTIZE_CAL_MIN")
    ]
    if mtl.find(f"LMAX_{old_key}"):
        keys = [f"{part}_{old_key}" for part in ("LMAX", "LMIN", "QCALMAX", "QCALMIN")]
    elif not all(map(mtl.find, keys)):
        return mtl.number(f"RADIANCE_MULT_{key}"), mtl.number(f"RADIANCE_ADD_{key}")
    high, low, most, least = map(mtl.number, keys)
    if most <= least:
        raise RszooError(f"{mtl.name}: {keys[2]} is not above {keys[3]}.")
    gain = (high - low) / (most - least)
    return gain, low - gain * least


def _sun_distance(mtl: Mtl) -> float:
    """In astronomical units, from the orbit's eccentricity and the days since the perihelion of 4 January."""
    text = mtl.text("DATE_ACQUIRED", "ACQUISITION_DATE")
    try:
        day = datetime.date.fromisoformat(text).timetuple().tm_yday
    except ValueError as error:
        raise RszooError(f"{mtl.name}: DATE_ACQUIRED is {text!r}, which is not a date.") from error
    return 1 - 0.01672 * math.cos(math.radians(0.9856 * (day - 4)))
