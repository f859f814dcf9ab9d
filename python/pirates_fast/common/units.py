"""Angles."""

import math
from typing import Any, TypeVar

_Array = TypeVar("_Array", bound=Any)

MAS = math.pi / 180 / 3600e3
"""One milliarcsecond in radians."""

MAS_PER_DEGREE = 3600e3
FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


def wrap(phase: _Array) -> _Array:
    """A NumPy array or torch tensor of angles, brought into [-π, π]."""
    return phase - 2 * math.pi * (phase / (2 * math.pi)).round()
