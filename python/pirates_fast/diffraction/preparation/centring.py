"""Where zero frequency, or the Bragg peak, lies in a pattern."""

import itertools
import math
from typing import Any

import numpy as np
from scipy import fft, ndimage

from .noise import faintest

_CEILING = 4.0  # of the logarithm, which it reaches at 18 times the median
_MOST_PIXELS = 2**20  # of a larger pattern, a sample gives the rough centre
_CORNER = 1 / 8  # of an axis: how far from the corner a peak in FFT order may seem to lie
_CONTINUOUS = 0.4  # the least ratio of the amplitudes on the two sides of a periodic array's seam
CLOSE = 1 / 32  # of an axis: an offset that tilts the object's phase by only 0.2 rad a pixel
_BRIGHT = 0.003  # of the peak: pixels that count towards its centroid
_ABOVE_BACKGROUND = 3.0  # times the level that a tenth of the pattern stays under
_SPILT = 1e-4  # of the peak's light, which may be lost at each end
_MORE_SYMMETRIC = 0.1  # the ratio of squared differences from the mirror image


def find_centre(intensity: np.ndarray, mask: np.ndarray) -> tuple[int, ...]:
    """The pixel about which the pattern's logarithm is most symmetric, with the array periodic.

    In a capped logarithm, a small bright spot counts for little against the whole pattern. Masked
    pixels are filled from around them, so that a beamstop's symmetry counts for nothing.
    """
    shape = np.array(intensity.shape)
    stride = math.ceil((intensity.size / _MOST_PIXELS) ** (1 / intensity.ndim))
    some = (slice(None, None, stride),) * intensity.ndim
    if not (intensity[some] > 0).any():
        return tuple(map(int, np.unravel_index(intensity.argmax(), intensity.shape)))
    scale = np.median(intensity[some][intensity[some] > 0]) / 3

    def logarithm(part: Any, reach: float) -> np.ndarray:
        return _filled(np.log1p(intensity[part] / scale).astype(np.float32), ~mask[part], reach)

    image = logarithm(some, shape.min() / 6 / stride)
    capped, sizes = image.clip(max=_CEILING), np.array(image.shape)
    # A periodic array has a second centre of symmetry half a period away, where it is dark.
    twice = _twice_the_centre(capped - capped.mean(), sizes)
    candidates = (
        (twice + sizes * far) // 2 for far in itertools.product((0, 1), repeat=len(sizes))
    )
    rough = stride * max(candidates, key=lambda place: capped[_around(place, sizes)].sum())
    # The detector's edge and an uneven background pull at the wings, but not at the bright part.
    part = _around(rough, shape)
    near = image[part] if stride == 1 else logarithm(part, shape.min() / 6)
    bright = (near - np.quantile(near, 0.8)).clip(0)
    padded = np.array([fft.next_fast_len(2 * size, True) for size in near.shape])
    fine = _twice_the_centre(bright, padded) // 2 - np.array(near.shape) // 2
    return tuple(((rough + fine * bright.any()) % shape).tolist())


