"""The linear phase that an object gains when its pattern's centre moves."""

import numpy as np


def phase_ramp(x: np.ndarray) -> np.ndarray:
    """The mean slope of the phase along each axis, in radians per pixel: its pattern's centroid."""
    x = x / (abs(x).max() or 1)
    lines = (np.moveaxis(x, axis, 0) for axis in range(x.ndim))
    return np.nan_to_num(np.angle([np.vdot(line[:-1], line[1:]) for line in lines]))


def with_ramp(x: np.ndarray, ramp: np.ndarray) -> np.ndarray:
    """With this slope added to its phase, about the middle of the array."""
    grid: tuple[np.ndarray, ...] = np.indices(x.shape, sparse=True)
    for at, slope in zip(grid, ramp, strict=True):
        x = x * np.exp(1j * slope * (at - at.size // 2)).astype(x.dtype)
    return x
