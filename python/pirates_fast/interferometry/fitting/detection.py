"""Whether the data demand any light beyond the star.

About a fit that lacks it, faint dust changes the data linearly, so the evidence for dust of any
amplitude is exact, with the star, its companions and the instrument marginalised. The trial dust is
a fixed Gaussian field, which unlike a network's image has never seen the noise. Without dust, twice
the logarithm of the best evidence ratio is at most χ² of one degree of freedom.
"""

import math
from collections.abc import Sequence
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
_SURFACES = (
    0,
    5e-4,
    1.5e-3,
    4e-3,
    0.01,
    0.03,
)  # the σ of the star's modes of Q and U that are tried
_TRIAL_MODES = 200  # the best measured ones
_LENGTH = 1.5  # of the trial field, in cells
_REACH = 5.0  # cells from the limb, where the trial field has fallen to half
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
        surface = unknowns.columns(star.polarisation) if objective.planes == 3 else slice(0)
        of_surface = rows[:, surface] / (star.polarisation.spread or 1)
        rows[:, surface] = 0
        self._factor, self._pixels = factorised(rows @ rows.T), linear.pixels
        self._data = self._whitened(data[:, None])[:, 0]
        self._axes, self._strengths, _ = torch.linalg.svd(self._whitened(of_surface), False)
        self._surface = star.polarisation.spread
        radius, self._pattern = polar_maps(self._grid.axis)
        self._beyond = radius - star.limb_diameter_mas.item() / 2 / self._grid.cell_mas
        middle = torch.tensor(_RINGS)[:, None, None]
        rings = (-0.5 * ((self._beyond - middle) / (0.25 * middle + 0.4)) ** 2).clamp(-30).exp()
        self._rings = rings * (self._beyond > 0) + 1e-20

    def polarised(self, dust: Tensor | None = None) -> float | None:
        """The significance of Qφ beyond the star.

        It is also sought on `dust`, an image (n, n) that must owe nothing to the polarised data.
        """
        if self._objective.planes == 1:
            return None
        responses = self._azimuthal()
        trials = [self._round_trial(responses)]
        if dust is not None:
            envelope = dust.cpu() * (self._beyond > 0)
            trials.append(self._trial(responses, envelope, torch.ones_like(envelope)[None]))
        return self._significance(trials, _SURFACES)

    def unpolarised(self) -> float | None:
        """The same of Stokes I."""
        if not self._objective.observation.coverage.within(INTENSITY_BLOCKS).any():
            return None
        return self._significance([self._round_trial(self._pixels[:, 0])], [self._surface])

    def dust_limit(self) -> float:
        response, shell = self._pixels[:, 0], self._rings[_SHELL] / self._rings[_SHELL].sum()
        if self._objective.planes == 3:
            response = response + _SHELL_DEGREE * self._azimuthal()
        response = self._whitened(response.flatten(1) @ shell.view(-1, 1))[:, 0]
        response, data = (self._less_surface(x, self._surface) for x in (response, self._data))
        error = 1 / (float(response.norm()) + 1e-9)
        limit = max(0.0, float(response @ data) * error**2) + THRESHOLD * error
        return limit / (1 + limit)

    def _azimuthal(self) -> Tensor:
        return (self._pixels[:, 1:] * self._pattern).sum(1)

    def companion(self) -> Companion | None:
        """The point of light that would help most, if it is significant."""
        responses = self._whitened(self._pixels[:, 0].flatten(1))
        responses, data = (self._less_surface(x, self._surface) for x in (responses, self._data))
        norms = responses.norm(dim=0) + 1e-9
        apart = self._beyond.flatten() > 0.5 / CELL_PER_RESOLUTION
        scores = data @ responses / norms * apart
        if scores[best := int(scores.argmax())] < COMPANION_THRESHOLD:
            return None
        row, column = divmod(best, self._grid.size)
        east, north = float(self._grid.east[0, column]), float(self._grid.north[row])
        return Companion(east, north, min(1, float(scores[best] / norms[best])))

    def _whitened(self, columns: Tensor) -> Tensor:
        """So that noise and the freedom of star and instrument have unit variance together."""
        return torch.linalg.solve_triangular(self._factor, columns.double(), upper=False)

    def _less_surface(self, whitened: Tensor, spread: float) -> Tensor:
        """The same again for the polarisation of the star's surface, under this prior."""
        shrink = self._axes * (1 - (1 + (spread * self._strengths) ** 2).rsqrt())
        return whitened - shrink @ (self._axes.T @ whitened)

    def _round_trial(self, responses: Tensor) -> Tensor:
        envelope = (self._beyond > 0) / (1 + (self._beyond / _REACH) ** 2)
        return self._trial(responses, envelope, self._rings * _RING_SHARE**0.5)

    def _trial(self, responses: Tensor, envelope: Tensor, shapes: Tensor) -> Tensor:
        """What a random field and random amounts of these shapes, under an envelope, do to the data
        (rows, modes). `responses` are those of the plane that they lie in."""
        waves, spectrum = cosine_modes(self._grid.size // 2 + self._grid.size % 2, _LENGTH, 2)
        waves, responses = waves[: self._grid.size], responses * envelope
        field = (waves.T @ responses @ waves * spectrum).flatten(1)
        trial = self._whitened(torch.cat([field, responses.flatten(1) @ shapes.flatten(1).T], 1))
        trial = trial / (trial.norm() + 1e-300)
        if trial.shape[1] > len(trial):
            strengths, modes = torch.linalg.eigh(trial @ trial.T)
            return (modes * strengths.clamp(min=0).sqrt())[:, -_TRIAL_MODES:]
        return trial @ torch.linalg.eigh(trial.T @ trial)[1][:, -_TRIAL_MODES:]

    def _significance(self, trials: Sequence[Tensor], surfaces: Sequence[float]) -> float:
        """From the best evidence with any amount of one of the trials, and the best without."""
        without, with_dust = [], []
        for surface in surfaces:
            gains = (surface * self._strengths) ** 2
            without.append(float(_evidence((self._data @ self._axes) ** 2, gains)))
            for trial in trials:
                data, left = (self._less_surface(x, surface) for x in (self._data, trial))
                variances, modes = torch.linalg.eigh(left.T @ left)
                variances = variances.clamp(min=1e-12 * float(variances[-1]) + 1e-300)
                amounts = torch.logspace(-2, 6, 65).double()[:, None] * variances / variances[-1]
                evidence = _evidence((data @ left @ modes) ** 2 / variances, amounts)
                with_dust.append(without[-1] + float(evidence.max()))
        return math.sqrt(max(0, max(with_dust) - max(without)))


def _evidence(powers: Tensor, gains: Tensor) -> Tensor:
    """Twice the logarithm of the evidence for modes with these variances over the noise's."""
    return (powers * gains / (1 + gains) - gains.log1p()).sum(-1)
