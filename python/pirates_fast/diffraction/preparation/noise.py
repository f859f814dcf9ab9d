"""How much of a pattern's intensity one photon is, found from the pattern's own noise."""

import math

import numpy as np
from scipy import ndimage

from ..pattern import Pattern

_ORDER = 6  # of the differences
_LEAST = 1e-8  # of the mean intensity: data cleaner than that count as exact
_MOST_PIXELS = 2**21


def photon_intensity(pattern: Pattern) -> float:
    """The variance of a pixel over its mean: 1 for Poisson counts, and near 0 for exact data.

    An oversampled pattern is smooth, so high differences along all axes leave only its noise. The
    faint half of the pattern is used, where the least signal leaks through.
    """
    return photon_level(pattern.intensity, pattern.mask, _MOST_PIXELS)


def photon_level(whole: np.ndarray, mask: np.ndarray, most_pixels: int = 2**18) -> float:
    """The same, from so many pixels in the middle of an array that is zero where it is masked."""
    rank = whole.ndim
    reach = round(most_pixels ** (1 / rank)) // 2
    middle = tuple(slice(max(0, n // 2 - reach), n // 2 + reach) for n in whole.shape)
    peak = float(whole.max())
    intensity, spoilt = whole[middle].astype(float) / peak, mask[middle]
    taps = np.array([(-1) ** k * math.comb(_ORDER, k) for k in range(_ORDER + 1)], float)
    noise, expected = intensity, intensity
    for axis in range(rank):
        noise = ndimage.correlate1d(noise, taps, axis)
        expected = ndimage.correlate1d(expected, taps**2, axis)
    # Photons are judged by their neighbourhood's brightness, which their own noise hardly moves.
    brightness = ndimage.uniform_filter(intensity, 2 * _ORDER + 1)
    usable = ~ndimage.maximum_filter(spoilt, _ORDER + 1, mode="constant", cval=True)
    usable &= expected > 0
    if not usable.any():
        return faintest(whole)
    faint = usable & (brightness <= np.median(brightness[usable]))
    found = np.sum(noise[faint] ** 2) / expected[faint].sum()
    return float(max(peak * found, _LEAST * whole.mean()))


def faintest(intensity: np.ndarray) -> float:
    """The least value above zero."""
    return float(intensity[intensity > 0].min())
