"""Structured scenes, unlike any probe, on which to judge reconstructions."""

import numpy as np
from scipy.spatial.transform import Rotation

from pirates_fast.scattering import DustyStar, Grains, render_to_noise

KINDS = ("ring", "disc", "shell", "spiral", "lobes", "clumps")


def density(kind, random):
    axis = (np.arange(97) - 48) * 2.0
    points = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1)
    tilt = random.uniform(0, 30 if kind == "spiral" else 75)
    turn = Rotation.from_euler("XYX", [random.uniform(0, 360), tilt, random.uniform(0, 360)], True)
    z, y, x = np.moveaxis(points @ turn.as_matrix(), -1, 0)
    rho, r = np.hypot(x, y) + 1e-6, np.linalg.norm(points, axis=-1) + 1e-6
    inner, outer, width = random.uniform(28, 48), random.uniform(72, 92), random.uniform(4, 8)
    shell = (r > inner) * (r < outer) / r**2
    if kind == "ring":
        return np.exp(-((rho - inner - 12) ** 2 + z**2) / (2 * width**2))
    if kind == "disc":
        return shell * np.exp(-0.5 * (z / (0.02 * width * rho)) ** 2)
    if kind == "shell":
        return shell * (1 + random.uniform(0, 0.8) * z / r)
    if kind == "spiral":
        pitch = random.uniform(30, 45)
        off_arm = (rho - pitch * np.arctan2(y, x) / (2 * np.pi)) % pitch - pitch / 2
        return (r > 24) * (r < outer) / r * np.exp(-(off_arm**2 + z**2) / (2 * width**2))
    if kind == "lobes":
        wall = outer * (abs(z) / r) ** random.uniform(2, 4)
        return (r > 24) * np.exp(-0.5 * ((r - wall) / width) ** 2)
    clumps = 0.02 * inner**2 * shell
    for _ in range(random.integers(8, 60)):
        direction = random.normal(size=3)
        centre = random.uniform(inner, outer - 8) * direction / np.linalg.norm(direction)
        clumps += np.exp(-((points - centre) ** 2).sum(-1) / (2 * random.uniform(3.5, 7) ** 2))
    return clumps


def scene(number):
    """Its kind, its Stokes cube on 2 mas pixels, and its star's radius in mas."""
    random = np.random.default_rng([2505, number])
    kind = KINDS[number % len(KINDS)]
    dust = density(kind, random)
    axis = (np.arange(97) - 48) * 2.0
    square = axis[:, None, None] ** 2 + axis[:, None] ** 2 + axis**2 + 1
    dust *= random.uniform(0.12, 0.35) / np.sum(dust * 8 / (4 * np.pi * square))
    grains = Grains.from_mie(max_radius=random.choice([0.2e-6, 0.3e-6, 0.3e-6, 0.45e-6, 1e-6]))
    radius = random.uniform(8, 19)
    stokes = render_to_noise(DustyStar(dust, 2.0, radius, grains), 0.03, seed=number).stokes()[0]
    return kind, stokes, radius
