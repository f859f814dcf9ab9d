"""The outcome of a reconstruction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .image import StokesImage
from .observation import Observation

POOR_CHI2 = 3.0
"""Residuals that are typically as large as this χ²/N implies make a fit a failure."""

_MEDIAN_CHI2 = 0.4549  # of one degree of freedom


@dataclass(frozen=True, eq=False)
class Result:
    """An image, and how well it fits. Its values are those that float32 can hold."""

    image: StokesImage
    stage1: StokesImage  # before the fit: the prior's image, or the sketch
    observation: Observation
    model: np.ndarray  # the observables of `image`, computed in float64
    errors: np.ndarray  # those of the observation, or the nominal ones that stood in for them
    star_diameter_mas: float | None  # only a prior keeps the star apart
    steps: int
    backend: str
    device: str
    settings: dict[str, Any]

    @property
    def stokes(self) -> np.ndarray:
        """The cube (3, n, n), or (1, n, n) for Stokes I alone, with ΣI = 1."""
        return self.image.stokes

    @cached_property
    def residuals(self) -> np.ndarray:
        """Model minus data, in units of the errors."""
        return self.observation.residuals(self.model) / self.errors

    @property
    def chi2(self) -> float:
        """χ²/N of all measurements."""
        return float(np.mean(self.residuals**2))

    @property
    def block_chi2(self) -> dict[str, float]:
        """χ²/N of each block."""
        parts = self.observation.coverage.slices
        return {name: float(np.mean(self.residuals[part] ** 2)) for name, part in parts.items()}

    @property
    def outliers(self) -> int:
        """How many measurements lie more than 5σ from the model."""
        return int(np.count_nonzero(abs(self.residuals) > 5))

    @property
    def failure(self) -> str | None:
        """Why the image should not be trusted, if the data say so.

        The test is on each block's median residual, which a few outliers cannot sway.
        """
        for name, part in self.observation.coverage.slices.items():
            square = self.residuals[part] ** 2
            typical = np.median(square) / _MEDIAN_CHI2
            # The median of few points scatters, by about 2.3 / √N in this measure.
            if not typical <= POOR_CHI2 * (1 + 4.6 / np.sqrt(len(square))):
                return (
                    f"the image misses the {name} data by typically "
                    f"{np.sqrt(typical):.1f} times their errors"
                )
        if self.outliers > max(3, len(self.model) // 10):
            return f"the image misses {self.outliers} of {len(self.model)} points by over 5 errors"
        return None
