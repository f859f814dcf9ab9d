"""Where each peak's pixels lie in the sample's frame, and the cubic voxels that serve them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..analysis.ramps import phase_ramp
from ..arrays import frequencies
from ..model.calibration import Calibration
from ..model.peak import Peak
from ..pattern import Pattern
from ..preparation.noise import photon_intensity

_SHARE, _ROOM = 0.9995, 1.1  # of the photons, which the voxels must resolve; and a factor to spare
_ABOUT_POISSON = 0.3  # the logarithm of the noise over Poisson's; a faint peak tells it no better
_FINEST = 0.7  # of the closest planes of any peak's own voxels
_LONGEST_SIDE = 72  # voxels across the crystal, which bounds the memory


@dataclass(frozen=True, eq=False)
class Reflection:
    """A peak on the grid that it is phased on. Lengths are in nm, and angles in radians."""

    peak: Peak
    edges: np.ndarray  # its columns are those of the object's voxel
    q: np.ndarray  # at the grid's zero frequency
    beams: np.ndarray  # its rows are the incident and the diffracted wavevector

    @classmethod
    def of(cls, calibration: Calibration) -> "Reflection":
        geometry = calibration.pattern.geometry
        edges = 1e9 * geometry.voxel_matrix
        ramp = phase_ramp(calibration.restored(torch.ones(2, 2, 2, dtype=torch.complex64)))
        q = 1e-9 * geometry.scattering_vector + np.linalg.solve(edges.T, ramp)
        return cls(calibration.peak, edges * calibration.grid.voxel, q, 1e-9 * geometry.wavevectors)

    def reach(self) -> np.ndarray:
        """Of each pixel from zero frequency: the most along x, y or z."""
        steps = 2 * math.pi * np.linalg.inv(self.edges * self.peak.shape).T
        a, b, c = np.ix_(*(frequencies(size).numpy() for size in self.peak.shape))
        return np.max([abs(a * row[0] + b * row[1] + c * row[2]) for row in steps], 0)


def calibrations_of(patterns: Sequence[Pattern], device: torch.device) -> list[Calibration]:
    """A strong strain narrows a peak's autocorrelation, so each is binned only as far as the widest
    of them allows. Whole counts whose noise is about Poisson's are photons."""
    alone = []
    for pattern in patterns:
        photon, is_whole = photon_intensity(pattern), not (pattern.intensity % 1).any()
        is_photons = is_whole and abs(math.log(photon)) < _ABOUT_POISSON
        alone.append(Calibration(pattern, device, photon=1.0 if is_photons else photon))
    rates = [np.linalg.norm(np.linalg.inv(one.geometry.voxel_matrix), axis=1) for one in patterns]
    pairs = list(zip(alone, rates, strict=True))
    width = max(
        (one.peak.autocorrelation.extent * one.grid.voxel / rate).max() for one, rate in pairs
    )
    return [
        Calibration(one.pattern, device, photon=one.photon, extent=tuple(np.ceil(width * rate)))
        if max(one.grid.factors) > 1
        else one
        for one, rate in pairs
    ]


def common_voxel(reflections: Sequence[Reflection]) -> float:
    """The edge of cubes that resolve nearly all the light of every peak."""
    needed, finest, sides = [], [], []
    for one in reflections:
        light = one.peak.signal.cpu().numpy()
        reach = np.quantile(one.reach(), _SHARE, weights=light, method="inverted_cdf")
        needed.append(math.pi / (_ROOM * max(reach, 1e-9)))
        finest.append(1 / np.linalg.norm(np.linalg.inv(one.edges), axis=1).max())
        volume = one.peak.even_volume * abs(np.linalg.det(one.edges))
        sides.append(volume ** (1 / 3))
    coarsest = min(min(needed), 2 * min(finest))
    return float(max(coarsest, _FINEST * min(finest), np.median(sides) / _LONGEST_SIDE))
