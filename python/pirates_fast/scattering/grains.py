"""How a population of dust grains scatters light."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..common.errors import InputError, require_range

SILICATE = 1.687 + 0.030j
"""Refractive index of astronomical silicate at 750 nm (Draine 2003, ApJ 598, 1017)."""

_ANGLES_DEG = np.linspace(0, 180, 361)
_RADII_PER_DECADE = 48


@dataclass(frozen=True, eq=False)
class Grains:
    """Albedo and scattering matrix, with Bohren and Huffman's signs and any normalisation."""

    albedo: float
    angle_deg: np.ndarray  # (angles,), rising from 0 to 180
    matrix: np.ndarray  # (4, angles): S11, S12, S33, S34

    @classmethod
    def from_mie(
        cls,
        wavelength: float = 750e-9,
        index: complex = SILICATE,
        min_radius: float = 1e-9,
        max_radius: float = 300e-9,
        slope: float = -3.5,
    ) -> "Grains":
        """Spheres with dn/da ∝ a^slope. Lengths are in metres."""
        require_range("the wavelength in metres", wavelength, 1e-8, 1e-1)
        require_range("the largest grain radius in wavelengths", max_radius / wavelength, 1e-6, 20)
        if not 0 < min_radius < max_radius:
            raise InputError("the smallest grain radius must lie between 0 and the largest")
        # Size parameters lie on one fixed ladder, so that populations share their Mie sums.
        low, high = _RADII_PER_DECADE * np.log10(
            2 * np.pi * np.array([min_radius, max_radius]) / wavelength
        )
        rungs = np.arange(round(low), round(high) + 1)
        widths = np.minimum(rungs + 0.5, high) - np.maximum(rungs - 0.5, low)
        sizes = 10.0 ** (rungs / _RADII_PER_DECADE)
        numbers = widths * sizes ** (slope + 1)
        matrices, efficiencies = zip(*(_sphere(complex(index), x) for x in sizes), strict=True)
        extinction, scattering = (numbers * sizes**2) @ np.array(efficiencies)
        matrix = np.tensordot(numbers, np.array(matrices), 1)
        return cls(min(scattering / extinction, 1.0), _ANGLES_DEG, matrix)

    def phase_table(self, bins: int = 2048) -> np.ndarray:
        """The matrix (bins, 4) in even bins of sin(angle / 2), with S11 per steradian."""
        half_sine = (np.arange(bins) + 0.5) / bins
        angle_deg = np.degrees(2 * np.arcsin(half_sine))
        table = np.stack([np.interp(angle_deg, self.angle_deg, row) for row in self.matrix], 1)
        return table / (table[:, 0] @ (8 * np.pi * half_sine / bins))


@lru_cache(maxsize=4096)
def _sphere(index: complex, size: float) -> tuple[np.ndarray, tuple[float, float]]:
    """One sphere's matrix, and its extinction and scattering efficiencies."""
    import miepython

    index = complex(index.real, -abs(index.imag))  # miepython's sign for absorption
    matrix = miepython.phase_matrix(index, size, np.cos(np.radians(_ANGLES_DEG)), norm="wiscombe")
    extinction, scattering, _, _ = miepython.efficiencies_mx(index, size)
    return matrix[[0, 0, 2, 2], [0, 1, 2, 3]], (extinction, scattering)
