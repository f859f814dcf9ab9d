"""Angles."""

import math

MAS = math.pi / 180 / 3600e3
"""One milliarcsecond in radians."""

MAS_PER_DEGREE = 3600e3
FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
