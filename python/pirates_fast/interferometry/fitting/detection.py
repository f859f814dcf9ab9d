"""Whether the data demand any light beyond the star.

About a fit that lacks it, faint dust changes the data linearly, so the evidence for dust of any
amplitude is exact, with the star, its companions and the instrument marginalised. The trial dust is
a fixed Gaussian field, which unlike a network's image has never seen the noise. Without dust, twice
the logarithm of the best evidence ratio is at most χ² of one degree of freedom.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.observation import INTENSITY_BLOCKS
from ..models.companion import Companion
from ..models.dirty_maps import CELL_PER_RESOLUTION, polar_maps
from ..models.fields import cosine_modes
from ..models.star import Star
from .jacobian import jacobian
from .objective import Objective
from .posterior import Unknowns, factorised

THRESHOLD = 3.0  # σ; chance passes it less than 0.3% of the time
COMPANION_THRESHOLD = 5.0  # σ; the field has some 500 independent places
_SURFACE_POLARISATION = (
    0.006  # σ of each of the star's modes: a spot of 6% of its flux, 10% polarised
)
_LENGTH = 1.5  # of the trial field, in cells
_REACH = 7.0  # cells from the limb, where the trial field has fallen to half
_RINGS = (1.0, 2.0, 3.5, 5.5, 8.0)  # cells from the limb; round dust is the commonest kind
_RING_SHARE = 0.5  # of the trial field's variance
_SHELL, _SHELL_DEGREE = 2, 0.15  # which ring an upper limit is for, and its polarisation


@dataclass(frozen=True)
class Detection:
    """Significances are in σ, and None where the data lack the blocks to test."""

    polarised: float | None
    unpolarised: float | None
    dust_limit: float  # the largest share of the flux that a smooth shell could have, at 3σ

    @property
    def detected(self) -> bool:
        """Whether there is polarised light from beyond the star."""
        return (self.polarised or 0) >= THRESHOLD

    @property
    def demands_light(self) -> bool:
        """Whether there is any light from beyond the star."""
        return self.detected or (self.unpolarised or 0) >= THRESHOLD


class ExcessLight:
    """Tests for more light than a fitted sky has, with its environment held as it is."""

    def __init__(self, objective: Objective, weights: Tensor | None = None) -> None:
        self._objective, self._grid = objective, objective.fit_grid
        unknowns = Unknowns(objective, without=objective.sky.on_pixels)
        star = next(objective.sky.each(Star))
        linear = jacobian(objective, unknowns.tensors, True, weights)
        assert linear.pixels is not None
        rows, data = linear.rows, linear.rows @ unknowns.get() - linear.residuals
        if objective.planes == 3:
            surface = unknowns.columns(star.polarisation)
            rows[:, surface] *= _SURFACE_POLARISATION / star.polarisation.spread
        self._factor, self._pixels = factorised(rows @ rows.T), linear.pixels
        self._data = self._whitened(data[:, None])[:, 0]
        radius, self._pattern = polar_maps(self._grid.axis)
        self._beyond = radius - star.limb_diameter_mas.item() / 2 / self._grid.cell_mas
        middle = torch.tensor(_RINGS)[:, None, None]
        rings = (-0.5 * ((self._beyond - middle) / (0.25 * middle + 0.4)) ** 2).clamp(-30).exp()
        self._rings = rings * (self._beyond > 0) + 1e-20

    def polarised(self) -> float | None:
        """The significance of Qφ beyond the star."""
        return self._significance(self._azimuthal()) if self._objective.planes == 3 else None

    def unpolarised(self) -> float | None:
        """The same of Stokes I."""
        is_seen = self._objective.observation.coverage.within(INTENSITY_BLOCKS).any()
        return self._significance(self._pixels[:, 0]) if is_seen else None

    def dust_limit(self) -> float:
        response, shell = self._pixels[:, 0], self._rings[_SHELL] / self._rings[_SHELL].sum()
        if self._objective.planes == 3:
            response = response + _SHELL_DEGREE * self._azimuthal()
        response = self._whitened(response.flatten(1) @ shell.view(-1, 1))[:, 0]
        error = 1 / (float(response.norm()) + 1e-9)
        limit = max(0.0, float(response @ self._data) * error**2) + THRESHOLD * error
        return limit / (1 + limit)

    def _azimuthal(self) -> Tensor:
        return (self._pixels[:, 1:] * self._pattern).sum(1)

    def companion(self) -> Companion | None:
        """The point of light that would help most, if it is significant."""
        responses = self._whitened(self._pixels[:, 0].flatten(1))
        norms = responses.norm(dim=0) + 1e-9
        apart = self._beyond.flatten() > 0.5 / CELL_PER_RESOLUTION
        scores = self._data @ responses / norms * apart
        if scores[best := int(scores.argmax())] < COMPANION_THRESHOLD:
            return None
        row, column = divmod(best, self._grid.size)
        east, north = float(self._grid.east[0, column]), float(self._grid.north[row])
        return Companion(east, north, min(1, float(scores[best] / norms[best])))

    def _whitened(self, columns: Tensor) -> Tensor:
        """So that noise and the bare star's freedom have unit variance together."""
        return torch.linalg.solve_triangular(self._factor, columns.double(), upper=False)

    def _significance(self, responses: Tensor) -> float:
        """Of dust in the plane that has these responses (rows, n, n)."""
        envelope = (self._beyond > 0) / (1 + (self._beyond / _REACH) ** 2)
        cells = math.ceil(self._grid.size / 2)
        waves, spectrum = cosine_modes(cells, _LENGTH, per_cell=2)
        waves = waves[: self._grid.size]
        field = (waves.T @ (responses * envelope) @ waves * spectrum).flatten(1)
        round_ones = responses.flatten(1) @ (self._rings * envelope).flatten(1).T
        trial = self._whitened(torch.cat([field, round_ones * _RING_SHARE**0.5], 1))
        strengths, modes = torch.linalg.eigh(trial.T @ trial)
        strengths = strengths.clamp(min=1e-12 * float(strengths[-1]) + 1e-300)
        powers = (self._data @ trial @ modes) ** 2 / strengths
        gains = torch.logspace(-2, 6, 65).double()[:, None] * strengths / strengths[-1]
        evidence = (powers * gains / (1 + gains) - gains.log1p()).sum(1)
        return math.sqrt(max(0, float(evidence.max())))
