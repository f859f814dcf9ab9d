"""Two objects, less all that a diffraction pattern cannot tell apart.

Shifts are found by an upsampled cross-correlation (Guizar-Sicairos et al. 2008, Optics Letters 33,
156). A search compares its candidates many times, so this runs on their device.
"""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len
from torch import Tensor

from ...common.errors import InputError
from ..arrays import Shape, along_axes, frequencies, power, unitary_fft
from .ramps import with_ramp

_RAMP_PRECISION = 100  # parts of a pattern's pixel
_REACH = 0.75  # pixels about a correlation's highest sample, within which its top is sought


def object_error(result: ArrayLike, truth: ArrayLike, precision: int = 50) -> float:
    """The relative L2 error, at the best scale, global phase, shift and choice of twin, and with or
    without the phase ramps that moving a pattern's centre gives.

    The objects share a pixel size, but their arrays may differ in size. Shifts are found to a
    `precision`th of a pixel. Unrelated objects score near 1.

    >>> truth = pf.make_crystal(pf.CrystalSettings(size=32)).truth
    >>> twin = truth[::-1, ::-1].conj()
    >>> pf.object_error(2j * twin, truth) < 0.01
    True
    """
    ours, theirs = (torch.from_numpy(np.array(x, complex)) for x in (result, truth))
    if ours.ndim != theirs.ndim:
        shapes = f"{tuple(ours.shape)} and {tuple(theirs.shape)}"
        raise InputError(f"objects of shapes {shapes} cannot be compared")
    error = distance(ours, theirs, precision)
    if error == 1:
        return error
    levelled = torch.from_numpy(with_ramp(ours.numpy(), _ramp_between(ours, theirs)))
    return min(error, distance(levelled, theirs, precision))


def distance(x: Tensor, reference: Tensor, precision: int = 25) -> float:
    """`object_error` between two objects that come from one pattern, in their own precision."""
    if not (x.any() & reference.any() & x.isfinite().all() & reference.isfinite().all()):
        return 1.0
    return math.sqrt(abs(1 - _registered(x, reference, precision)[0]))


def aligned(x: Tensor, reference: Tensor) -> Tensor:
    """x or its twin, shifted and turned in phase to match an object of the same shape."""
    if not (x.any() & reference.any()):
        return x
    _, shift, spectrum = _registered(x, reference, 20)
    moved = unitary_fft(_shifted(spectrum, shift)[None], inverse=True)[0]
    moved = moved[tuple(map(slice, x.shape))]
    return moved * (x.norm() * (moved.conj() * reference).sum().sgn())


def _ramp_between(x: Tensor, reference: Tensor) -> np.ndarray:
    """That which moves the first's pattern onto the second's. Unlike their centroids, it holds
    when one has lost some light past the detector's edge."""
    shape = _padding(x, reference)
    ours, theirs = (_spectrum(power(_spectrum(a, shape)) + 0j, shape) for a in (x, reference))
    return 2 * np.pi * _top(theirs * ours.conj(), _RAMP_PRECISION)[1] / shape


def _padding(x: Tensor, reference: Tensor) -> Shape:
    return tuple(next_fast_len(int(n)) for n in np.add(x.shape, reference.shape))


def _spectrum(x: Tensor, shape: Shape) -> Tensor:
    """Padded to this shape, and of unit norm."""
    x = x / x.abs().max()
    return unitary_fft((x / power(x).sum().sqrt())[None], shape)[0]


def _registered(x: Tensor, reference: Tensor, precision: int) -> tuple[float, np.ndarray, Tensor]:
    """The squared overlap, the shift, and the spectrum of x or of its twin that it applies to."""
    shape = _padding(x, reference)
    ours, theirs = _spectrum(x, shape), _spectrum(reference, shape)
    # The twin, conj(x(−r)), has the conjugate transform.
    tops = ((*_top(theirs * own.conj(), precision), own) for own in (ours, ours.conj()))
    _, first, twin = max(tops, key=lambda found: found[0])
    # A strain makes the correlation a slanting ridge, whose top may be beyond one search's reach.
    twin = _shifted(twin, first)
    return *_top(theirs * twin.conj(), precision), twin


def _top(product: Tensor, precision: int) -> tuple[float, np.ndarray]:
    """The greatest squared modulus of the correlation that has this spectrum, and its lag."""
    shape, count = np.array(product.shape), math.ceil(2 * _REACH * precision)
    brightest = power(unitary_fft(product[None], inverse=True)).argmax()
    lag = (np.unravel_index(int(brightest), product.shape) + shape // 2) % shape - shape // 2
    near = lag[:, None] + (np.arange(count) - count // 2) / precision
    waves = [_waves(size, lags, product) for size, lags in zip(product.shape, near, strict=True)]
    highest, where = power(along_axes(product, waves)).flatten().max(0)
    height, place = torch.stack([highest.double(), where.double()]).tolist()  # in one transfer
    return height, near[range(len(near)), np.unravel_index(int(place), [count] * len(near))]


def _shifted(spectrum: Tensor, shift: np.ndarray) -> Tensor:
    for axis, size in enumerate(spectrum.shape):
        wave = _waves(size, -shift[axis, None], spectrum)
        spectrum = spectrum * wave.view(-1, *[1] * (spectrum.ndim - 1 - axis))
    return spectrum


def _waves(size: int, lags: np.ndarray, like: Tensor) -> Tensor:
    """The columns (frequencies, lags) of an inverse transform."""
    return (
        (2j * math.pi / size * frequencies(size).double().outer(torch.tensor(lags))).exp().to(like)
    )
