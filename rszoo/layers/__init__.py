"""The modules that the models are made of."""

from rszoo.layers.gates import CBAM, EAM, SqueezeExcite

__all__ = ["CBAM", "EAM", "SqueezeExcite"]
