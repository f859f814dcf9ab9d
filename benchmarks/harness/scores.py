"""How far a reconstruction lies from the truth. docs/accuracy.md defines the measures."""

import numpy as np
from scipy import fft, ndimage

import pirates_fast as pf


def stokes_errors(result, truth, star_radius_mas, pixel_mas=2.0):
    """The polarised error and the dust error."""
    images = (pf.StokesImage(cube, pixel_mas) for cube in (result, truth))
    found = pf.evaluate(*images, 2 * star_radius_mas)
    return found.polarised_error, found.dust_error


def contest_error(image, pixel_mas, truth, truth_pixel_mas=0.101):
    """The error of a Stokes I image of unit flux, on the truth's grid, at the best shift."""
    zoom = truth_pixel_mas / pixel_mas
    corner = len(image) // 2 - zoom * (len(truth) // 2)
    ours = zoom**2 * ndimage.affine_transform(image, [zoom, zoom], corner, truth.shape, order=1)
    true = truth.astype(float) / truth.sum()
    overlap = fft.irfft2(fft.rfft2(true) * fft.rfft2(ours).conj(), true.shape).max()
    return np.sqrt(np.sum(ours**2) + np.sum(true**2) - 2 * overlap) / np.linalg.norm(true)


def disc_diameter(image, pixel_mas):
    """The diameter of the area that is brighter than half the disc's typical level."""
    level = np.median(image[image > 0.3 * image.max()])
    return 2 * pixel_mas * np.sqrt(np.count_nonzero(image > level / 2) / np.pi)


def companion(image, pixel_mas, radius_mas):
    """The second source's separation in mas, position angle in degrees, and flux ratio."""
    pixels, rest, sources = np.indices(image.shape), image.copy(), []
    for _ in range(2):
        peak = np.array(np.unravel_index(rest.argmax(), rest.shape))
        near = pixel_mas * np.hypot(*(pixels - peak[:, None, None])) < radius_mas
        sources.append((np.array(ndimage.center_of_mass(rest * near)), rest[near].sum()))
        rest[near] = 0
    (first, bright), (second, faint) = sources
    north, west = pixel_mas * (second - first)
    return np.hypot(north, west), np.degrees(np.arctan2(-west, north)) % 360, bright / faint
