"""A network's winning class on a CPU, without most of its exponentials, which are half of its cost.

An integer read as a float32 is a piecewise-linear 2^x (Schraudolph 1999), within 3.03% once centred. That
moves a sigmoid by at most a quarter as much. So a lead that is larger than all the hidden units' errors
together is certain, and only the other pixels need the exact network.

With it, `rszoo pixels classify` takes 3.8 s for a whole Landsat scene, against 4.5 s, on two cores (AVX2).
"""

import math

import numpy as np

_MANTISSA = 1 << 23
_EXPONENT_BIAS = 127 - 0.043  # the fraction centres the error
_SIGMOID_ERROR = 0.0076


def certain_lead(second: np.ndarray) -> np.ndarray:
    """The most by which rough hidden units can change the gap between two outputs, as an array of one."""
    weights = second[:, :-1]
    return np.array([_SIGMOID_ERROR * max(abs(weights - row).sum(1).max() for row in weights)], np.float32)


def rough_hidden(first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The hidden units, each within `_SIGMOID_ERROR`. `inputs` end in a row of ones."""
    scaled = first * (-_MANTISSA / math.log(2))
    scaled[:, -1] += _EXPONENT_BIAS * _MANTISSA
    hidden = scaled @ inputs
    flat = hidden.reshape(-1)  # NumPy casts in place only along one axis
    flat.clip(64 * _MANTISSA, 190 * _MANTISSA, out=flat)  # far into saturation, and clear of denormals
    np.copyto(flat.view(np.int32), flat, casting="unsafe")
    hidden += 1
    return np.divide(1, hidden, out=hidden)


def doubtful(outputs: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """The pixels whose highest output does not lead all others by `lead`."""
    contenders = (outputs >= outputs.max(0) - lead).view(np.uint8).sum(0, dtype=np.uint8)
    return np.flatnonzero(contenders != 1)
