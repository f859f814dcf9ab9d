"""The way from a pattern to a measurement, and back for an object."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..common.errors import InputError
from .arrays import padded
from .friedel import asymmetry
from .instrument import Instrument
from .measurement import Measurement
from .pattern import Pattern
from .preparation.centring import CLOSE, find_centre
from .preparation.noise import photon_intensity
from .validation.held_out import islands, singles

_MIDDLE = {2: 256, 3: 40}  # pixels a side, on which the symmetry is judged
_NEARLY_SYMMETRIC = 0.15  # the odd share of the amplitudes
_MOST_LIT = 0.25  # of the pixels, over a tenth of the peak; past that, the pattern is noise
_AT_THE_ENDS = 0.4  # of an axis, from its middle


class Calibration:
    def __init__(self, pattern: Pattern, positive: bool) -> None:
        self.pattern, self._positive = pattern, positive
        self._offsets = (
            [0] * len(pattern.shape) if pattern.centred or positive else _offsets(pattern)
        )
        self.photon = photon_intensity(pattern)

    def measurement(
        self, device: torch.device, support: ArrayLike | None, blur: tuple[float, ...] | None = None
    ) -> Measurement:
        pattern = self.pattern
        shifts = [-(n // 2 + at) for n, at in zip(pattern.shape, self._offsets, strict=True)]
        arrays = (pattern.intensity / self.photon).astype(np.float32), ~pattern.mask
        counts, measured = (np.roll(array, shifts, range(len(shifts))) for array in arrays)
        held = (islands(pattern.shape) | singles(pattern.shape)) & measured
        parts = counts * ~held, measured & ~held, np.where(held, counts, np.float32(-1))
        counts, measured, unseen = (torch.from_numpy(array).to(device) for array in parts)
        inside = (
            None
            if support is None
            else torch.from_numpy(_placed(support, pattern.shape)).to(device)
        )
        flux = None
        if pattern.monitor is not None:
            flux = torch.tensor(
                np.roll(pattern.monitor / np.median(pattern.monitor), shifts[0])
            ).float()
        instrument = Instrument(variances=tuple(sigma**2 for sigma in blur or ()), flux=flux)
        data = Measurement(counts, measured, unseen, inside, self._positive, instrument)
        middle = data.cropped(tuple(min(n, _MIDDLE[len(shifts)]) for n in data.shape))
        odd, centre = asymmetry(middle.signal, middle.measured)
        return replace(data, centre=centre) if odd < _NEARLY_SYMMETRIC else data

    def centred(self, values: Tensor) -> np.ndarray:
        """From FFT order to the pattern's own: its pixels, or its frames."""
        shifts = [n // 2 + at for n, at in zip(values.shape, self._offsets, strict=False)]
        return np.roll(values.cpu().numpy(), shifts, range(values.ndim))

    def internal(self, x: np.ndarray) -> Tensor:
        """A start, on any scale and in an array of any size, as one that is periodic here."""
        shape = self.pattern.shape
        if (
            x.ndim != len(shape)
            or x.dtype.kind not in "bfiuc"
            or not (np.isfinite(x).all() and x.any())
        ):
            raise InputError(
                f"the start must be a {len(shape)}D object of finite numbers, not all zero"
            )
        window = [(n + 1) // 2 for n in shape]
        wide = np.pad(x / abs(x).max(), [(n, n) for n in window])
        firsts = (n + own // 2 - n // 2 for n, own in zip(window, x.shape, strict=True))
        part = wide[tuple(slice(at, at + n) for at, n in zip(firsts, window, strict=True))]
        if np.linalg.norm(part) < 0.9 * np.linalg.norm(wide):
            raise InputError(
                f"the start does not lie within the middle {tuple(window)} of its array"
            )
        ramp = self.restored(torch.ones(window, dtype=torch.complex64))
        return padded(
            torch.from_numpy((part * np.sign(ramp).conj()).astype(np.complex64))[None], shape
        )[0]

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
        offset = at - size // 2 if lit.mean() < _MOST_LIT else 0
        if abs(offset) > _AT_THE_ENDS * size:
            raise InputError(
                f"the pattern is brightest at the ends of axis {axis}: put zero frequency in the "
                "middle with numpy.fft.fftshift, or with `prepare`"
            )
        offsets.append(offset if abs(offset) > CLOSE * size else 0)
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
