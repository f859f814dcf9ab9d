"""Random scenes of Gaussian dust clouds, which favour no astrophysical structure."""

import numpy as np
from scipy.spatial.transform import Rotation

from .grains import SILICATE, Grains
from .rendering import DustyStar

CELLS = 105
CELL_MAS = 2.0
_REACH = 3.5  # clouds are cut off at this many standard deviations
_INDICES = (SILICATE, SILICATE, SILICATE, 1.6 + 0.001j, 2.0 + 0.5j)


def random_scene(random: np.random.Generator) -> DustyStar:
    """A star of random size among clouds of random number, place, shape, depth and grains."""

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    axis = ((np.arange(CELLS) - CELLS // 2) * CELL_MAS).astype(np.float32)
    radius = np.sqrt(axis[:, None, None] ** 2 + axis[:, None] ** 2 + axis**2)
    star_radius = random.uniform(3, 22)
    # Dust condenses at some distance from the star, and ends before the edge of the grid.
    inner = min(star_radius + log_uniform(3, 40), 50)
    outer = random.uniform(max(inner + 30, 60), axis[-1])
    typical_width = log_uniform(4, 22)
    # The swarm is itself a random ellipsoid, so that sight lines are not always filled alike.
    swarm = _random_axes(random, np.array([1, log_uniform(0.5, 1), log_uniform(0.1, 1)]))

    density = np.zeros((CELLS,) * 3, np.float32)
    for _ in range(round(log_uniform(5, 70))):
        direction = swarm @ random.normal(size=3)
        distance = random.uniform(inner, outer - 10)
        widths = np.clip(typical_width * np.exp(random.normal(0, 0.55, 3)), 2.2, 45)
        cloud = _random_axes(random, widths)
        centre = distance * direction / np.linalg.norm(direction)
        _add_cloud(density, axis, centre, cloud, log_uniform(0.3, 1))
    density *= np.clip((radius - inner) / log_uniform(2, 15), 0, 1)
    density *= np.clip((outer - radius) / log_uniform(3, 25), 0, 1)

    # The share of starlight that the dust would intercept if it cast no shadows.
    covering = np.sum(density / (radius**2 + 1e-3)) * CELL_MAS**3 / (4 * np.pi)
    density *= min(log_uniform(0.04, 0.8) / covering, 0.25 / density.max())
    grains = Grains.from_mie(
        index=_INDICES[random.integers(len(_INDICES))],
        max_radius=float(np.clip(0.33e-6 * np.exp(random.normal(0, 0.65)), 0.08e-6, 2e-6)),
    )
    return DustyStar(density, CELL_MAS, star_radius, grains)


def _random_axes(random: np.random.Generator, lengths: np.ndarray) -> np.ndarray:
    """Columns of these lengths, at right angles, in a random orientation."""
    return Rotation.from_quat(random.normal(size=4)).as_matrix() * lengths


def _add_cloud(
    density: np.ndarray, axis: np.ndarray, centre: np.ndarray, axes: np.ndarray, peak: float
) -> None:
    covariance = axes @ axes.T
    reach = _REACH * np.sqrt(np.diag(covariance))
    box = tuple(
        slice(*np.searchsorted(axis, [at - half, at + half]))
        for at, half in zip(centre, reach, strict=True)
    )
    z, y, x = np.ix_(*(axis[part] - np.float32(at) for part, at in zip(box, centre, strict=True)))
    p = (np.linalg.inv(covariance) / -2).astype(np.float32)
    exponent = (2 * (p[0, 2] * z + p[1, 2] * y) + p[2, 2] * x) * x
    exponent += p[0, 0] * z**2 + 2 * p[0, 1] * z * y + p[1, 1] * y**2
    edge = np.float32(-(_REACH**2) / 2)
    density[box] += np.float32(peak) * (np.exp(np.maximum(exponent, edge)) - np.exp(edge)).clip(0)
