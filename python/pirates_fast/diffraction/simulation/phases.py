"""The phase g·u of a crystal: its displacement u, projected on the Bragg vector g.

Dislocations are straight, in an isotropic, unbounded solid. In 2D they run normal to the image.
"""

import numpy as np

from .vectors import projected, unit

POISSON_RATIO = 0.3
STRAINS = "quadratic", "saddle", "gaussian", "interface", "random"


def smooth_phase(
    random: np.random.Generator, form: str, span: float, axes: list[np.ndarray], inside: np.ndarray
) -> np.ndarray:
    """A field whose range within the crystal is `span`, once its mean slope is removed.

    `axes` are the crystal's own, in units of its radius. A substrate lies below the first.
    """
    rank = len(axes)
    if form == "quadratic":
        field = sum(random.uniform(0.6, 1) * x**2 for x in axes)
    elif form == "saddle":
        field = projected(
            [1, -random.uniform(0.6, 1), random.uniform(-0.5, 0.5)][:rank], np.square(axes)
        )
    elif form == "gaussian":
        distance = sum((x - random.uniform(-0.2, 0.2)) ** 2 for x in axes)
        field = np.exp(-distance / (2 * random.uniform(0.35, 0.55) ** 2))
    elif form == "interface":
        height = (axes[0] - axes[0][inside].min()).clip(-0.2)
        bowing = 1 + random.uniform(0, 1) * sum(x**2 for x in axes[1:])
        field = np.exp(-height / random.uniform(0.4, 0.9)) * bowing
    else:
        waves = zip(
            random.normal(0, 1.8, (12, rank)), random.uniform(0, 2 * np.pi, 12), strict=True
        )
        field = sum(np.cos(projected(k, axes) + shift) for k, shift in waves)
    field = np.asarray(field)
    design = np.stack([x[inside] for x in (*axes, np.ones_like(field))], 1)
    field = field - projected(np.linalg.lstsq(design, field[inside])[0], (*axes, np.ones(1)))
    return field * span / np.ptp(field[inside])


def dislocation_phase(random: np.random.Generator, inside: np.ndarray, count: int) -> np.ndarray:
    """g·u for edge, screw and mixed dislocations through the crystal, each with g·b = ±2π."""
    bragg = unit(np.array([*random.normal(size=2), random.choice([-1.0, 1.0])]))
    grid, sites = np.indices(inside.shape, sparse=True), np.argwhere(inside)
    phase = np.zeros(inside.shape)
    for _ in range(count):
        frame, edge, screw = _visible_dislocation(random, bragg, flat=inside.ndim == 2)
        core = random.choice(sites) + random.uniform(-0.5, 0.5, inside.ndim)
        offsets = [grid[axis] - core[axis] for axis in range(inside.ndim)]
        x, y = (projected(direction[: inside.ndim], offsets) for direction in frame[:2])
        phase += 2 * np.pi * projected(frame @ bragg, dislocation_displacement(x, y, edge, screw))
    return phase


def dislocation_displacement(
    x: np.ndarray, y: np.ndarray, edge: float, screw: float
) -> list[np.ndarray]:
    """The displacement round a line along z whose Burgers vector is (edge, 0, screw)."""
    angle, squared = np.arctan2(y, x), x**2 + y**2
    stiffness = 4 * (1 - POISSON_RATIO)
    along = angle + 2 * x * y / squared / stiffness
    across = -((1 - 2 * POISSON_RATIO) * np.log(squared) + (x**2 - y**2) / squared) / stiffness
    return [part / (2 * np.pi) for part in (edge * along, edge * across, screw * angle)]


def _visible_dislocation(
    random: np.random.Generator, bragg: np.ndarray, flat: bool
) -> tuple[np.ndarray, float, float]:
    """The axes of a dislocation, as rows, and its Burgers vector in units of the plane spacing.

    That is at most 2.5 long, which covers the low-order reflections of cubic crystals.
    """
    while True:
        line = np.array([0.0, 0.0, 1.0]) if flat else unit(random.normal(size=3))
        slip = unit(np.cross(line, random.normal(size=3)))
        character = random.choice([0, np.pi / 2, random.uniform(0, np.pi)])  # screw, edge, mixed
        edge, screw = np.sin(character), np.cos(character)
        overlap = bragg @ (edge * slip + screw * line)
        if abs(overlap) > 0.4:
            length = random.choice([-1, 1]) / overlap
            return np.array([slip, np.cross(line, slip), line]), edge * length, screw * length
