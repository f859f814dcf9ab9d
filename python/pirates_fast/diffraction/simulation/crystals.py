"""Simulated crystals with dislocations, and their Bragg diffraction patterns.

The phase is g·u: the displacement u of straight dislocations in an isotropic, unbounded solid,
projected on the Bragg vector g. In 2D the dislocations run normal to the image.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from scipy.spatial import ConvexHull
from skimage.draw import polygon2mask

from ...common.errors import MAX_SEED, InputError, require_range

POISSON_RATIO = 0.3
FILLED = 110 / 128  # of the object's array, as in the Double DIP paper
MOST_DISLOCATIONS = 14  # in a set whose number is not fixed
LARGEST_SIZE = {2: 2048, 3: 256}


@dataclass(frozen=True)
class CrystalSettings:
    """What a set of crystals shares."""

    dimensions: int = 2
    size: int | None = None  # of the object's array: 128 in 2D, 32 in 3D; the pattern is twice it
    dislocations: int | None = None  # by default, the set cycles from 1 to 14
    photons: float | None = None  # expected in the whole pattern; by default the data are exact
    beamstop: float = 0.0  # radius in pixels
    uneven: bool = False  # a magnitude that varies, and a void
    seed: int = 0

    def __post_init__(self) -> None:
        if self.dimensions not in LARGEST_SIZE:
            raise InputError(f"crystals have 2 or 3 dimensions, not {self.dimensions}")
        require_range("the size", self.shape[0], 16, LARGEST_SIZE[self.dimensions])
        require_range("the number of dislocations", self.dislocations or 0, 0, 1000)
        if self.photons is not None:
            require_range("the number of photons", self.photons, 1, 1e15)
        require_range("the beamstop's radius", self.beamstop, 0, self.shape[0] / 2)
        require_range("the seed", self.seed, 0, MAX_SEED)

    @property
    def shape(self) -> tuple[int, ...]:
        default = 128 if self.dimensions == 2 else 32
        return (default if self.size is None else self.size,) * self.dimensions


@dataclass(frozen=True)
class Crystal:
    """A complex object and its centred pattern. `mask` is true, and `data` 0, behind a beamstop."""

    truth: np.ndarray
    data: np.ndarray
    mask: np.ndarray
    dislocations: int


def make_crystal(settings: CrystalSettings | None = None, number: int = 0) -> Crystal:
    """One crystal of a set. Even numbers are convex. Noise and beamstop leave the object alone."""
    settings = settings or CrystalSettings()
    require_range("the crystal's number", number, 0)
    random = np.random.default_rng([settings.seed, number])
    count = settings.dislocations
    if count is None:
        count = 1 + (number + number // MOST_DISLOCATIONS) % MOST_DISLOCATIONS
    inside = _shape(random, settings.shape, convex=number % 2 == 0)
    truth = inside * np.exp(1j * _phase(random, inside, count))
    if settings.uneven:
        truth *= _unevenness(random, inside)
    truth = truth.astype(np.complex64)
    return Crystal(truth, *diffract(truth, random, settings.photons, settings.beamstop), count)


def diffract(
    truth: np.ndarray, random: np.random.Generator, photons: float | None, beamstop: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The centred, twice oversampled pattern of any object, and the beamstop's mask."""
    shape = tuple(2 * size for size in truth.shape)
    intensity = abs(fft.fftshift(fft.fftn(truth.astype(complex), shape))) ** 2
    if photons is None:
        data = intensity.astype(np.float32)
    else:
        data = random.poisson(intensity * (photons / intensity.sum()))
    mask = _squared_distance(shape, np.array(truth.shape)) < beamstop**2
    data[mask] = 0
    return data, mask


def dislocation_displacement(
    x: np.ndarray, y: np.ndarray, edge: float, screw: float
) -> list[np.ndarray]:
    """The displacement round a line along z whose Burgers vector is (edge, 0, screw)."""
    angle, squared = np.arctan2(y, x), x**2 + y**2
    stiffness = 4 * (1 - POISSON_RATIO)
    along = angle + 2 * x * y / squared / stiffness
    across = -((1 - 2 * POISSON_RATIO) * np.log(squared) + (x**2 - y**2) / squared) / stiffness
    return [part / (2 * np.pi) for part in (edge * along, edge * across, screw * angle)]


