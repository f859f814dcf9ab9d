"""How well each voxel's phase is known, and the detail that is resolved along each axis."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import fft

if TYPE_CHECKING:
    from ..result import Retrieval

_CONE = np.cos(np.radians(25))  # about an axis
_SHELLS = 24


def phase_variances(
    result: "Retrieval", box: tuple[slice, ...], roughness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of the part of each voxel that is normal to its value, σ(phase)² |x|²: all of it, and as much
    as changes from one voxel to the next, which alone disturbs a slope.

    Counting gives each amplitude a variance of a quarter of a photon, and measures no phase, so
    each part of a voxel gets half a photon; or the `roughness` that is seen, if that is more.
    Starts that disagree add half of their squared spread.
    """
    x, mode = (a[box].astype(complex) for a in (result.object, result.first_mode))
    noise = np.full(x.shape, max(result.photon_intensity / 2, roughness))
    if result.spread is None:
        return noise, noise
    # The starts' mode less the object shows how smoothly they differ.
    difference = (mode - x * np.vdot(x, mode) / np.vdot(x, x)) * abs(x)
    steps = np.mean([np.sum(abs(step) ** 2) for step in np.gradient(difference)])
    share = min(1, 2 * steps / (np.sum(abs(difference) ** 2) or 1))
    half = result.spread[box].astype(float) ** 2 / 2
    return noise + half, noise + share * half


def resolution_along(result: "Retrieval", edges: np.ndarray) -> np.ndarray:
    """The full period at which the PRTF falls to 1/e in a cone about each axis, in the unit of the
    voxel's `edges`; or the shortest that the pattern holds along that axis."""
    pattern, reciprocal = result.pattern, np.linalg.inv(edges)
    lit = np.nonzero(pattern.intensity)
    model = fft.fftshift(abs(fft.fftn(result.first_mode, pattern.shape, norm="ortho")))[lit]
    measured, sizes = np.sqrt(pattern.intensity[lit]), np.array(pattern.shape)
    frequency = (np.transpose(lit) - sizes // 2) / sizes @ reciprocal
    radius, periods = np.linalg.norm(frequency, axis=1), []
    for axis, edge in enumerate(edges):
        highest = 0.5 / abs(edge).max()
        within = (abs(frequency[:, axis]) >= _CONE * radius) & (radius < highest)
        shell = (radius[within] * _SHELLS / highest).astype(int)
        ours, theirs = (np.bincount(shell, x[within], _SHELLS) for x in (model, measured))
        middles = (np.flatnonzero(seen := theirs > 0) + 0.5) * highest / _SHELLS
        transfer = replace(result.trust, frequencies=middles, prtf=ours[seen] / theirs[seen])
        periods.append(transfer.resolution if seen.any() else np.inf)
    return np.array(periods)
