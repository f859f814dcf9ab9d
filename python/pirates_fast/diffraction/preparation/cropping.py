"""Smaller patterns from centred ones."""

import numpy as np
from scipy import fft

_SIGNIFICANT = 3.0  # standard deviations
_BLOCK, _UNEVEN = 4, 0.05  # pixels a side; how much a flat background may vary between blocks
_SHARES = (0.25, 0.375, 0.5, 0.625, 0.75)  # of an axis, that an automatic crop may keep


def middle(shape: tuple[int, ...], kept: tuple[int, ...]) -> tuple[slice, ...]:
    """The part of a centred pattern that is itself centred."""
    return tuple(
        slice(n // 2 - k // 2, n // 2 - k // 2 + k) for n, k in zip(shape, kept, strict=True)
    )


def shape_with_signal(photons: np.ndarray, mask: np.ndarray, least: int) -> tuple[int, ...]:
    """The smallest shape beyond which there is nothing but a flat background."""
    sums, counts = photons, (~mask).astype(np.int32)
    for axis, size in enumerate(photons.shape):
        sums, counts = (np.add.reduceat(x, range(0, size, _BLOCK), axis) for x in (sums, counts))
    kept = []
    for axis, size in enumerate(photons.shape):
        middles = abs(np.arange(0, size, _BLOCK) + _BLOCK / 2 - size // 2)
        lit, seen = (np.moveaxis(x, axis, 0).reshape(len(middles), -1) for x in (sums, counts))
        widths = (fft.next_fast_len(max(least, round(share * size))) for share in _SHARES)
        flat = (w for w in widths if w < size and _is_flat(lit, seen, middles - w / 2 + _BLOCK / 2))
        kept.append(next(flat, size))
    return tuple(kept)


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


def binned(
    intensity: np.ndarray, mask: np.ndarray, factors: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Sums of pixels. A sum is masked if any of its pixels is."""
    for axis, factor in enumerate(factors):
        if factor > 1:
            size = intensity.shape[axis]
            count = size // factor
            start = np.clip(
                size // 2 - factor // 2 - factor * (count // 2), 0, size - count * factor
            )
            part = (slice(None),) * axis + (slice(start, start + count * factor),)
            shape = (*intensity.shape[:axis], count, factor, *intensity.shape[axis + 1 :])
            intensity = intensity[part].reshape(shape).sum(axis + 1)
            mask = np.asarray(mask[part].reshape(shape).any(axis + 1))
    return intensity, mask
