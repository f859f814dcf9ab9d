"""Smaller patterns from centred ones."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

_SIGNIFICANT = 3.0  # standard deviations
_BLOCK, _UNEVEN = 4, 0.05  # pixels a side; how much a flat background may vary between blocks
_SHARES = (0.25, 0.375, 0.5, 0.625, 0.75)  # of an axis, that an automatic crop may keep


def placed(array: np.ndarray, start: ArrayLike, shape: ArrayLike, beyond: float) -> np.ndarray:
    """A copy of the part with this first pixel and shape, which may reach past the array's ends."""
    first, sizes = np.asarray(start), np.asarray(shape)
    low, high = np.maximum(first, 0), np.minimum(first + sizes, array.shape)
    part = np.full(sizes, beyond, array.dtype)
    part[tuple(map(slice, low - first, high - first))] = array[tuple(map(slice, low, high))]
    return part


def shape_with_signal(photons: np.ndarray, mask: np.ndarray, least: int) -> tuple[int, ...]:
    """The smallest shape beyond which there is nothing but a flat background."""
    sums, counts = (_block_sums(x).astype(float) for x in (photons, (~mask).view(np.uint8)))
    kept = []
    for axis, size in enumerate(photons.shape):
        middles = abs(np.arange(0, size, _BLOCK) + _BLOCK / 2 - size // 2)
        lit, seen = (np.moveaxis(x, axis, 0).reshape(len(middles), -1) for x in (sums, counts))
        widths = (fft.next_fast_len(max(least, round(share * size))) for share in _SHARES)
        flat = (w for w in widths if w < size and _is_flat(lit, seen, middles - w / 2 + _BLOCK / 2))
        kept.append(next(flat, size))
    return tuple(kept)


def _block_sums(array: np.ndarray) -> np.ndarray:
    for axis in range(array.ndim):
        layers = array.swapaxes(0, axis)
        total = layers[::_BLOCK].copy(order="K")
        for first in range(1, _BLOCK):
            total[: len(layers[first::_BLOCK])] += layers[first::_BLOCK]
        array = total.swapaxes(0, axis)
    return array


def _is_flat(sums: np.ndarray, counts: np.ndarray, beyond: np.ndarray) -> bool:
    """Whether layers of blocks that lie beyond a crop have no patches, and do not fade outwards."""
    sums, counts, beyond = (x[beyond > 0] for x in (sums, counts, beyond))
    if not sums.any():
        return True
    expected = counts * sums.sum() / counts.sum()
    seen = expected > 0
    squares = (sums - expected)[seen] ** 2 / (expected + (_UNEVEN * expected) ** 2)[seen]
    patches = (squares - 1).sum() / np.sqrt((2 + 1 / expected[seen]).sum())
    lever = np.average(beyond, weights=expected.sum(1)) - beyond
    fading = lever @ sums.sum(1) / np.sqrt(lever**2 @ expected.sum(1) + 1e-30)
    return max(patches, fading) < _SIGNIFICANT


def first_binned(sizes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Where whole bins must start for the middle one to hold the middle pixel."""
    counts = sizes // factors
    return np.clip(sizes // 2 - factors // 2 - factors * (counts // 2), 0, sizes % factors)


def binned(
    intensity: np.ndarray, mask: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sums of pixels. A sum is masked if any of its pixels is."""
    for axis in np.flatnonzero(factors > 1).tolist():
        shape = (*mask.shape[:axis], -1, factors[axis], *mask.shape[axis + 1 :])
        intensity = intensity.reshape(shape).sum(axis + 1, float)
        mask = np.asarray(mask.reshape(shape).any(axis + 1))
    return intensity, mask
