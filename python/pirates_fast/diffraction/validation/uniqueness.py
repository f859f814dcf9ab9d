"""Signs that a pattern has other solutions, which starts that share a bias would all miss."""

import math

import numpy as np
import torch
from scipy.ndimage import binary_dilation
from torch import Tensor

from ..arrays import power, profile, squared_frequencies
from ..model.grid import rim
from ..model.peak import Peak

_FEWEST_PIXELS = 5
_MOST_SKIRT, _MOST_OUTSIDE = 0.006, 0.02  # of the energy: just outside the support, and anywhere
_MOST_AT_EDGE = 0.05  # of the photons in the outer sixteenths, and of the energy where it is steep
_MOST_LOST = 0.1  # of the light, beyond the detector
_STEEP = 2.5  # radians a voxel
_SEPARABLE, _FLAT = 0.995, 0.9  # of the energy


def ambiguity(x: Tensor, support: Tensor) -> str | None:
    """Why an object that fits its pattern may still not be the true one."""
    x = x.to(torch.complex128)
    energy = power(x)
    if support.sum() < _FEWEST_PIXELS:
        return "the object is a point, as noise or a flat background would make it"
    # Defocus changes no intensity in the pattern, so only a sharp edge rules it out.
    near = torch.from_numpy(binary_dilation(support.cpu().numpy(), iterations=3)).to(x.device)
    skirt, outside = (
        float(energy[part].sum() / energy.sum()) for part in (near & ~support, ~support)
    )
    if skirt > _MOST_SKIRT or outside > _MOST_OUTSIDE:
        return f"the object has no clear edge: {outside:.1%} of it lies outside its support"
    for axis in range(x.ndim):
        lines = x.movedim(axis, 0).flatten(1)
        strengths, factors = torch.linalg.eigh((lines @ lines.mH).cpu())
        if strengths[-1] > _SEPARABLE * strengths.sum() and not _is_flat(factors[:, -1]):
            return f"the object is separable along axis {axis}, so many others fit as well"
    return None


def hidden_speckles(data: Peak, support: Tensor) -> float:
    """How many of an object's speckles fit in the largest masked ball about zero frequency."""
    places = (np.flatnonzero(profile(support, axis)) for axis in range(support.ndim))
    extents = [lit[-1] - lit[0] + 1 if len(lit) else 0 for lit in places]
    square = squared_frequencies(data.counts, np.divide(extents, data.shape).tolist())
    radius = float(square[data.measured].min().sqrt())
    return math.pi * radius**2 if len(data.shape) == 2 else 4 / 3 * math.pi * radius**3


def overflows(data: Peak, x: Tensor, support: Tensor) -> bool:
    """Whether a part of the object was not measured: its light falls beyond the detector, or the
    edges are bright because the phase turns nearly too fast for the voxels."""
    model = data.intensity(x)
    share = float((model * rim(data)).sum() / model.sum())
    if data.reach or share < _MOST_AT_EDGE:
        return share > _MOST_LOST
    turns = torch.stack([(x.roll(1, axis) * x.conj()).angle().abs() for axis in range(x.ndim)])
    energy = power(x) * support
    return bool(energy[turns.amax(0) > _STEEP].sum() > _MOST_AT_EDGE * energy.sum())


def _is_flat(factor: Tensor) -> bool:
    """Whether a unit vector is a top hat with a linear phase, which its pattern does determine."""
    inside = torch.nonzero(factor.abs() > 0.5 * factor.abs().max())
    peak = power(torch.fft.fft(factor[inside[0] : inside[-1] + 1], 8 * len(factor))).max()
    return bool(peak > _FLAT * (inside[-1] - inside[0] + 1))
