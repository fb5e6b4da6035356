"""Axes for the SVG charts that templates draw. SVG needs no plotting library, and carries tooltips."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    def __call__(self, value: float) -> float:
        low, high, value = (math.log(v) if self.log else v for v in (self.low, self.high, value))
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """A handful of round values in the range, each as its pixel and its label."""
        if self.log:
            factors = (1, 2, 5) if self.high / self.low < 1000 else (1,)
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            values = [factor * 10.0**power for power in powers for factor in factors]
        else:
            least = (self.high - self.low) / 7
            power = 10.0 ** math.floor(math.log10(least))
            step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
            values = [i * step for i in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        rounded = (round(value, 10) for value in values)
        return [(self(value), f"{value:,.10g}") for value in rounded if self.low <= value <= self.high]
