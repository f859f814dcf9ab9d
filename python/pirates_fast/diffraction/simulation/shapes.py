"""The outlines of simulated crystals, and what their magnitude does inside."""

import itertools

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, HalfspaceIntersection
from skimage.draw import polygon2mask

from .vectors import projected, squared_distance, unit

FILLED = 110 / 128  # of the object's array, as in the Double DIP paper
SHAPES = "symmetric", "winterbottom", "irregular", "concave", "pair"


def depth(random: np.random.Generator, shape: str, axes: list[np.ndarray]) -> np.ndarray:
    """How far each point lies within a faceted body whose farthest corner is at a radius of 1."""
    rank = len(axes)
    if shape == "pair":
        share = random.uniform(0.4, 0.55)
        parts = (
            size
            * depth(random, "irregular", [(axes[0] - at) / size, *(x / size for x in axes[1:])])
            for size, at in ((share, share - 1), (1 - share, share))
        )
        return np.maximum(*parts)
    normals, heights = _wulff(random, rank)
    if shape == "winterbottom":
        normals = np.vstack([normals, -np.eye(rank)[0]])
        heights = np.append(heights, random.uniform(0.25, 0.7))
    elif shape != "symmetric":
        kept = random.random(len(normals)) < (1 if rank == 2 else 0.9)
        normals = np.array([unit(n + random.normal(0, 0.22, rank)) for n in normals[kept]])
        heights = random.uniform(0.65, 1.1, len(normals))
        normals = np.vstack([normals, np.eye(rank), -np.eye(rank)])  # which keep it bounded
        heights = np.append(heights, [1.3] * 2 * rank)
    corners = HalfspaceIntersection(np.c_[normals, -heights], np.zeros(rank)).intersections
    middle = (corners.min(0) + corners.max(0)) / 2
    heights = (heights - normals @ middle) / np.linalg.norm(corners - middle, axis=1).max()
    inner = np.full(axes[0].shape, np.inf, axes[0].dtype)
    for normal, height in zip(normals, heights, strict=True):
        inner = np.minimum(inner, height - projected(normal, axes))
    if shape == "concave":
        notch = np.minimum(*(x - random.uniform(0, 0.3) for x in axes[:2]))
        inner = np.minimum(inner, -notch)
    return inner


def _wulff(random: np.random.Generator, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The normals and heights of a hexagon or an octagon; in 3D, of a truncated octahedron."""
    if rank == 2:
        count = random.choice([6, 8], p=[0.7, 0.3])
        angles = 2 * np.pi * np.arange(count) / count
        heights = np.tile(random.uniform(0.9, 1.1, count // 2) ** random.integers(2), 2)
        return np.stack([np.cos(angles), np.sin(angles)], 1), heights
    octahedron = np.array(list(itertools.product((-1, 1), repeat=3))) / np.sqrt(3)
    normals = np.vstack([octahedron, np.eye(3), -np.eye(3)])
    return normals, np.repeat([1, random.uniform(0.95, 1.2)], [8, 6])


def voxel_shape(random: np.random.Generator, shape: tuple[int, ...], convex: bool) -> np.ndarray:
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
        inside &= projected(normal, grid) + offset <= 0
    return inside


def unevenness(random: np.random.Generator, inside: np.ndarray) -> np.ndarray:
    """A smooth factor from 0.65 to 1, with a round void at the deepest point."""
    field = ndimage.gaussian_filter(random.normal(size=inside.shape), len(inside) / 14)
    field = np.interp(field, (field[inside].min(), field[inside].max()), (0.65, 1))
    depth = ndimage.distance_transform_edt(inside)
    centre = np.array(np.unravel_index(depth.argmax(), depth.shape))
    radius = min(random.uniform(3, 6) * max(len(inside) / 128, 0.6), depth.max() / 2)
    return field * (squared_distance(inside.shape, centre) > radius**2)
