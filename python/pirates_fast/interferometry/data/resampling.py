"""Moving images to other grids, with their flux conserved."""

import math
from dataclasses import replace

import numpy as np

from ...common.errors import InputError
from .image import StokesImage

MAX_SIDE = 4096
_CHUNK = 2**20  # pixels that are moved at a time


def deposit(stokes: np.ndarray, matrix: np.ndarray, origin: np.ndarray, size: int) -> np.ndarray:
    """Move the pixel at (row, column) = x to size // 2 + matrix (x - origin), on a square grid.

    Each is shared among 4 x 4 neighbours by cubic weights. That keeps its flux, its position and
    its low frequencies; the price is a faint ringing about sharp edges.
    """
    moved, side = np.zeros((len(stokes), (size + 2) ** 2)), size + 2
    values, offsets = stokes.reshape(len(stokes), -1), np.arange(-1, 3)[:, None]
    for start in range(0, values.shape[1], _CHUNK):
        part = values[:, start : start + _CHUNK]
        old = np.array(np.divmod(start + np.arange(part.shape[1]), stokes.shape[2]))
        whole, t = np.divmod(matrix @ (old - origin[:, None]) + size // 2, 1)
        weights = np.array(
            [-t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2]
            + [-(t + 1) * t * (t - 2) / 2, (t + 1) * t * (t - 1) / 6]
        )
        # What falls outside gathers in a border, which is dropped.
        rows, columns = ((axis + offsets + 1).clip(0, side - 1).astype(int) for axis in whole)
        cells, shares = rows[:, None] * side + columns, weights[:, None, 0] * weights[:, 1]
        for plane, flux in zip(moved, part, strict=True):
            plane += np.bincount(cells.ravel(), (shares * flux).ravel(), side**2)
    return moved.reshape(-1, side, side)[:, 1:-1, 1:-1]


def north_up(
    stokes: np.ndarray, steps_mas: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, float]:
    """The cube with rows running north and columns west, and its pixel size. `steps_mas` takes
    (row, column) to (north, west), and the pixel at `centre` moves to n // 2. Square pixels along
    those axes are only reordered, and padded with zeros."""
    pixel = float(np.linalg.svd(steps_mas)[1].min())
    if not pixel > 0:
        raise InputError("has a pixel size of zero")
    matrix = steps_mas / pixel
    if np.allclose(abs(matrix), np.eye(2)[::-1], atol=1e-5):
        stokes, matrix, centre = stokes.swapaxes(1, 2), matrix[:, ::-1], centre[::-1]
    sides = np.array([centre, stokes.shape[1:] - centre - 1])  # the pixels before it, and after
    if np.allclose(abs(matrix), np.eye(2), atol=1e-5):
        steps = np.rint(matrix.diagonal()).astype(int)
        before, after = np.where(steps > 0, sides, sides[::-1])
        padding = zip((after - before).clip(0), (before - after - 1).clip(0), strict=True)
        return np.pad(stokes[:, :: steps[0], :: steps[1]], [(0, 0), *padding]), pixel
    if (size := 2 * math.ceil((abs(matrix) @ sides.max(0)).max()) + 7) > MAX_SIDE:
        raise InputError(f"needs {size} pixels a side with north up, and the limit is {MAX_SIDE}")
    return deposit(stokes, matrix, centre, size), pixel


def star_place(image: StokesImage) -> tuple[np.ndarray, float]:
    """The centre (row, column) and the diameter in mas of the pixels above half the peak."""
    star = image.stokes[0] * (image.stokes[0] > image.stokes[0].max() / 2)
    centre = np.array([axis @ np.arange(len(axis)) for axis in (star.sum(1), star.sum(0))])
    return centre / star.sum(), 2 * image.pixel_mas * math.sqrt(np.count_nonzero(star) / math.pi)


def subdivided(image: StokesImage, most_mas: float, reach_mas: float = math.inf) -> StokesImage:
    """Split pixels evenly until they are no larger than `most_mas`, keeping those within
    `reach_mas` of the middle. A star of diameter zero stays a point."""
    factor = 2 * math.ceil((image.pixel_mas / most_mas - 1) / 2) + 1
    if factor <= 1:
        return image
    half = [int(min(side // 2, reach_mas / image.pixel_mas + 3)) for side in image.stokes.shape[1:]]
    rows, columns = (
        slice(n // 2 - h, n // 2 + h + 1) for n, h in zip(image.stokes.shape[1:], half, strict=True)
    )
    image = replace(image, stokes=image.stokes[:, rows, columns])
    if factor * max(image.stokes.shape[1:]) > MAX_SIDE:
        raise InputError(
            f"pixels of {image.pixel_mas:.3g} mas are too coarse: split to {most_mas:.3g} mas they "
            f"would be over {MAX_SIDE} a side; check the pixel size and the wavelength"
        )
    is_point = (image.star_diameter_mas == 0) & (image.stokes[0] > image.stokes[0].max() / 2)
    fine = np.kron(image.stokes * ~is_point, np.full((factor, factor), factor**-2))
    row, column = np.rint(factor * star_place(image)[0] + factor // 2).astype(int)
    fine[:, row, column] += image.stokes[:, is_point].sum(1)
    return replace(image, stokes=fine, pixel_mas=image.pixel_mas / factor)
