"""The way from a pattern to a measurement, and back for an object."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..common.errors import InputError
from .held_out import islands
from .measurement import Measurement
from .pattern import Pattern
from .preparation.centring import find_centre
from .preparation.noise import photon_intensity


class Calibration:
    def __init__(self, pattern: Pattern, positive: bool) -> None:
        self.pattern, self._positive = pattern, positive
        self._offsets = (
            [0] * len(pattern.shape) if pattern.centred or positive else _offsets(pattern)
        )
        self.photon = photon_intensity(pattern)

    def measurement(self, device: torch.device, support: ArrayLike | None) -> Measurement:
        pattern = self.pattern
        shifts = [-(n // 2 + at) for n, at in zip(pattern.shape, self._offsets, strict=True)]
        arrays = (pattern.intensity / self.photon).astype(np.float32), ~pattern.mask
        counts, measured = (np.roll(array, shifts, range(len(shifts))) for array in arrays)
        held = islands(pattern.shape) & measured
        parts = counts * ~held, measured & ~held, np.where(held, counts, np.float32(-1))
        counts, measured, unseen = (torch.from_numpy(array).to(device) for array in parts)
        inside = (
            None
            if support is None
            else torch.from_numpy(_placed(support, pattern.shape)).to(device)
        )
        return Measurement(counts, measured, unseen, inside, self._positive)

    def restored(self, x: Tensor) -> np.ndarray:
        """The object whose unitary transform has the pattern's own intensities and centre."""
        grid = np.indices(x.shape, sparse=True)
        restored = x.cpu().numpy() * np.float32(math.sqrt(self.photon))
        for at, offset, size in zip(grid, self._offsets, self.pattern.shape, strict=True):
            restored *= np.exp(2j * np.pi * offset * (at - at.size // 2) / size)
        return restored


def _offsets(pattern: Pattern) -> list[int]:
    """How far off centre the pattern lies, where that would tilt the phase enough to look rough."""
    centre, offsets = find_centre(pattern.intensity, pattern.mask), []
    lit = pattern.intensity > pattern.intensity.max() / 10
    for axis, (at, size) in enumerate(zip(centre, pattern.shape, strict=True)):
        # Noise has no centre.
        offset = at - size // 2 if lit.mean() < 0.25 else 0
        if abs(offset) > 0.4 * size:
            raise InputError(
                f"the pattern is brightest at the ends of axis {axis}: put zero frequency in the "
                "middle with numpy.fft.fftshift, or with `prepare`"
            )
        offsets.append(offset if abs(offset) > size / 32 else 0)
    return offsets


def _placed(support: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A known support in the middle of the object's window, within an array of this shape."""
    inside = np.squeeze(support) != 0
    if inside.ndim != len(shape) or not inside.any():
        raise InputError(f"the support must be {len(shape)}D, and not zero inside the object")
    cut = []
    for axis, size in enumerate(shape):
        # It may be wrapped round the array's ends, as PyNX keeps it.
        empty = ~inside.any(tuple(other for other in range(inside.ndim) if other != axis))
        if not (empty[0] or empty[-1]) and empty[len(empty) // 2]:
            inside, empty = np.fft.fftshift(inside, axis), np.fft.fftshift(empty)
        first, last = np.flatnonzero(~empty)[[0, -1]]
        if (width := last - first + 1) > (room := (size + 1) // 2):
            raise InputError(
                f"the support spans {width} pixels along axis {axis}, over half the pattern's "
                f"{size}: too little oversampling, or it is not in the prepared pattern's pixels"
            )
        inside = inside.take(range(first, last + 1), axis)
        cut.append(slice((room - width) // 2, (room - width) // 2 + width))
    placed = np.zeros(shape, bool)
    placed[tuple(cut)] = inside
    return placed