def _shape(random: np.random.Generator, shape: tuple[int, ...], convex: bool) -> np.ndarray:
    """A shape through random points that is neither a sliver nor in pieces."""
    half, middle = FILLED * shape[0] / 2, (shape[0] - 1) / 2
    while True:
        if len(shape) == 3:
            points = random.uniform(-half, half, (random.integers(15, 41), 3))
            inside = _hull(middle + points, shape)
            if not convex:
                corner = random.choice([-half, half], 3)
                inside &= ~_hull(middle + corner + random.uniform(-half, half, (40, 3)), shape)
        elif convex:
            inside = _hull(middle + random.uniform(-half, half, (random.integers(5, 13), 2)), shape)
        else:
            points = random.uniform(-half, half, (random.integers(6, 13), 2))
            order = np.argsort(np.arctan2(*(points - points.mean(0)).T))
            inside = polygon2mask(shape, middle + points[order])
        pieces = ndimage.label(inside, np.ones((3,) * len(shape)))[1]
        if inside.mean() > 0.08 and pieces == 1:
            return inside


def _hull(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    inside, grid = np.ones(shape, bool), np.indices(shape, sparse=True)
    for *normal, offset in ConvexHull(points).equations:
        inside &= _projected(normal, grid) + offset <= 0
    return inside


def _phase(random: np.random.Generator, inside: np.ndarray, count: int) -> np.ndarray:
    """g·u for edge, screw and mixed dislocations through the crystal, each with g·b = ±2π."""
    bragg = _unit(np.array([*random.normal(size=2), random.choice([-1.0, 1.0])]))
    grid, sites = np.indices(inside.shape, sparse=True), np.argwhere(inside)
    phase = np.zeros(inside.shape)
    for _ in range(count):
        frame, edge, screw = _visible_dislocation(random, bragg, flat=inside.ndim == 2)
        core = random.choice(sites) + random.uniform(-0.5, 0.5, inside.ndim)
        offsets = [grid[axis] - core[axis] for axis in range(inside.ndim)]
        x, y = (_projected(direction[: inside.ndim], offsets) for direction in frame[:2])
        phase += 2 * np.pi * _projected(frame @ bragg, dislocation_displacement(x, y, edge, screw))
    return phase


def _visible_dislocation(
    random: np.random.Generator, bragg: np.ndarray, flat: bool
) -> tuple[np.ndarray, float, float]:
    """The axes of a dislocation, as rows, and its Burgers vector in units of the plane spacing.

    That is at most 2.5 long, which covers the low-order reflections of cubic crystals.
    """
    while True:
        line = np.array([0.0, 0.0, 1.0]) if flat else _unit(random.normal(size=3))
        slip = _unit(np.cross(line, random.normal(size=3)))
        character = random.choice([0, np.pi / 2, random.uniform(0, np.pi)])  # screw, edge, mixed
        edge, screw = np.sin(character), np.cos(character)
        overlap = bragg @ (edge * slip + screw * line)
        if abs(overlap) > 0.4:
            length = random.choice([-1, 1]) / overlap
            return np.array([slip, np.cross(line, slip), line]), edge * length, screw * length


def _unevenness(random: np.random.Generator, inside: np.ndarray) -> np.ndarray:
    """A smooth factor from 0.65 to 1, with a round void at the deepest point."""
    field = ndimage.gaussian_filter(random.normal(size=inside.shape), len(inside) / 14)
    field = np.interp(field, (field[inside].min(), field[inside].max()), (0.65, 1))
    depth = ndimage.distance_transform_edt(inside)
    centre = np.array(np.unravel_index(depth.argmax(), depth.shape))
    radius = min(random.uniform(3, 6) * max(len(inside) / 128, 0.6), depth.max() / 2)
    return field * (_squared_distance(inside.shape, centre) > radius**2)


def _squared_distance(shape: tuple[int, ...], centre: np.ndarray) -> np.ndarray:
    grid = np.indices(shape, sparse=True)
    return np.asarray(sum((axis - at) ** 2 for axis, at in zip(grid, centre, strict=True)))


def _projected(direction: Iterable[float], components: Iterable[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(a * b for a, b in zip(direction, components, strict=True)))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
