"""Where zero frequency, or the Bragg peak, lies in a pattern."""

import itertools

import numpy as np
from scipy import fft, ndimage

_CEILING = 4.0  # of the logarithm, which it reaches at 18 times the median


def find_centre(intensity: np.ndarray, mask: np.ndarray) -> tuple[int, ...]:
    """The pixel about which the pattern's logarithm is most symmetric, with the array periodic.

    In a capped logarithm, a small bright spot counts for little against the whole pattern. Masked
    pixels are filled from around them, so that a beamstop's symmetry counts for nothing.
    """
    scale = np.median(intensity[intensity > 0]) / 3
    image = _filled(np.log1p(intensity / scale, dtype=np.float32), ~mask)
    capped, shape = image.clip(max=_CEILING), np.array(image.shape)

    def around(place: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.ix_(
            *(
                np.arange(at - n // 6, at + n // 6 + 1) % n
                for at, n in zip(place, shape, strict=True)
            )
        )

    # A periodic array has a second centre of symmetry half a period away, where it is dark.
    twice = _twice_the_centre(capped - capped.mean(), shape)
    candidates = (
        (twice + shape * far) // 2 for far in itertools.product((0, 1), repeat=len(shape))
    )
    rough = max(candidates, key=lambda place: capped[around(place)].sum())
    # The detector's edge and an uneven background pull at the wings, but not at the bright part.
    near = image[around(rough)]
    bright = (near - np.quantile(near, 0.8)).clip(0)
    fine = (
        _twice_the_centre(bright, 2 * np.array(near.shape)) // 2 - shape // 6 if bright.any() else 0
    )
    return tuple(((rough + fine) % shape).tolist())


def _twice_the_centre(image: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Where an image's convolution with itself peaks, on a periodic array of this shape."""
    sizes = shape.tolist()
    return np.array(
        np.unravel_index(fft.irfftn(fft.rfftn(image, sizes) ** 2, sizes).argmax(), sizes)
    )


def _filled(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Holes take the mean of ever wider surroundings. Far from any data they stay dark."""
    width = 3
    while not known.all() and width < max(8, min(image.shape) / 6):
        total, weight = (
            ndimage.uniform_filter(x, width, np.float32, "wrap") for x in (image * known, known)
        )
        reached = ~known & (weight > 0.5 / width**image.ndim + 1e-5)
        image[reached] = total[reached] / weight[reached]
        known, width = known | reached, 2 * width + 1
    return image
