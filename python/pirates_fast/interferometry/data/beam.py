"""The resolving beam of a set of baselines."""

from typing import NamedTuple

import numpy as np

from .observation import Coverage

_LONGEST = 10.0  # the most by which it is drawn out, if the baselines lie in a line


class Beam(NamedTuple):
    """The Gaussian that has the curvature of the dirty beam's peak. Widths are FWHM."""

    major_mas: float
    minor_mas: float
    angle_deg: float  # of the major axis, east of north


def beam_of(coverage: Coverage) -> Beam:
    legs = np.concatenate([samples.legs.reshape(-1, 2) for samples in coverage.blocks.values()])
    powers, axes = np.linalg.eigh(legs.T @ legs / len(legs))
    major, minor = np.sqrt(2 * np.log(2) / powers.clip(powers[1] / _LONGEST**2)) / np.pi
    return Beam(float(major), float(minor), float(np.degrees(np.arctan2(*axes[:, 0])) % 180))