def is_in_fft_order(intensity: np.ndarray, mask: np.ndarray, centre: np.ndarray) -> bool:
    """Whether the peak lies at a corner, and goes on at the far end of every axis."""
    shape = np.array(intensity.shape)
    if (np.minimum(centre, shape - centre) > _CORNER * shape).any():
        return False
    part = _around(np.zeros_like(shape), shape)
    amplitude = np.ma.array(np.sqrt(intensity[part]), mask=mask[part])
    amplitude -= np.sqrt(np.median(intensity[~mask]))
    for axis, size in enumerate(amplitude.shape):
        layers = amplitude.mean(tuple(set(range(len(shape))) - {axis}))
        # The nearest layers on each side of the seam that were measured.
        sides = layers[: size // 2].compressed()[::-1][:2], layers[size // 2 :].compressed()[:2]
        levels = [side.mean() for side in sides if len(side)]
        if min(levels, default=0) < _CONTINUOUS * max(levels, default=0):
            return False
    return True


def sparing_centre(
    intensity: np.ndarray, mask: np.ndarray, centre: np.ndarray, whole: np.ndarray
) -> np.ndarray:
    """A strained crystal's peak has no exact centre, and moving it pushes measured pixels off the
    array. So along the axes that are kept `whole`, it stays if its centre or centroid is close to
    the middle, and else goes no farther than keeps all of it; unless the pattern is far more
    symmetric about the centre."""
    shape = np.array(intensity.shape)
    if not (whole & (centre != shape // 2)).any() or not intensity.any():
        return centre
    if not (bright := _bright(intensity, mask)).any():
        return centre
    offsets = np.minimum(abs(centre - shape // 2), abs(centroid(bright) - shape // 2))
    close = whole & (offsets <= np.maximum(2, CLOSE * shape))
    middle = np.where(close, shape // 2, centre)
    if (moving := whole & ~close).any():
        first, last = _ends_of_peak(bright)
        middle = np.where(moving, centre.clip(last - (shape - 1) // 2, first + shape // 2), middle)

    def asymmetry(place: np.ndarray) -> float:
        part = _around(place, shape)
        amplitude, unknown = np.sqrt(intensity[part]), mask[part] | np.flip(mask[part])
        return float(np.sum(np.where(unknown, 0, amplitude - np.flip(amplitude)) ** 2))

    if (middle == centre).all() or asymmetry(centre) < _MORE_SYMMETRIC * asymmetry(middle):
        return centre
    return middle


def centroid(intensity: np.ndarray) -> np.ndarray:
    """The mean index along each axis."""
    return np.array([line @ np.arange(len(line)) / line.sum() for line in _profiles(intensity)])


def _bright(intensity: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The pattern, where it stands above its background and is no trifle beside its peak."""
    smooth = ndimage.uniform_filter(intensity, 5, np.float32)
    background = np.quantile(smooth[~mask], 0.1)
    is_lit = smooth > max(_ABOVE_BACKGROUND * background, faintest(intensity))
    return np.where(is_lit & (intensity > _BRIGHT * intensity.max()), intensity, 0)


def _ends_of_peak(bright: np.ndarray) -> np.ndarray:
    """The first and last index along each axis of the patch that has the most light."""
    patches = ndimage.label(bright)[0]
    peak = bright * (patches == np.bincount(patches[bright > 0], bright[bright > 0]).argmax())
    sums = (line.cumsum() / line.sum() for line in _profiles(peak))
    return np.transpose([np.searchsorted(line, [_SPILT, 1 - _SPILT]) for line in sums])


def _profiles(intensity: np.ndarray) -> list[np.ndarray]:
    axes = set(range(intensity.ndim))
    return [intensity.sum(tuple(axes - {axis}), float) for axis in sorted(axes)]


def _around(place: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, ...]:
    """Indexes a third of each axis of a periodic array."""
    reach = shape // 6
    return np.ix_(
        *(np.arange(a - r, a + r + 1) % n for a, r, n in zip(place, reach, shape, strict=True))
    )


def _twice_the_centre(image: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Where an image's convolution with itself peaks, on a periodic array of this shape."""
    sizes = shape.tolist()
    return np.array(
        np.unravel_index(fft.irfftn(fft.rfftn(image, sizes) ** 2, sizes).argmax(), sizes)
    )


def _filled(image: np.ndarray, known: np.ndarray, reach: float) -> np.ndarray:
    """Holes take the mean of ever wider surroundings. Far from any data they stay dark."""
    width = 3
    while not known.all() and width < max(8, reach):
        total, weight = (
            ndimage.uniform_filter(x, width, np.float32, "wrap") for x in (image * known, known)
        )
        reached = ~known & (weight > 0.5 / width**image.ndim + 1e-5)
        image[reached] = total[reached] / weight[reached]
        known, width = known | reached, 2 * width + 1
    return image
