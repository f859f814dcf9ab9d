"""Stokes I skies, observed by direct sums that share no code with the fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import j1

PIXEL_MAS, SIZE = 0.101, 242  # the 2004 contest's grid


def offsets(size, pixel_mas):
    """East and north of each pixel."""
    north, west = (np.indices((size, size)) - size // 2) * pixel_mas
    return -west, north


def ellipse(east, north, inclination, angle):
    """Radius and azimuth in an inclined plane, whose major axis lies at this position angle."""
    along = east * np.sin(angle) + north * np.cos(angle)
    across = (east * np.cos(angle) - north * np.sin(angle)) / np.cos(inclination)
    return np.hypot(along, across), np.arctan2(across, along)


def ring(east, north, radius, random):
    """Inclined and lopsided, with a width of a fifth to a third of its radius."""
    r, azimuth = ellipse(east, north, random.uniform(0.3, 1), random.uniform(0, np.pi))
    lopsided = 1 + random.uniform(0.2, 0.6) * np.sin(azimuth)
    image = lopsided * np.exp(-0.5 * ((r / radius - 1) / random.uniform(0.2, 0.33)) ** 2)
    return image / image.sum()


def contest_like(number):
    """A ring, a spotted star, a few clouds or a spiral, some 7 mas across."""
    random, (east, north) = np.random.default_rng(number), offsets(SIZE, PIXEL_MAS)
    r, azimuth = np.hypot(east, north), np.arctan2(east, north)

    def blob(reach, width):
        x, y = random.uniform(-reach, reach, 2)
        return np.exp(-0.5 * ((east - x) ** 2 + (north - y) ** 2) / width**2)

    if number % 4 == 0:
        image = ring(east, north, 2.5, random)
    elif number % 4 == 1:
        image = (1 - (r / 3.4) ** 2).clip(0) ** 0.4 * (1 + blob(1.8, 0.6) - 0.6 * blob(1.8, 0.7))
    elif number % 4 == 2:
        image = sum(blob(2.2, random.uniform(0.5, 1.3)) for _ in range(4))
    else:
        arm = np.cos(azimuth - 2 * r + random.uniform(0, 6)) * np.tanh(r)
        image = np.exp(-0.5 * (r / 2) ** 2 + arm)
    return image / image.sum()


def of_image(image, pixel_mas):
    """Its visibility, as a function of frequencies (..., 2) in cycles per mas."""
    east, north = offsets(len(image), pixel_mas)

    def visibility(f):
        down, across = (
            np.exp(-2j * np.pi * f[..., k, None] * x) for k, x in ((1, north[:, 0]), (0, east[0]))
        )
        return ((down @ image) * across).sum(-1)

    return visibility


def of_disc(diameter_mas, east=0.0, north=0.0):
    def visibility(f):
        x = np.pi * diameter_mas * np.linalg.norm(f, axis=-1) + 1e-9
        return 2 * j1(x) / x * np.exp(-2j * np.pi * f @ [east, north])

    return visibility


def observed(like, parts, seed, errors=None, shared=0.0):
    """Parts are (flux, spectral index, visibility), with fluxes at the middle wavelength.

    Each channel is a mean over its band. With `shared`, each V² spectrum is off by such a factor.
    """
    coverage, random, values = like.coverage, np.random.default_rng(seed), []
    colours = coverage.column("wavelength")
    middle = np.sqrt(colours.min() * colours.max())
    for name, samples in coverage.blocks.items():
        total = flux = 0
        for node, weight in zip(*np.polynomial.legendre.leggauss(5), strict=True):
            stretch = 1 + node / 2 * samples.bandwidth / samples.wavelength
            for share, index, visibility in parts:
                own = weight * share * (samples.wavelength * stretch / middle)[:, None] ** index
                total = total + own * visibility(samples.legs / stretch[:, None, None])
                flux = flux + own
        if name == "vis2":
            spectrum = np.unique(samples.uv, axis=0, return_inverse=True)[1].ravel()
            gains = 1 + shared * random.normal(size=len(samples))[spectrum]
            values.append(gains * abs(total / flux)[:, 0] ** 2)
        else:
            values.append(np.angle(total.prod(1)))
    errors = like.errors if errors is None else errors
    noisy = np.concatenate(values) + errors.clip(max=1) * random.normal(size=len(errors))
    return replace(like, values=noisy, errors=errors, notes=())


class YoungStar(NamedTuple):
    observation: object
    share: float  # the star's
    slope: float  # the ring's, over the star's
    ring: np.ndarray
    pixel_mas: float


def young_star(like, number):
    """A blue star in a red ring."""
    random, resolution = np.random.default_rng(number), like.coverage.resolution_mas
    share, slope = random.uniform(0.3, 0.6), random.uniform(3, 6)
    pixel = resolution / 8
    image = ring(*offsets(96, pixel), random.uniform(1.2, 2.4) * resolution, random)
    parts = (share, -4, of_disc(resolution / 10)), (1 - share, slope - 4, of_image(image, pixel))
    return YoungStar(observed(like, parts, number), share, slope, image, pixel)


def environment_error(result, truth):
    """Relative L2, of unit fluxes that are blurred to half the beam's minor axis, with no shift."""
    size, step = len(truth.ring), truth.pixel_mas / result.image.pixel_mas
    at = (np.arange(size) - size // 2) * step + len(result.environment) // 2
    found = ndimage.map_coordinates(result.environment, np.meshgrid(at, at, indexing="ij"), order=1)
    found *= step**2 / result.environment.sum()
    sigma = result.beam.minor_mas / 2 / 2.355 / truth.pixel_mas
    miss, ring = (ndimage.gaussian_filter(x, sigma) for x in (found - truth.ring, truth.ring))
    return np.linalg.norm(miss) / np.linalg.norm(ring)
