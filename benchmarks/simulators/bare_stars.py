"""Stars with no dust, which are drawn on fine pixels and seen by an imperfect instrument."""

import numpy as np
from scipy.ndimage import gaussian_filter

import pirates_fast as pf

KINDS = ("uniform", "darkened", "spotted", "companion", "elongated")
G18 = pf.mask_coverage("g18", 750e-9)


def star(kind, diameter_mas, random):
    """Its Stokes image, on pixels of 0.5 mas."""
    north, west = (np.indices((384, 384)) - 192) * 0.5
    turn, radius = random.uniform(0, 2 * np.pi), diameter_mas / 2
    along, across = (
        north * np.cos(turn) + west * np.sin(turn),
        west * np.cos(turn) - north * np.sin(turn),
    )
    stretch = random.uniform(1.02, 1.1) if kind == "elongated" else 1
    mu = np.sqrt((1 - (along**2 / stretch + across**2 * stretch) / radius**2).clip(0))
    darkening = random.uniform(0.3, 1) if kind == "darkened" else 0
    i = (mu > 0) * (1 - darkening * (1 - mu))
    stokes = np.array([i / i.sum(), 0 * i, 0 * i])
    if kind == "spotted":
        distance = np.hypot(along - random.uniform(0, 0.7) * radius, across) / radius
        spot = (mu > 0) * np.exp(-0.5 * (distance / random.uniform(0.1, 0.3)) ** 2)
        angle = random.uniform(0, 2 * np.pi)
        light = 0.05 * np.array([1, 0.1 * np.cos(angle), 0.1 * np.sin(angle)])
        stokes += light[:, None, None] * spot / spot.sum()
    if kind == "companion":
        nearest = np.hypot(along - random.uniform(radius + 15, 85), across).argmin()
        stokes[0].flat[nearest] += random.uniform(0.01, 0.1)
    blurred = gaussian_filter(stokes, (0, *[random.uniform(0.5, 2.7)] * 2))
    return pf.StokesImage(blurred, 0.5, pf.Target(kind), diameter_mas)


def observed(number):
    """The observation of a random star, and the diameter to give if it has no Stokes I."""
    random = np.random.default_rng([14, number])
    image = star(KINDS[number % len(KINDS)], random.uniform(12, 44), random)
    noises = pf.OnSkyNoise(), pf.OnSkyNoise(on_baselines=True), pf.VisibilityNoise(0.005, 0.001)
    excess = random.choice([1, 1, 1, 1.5])
    faults = pf.Faults(random.uniform(0.88, 1.05), *random.normal(0, 0.007, 2), excess)
    seen = pf.observe(image, G18, noises[number % 3], number, faults)
    if number % 2:
        given = image.star_diameter_mas * random.normal(1, 0.02)
        return seen.select(~G18.within(["vis2", "closure"])), given
    return seen, None
