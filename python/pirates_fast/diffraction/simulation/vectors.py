"""Directions and distances on grids."""

from collections.abc import Iterable

import numpy as np


def squared_distance(shape: tuple[int, ...], centre: np.ndarray) -> np.ndarray:
    grid = np.indices(shape, sparse=True)
    return np.asarray(sum((axis - at) ** 2 for axis, at in zip(grid, centre, strict=True)))


def projected(direction: Iterable[float], components: Iterable[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(a * b for a, b in zip(direction, components, strict=True)))


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
