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

from ..models.cells import CELL_PER_RESOLUTION, polar_maps
from ..models.companion import Companion
from ..models.fields import cosine_modes
from ..models.star import Star
from .jacobian import jacobian
from .objective import Objective
from .unknowns import Unknowns

THRESHOLD = 3.0  # σ; chance passes it less than 0.3% of the time
COMPANION_THRESHOLD = 5.0  # σ; the field has some 500 independent places
MOST_COMPANIONS = 2
NEAREST = 0.5  # λ/B from the limb; a nearer point passes for the star's own shape
_SURFACES = 0, 5e-4, 1.5e-3, 4e-3, 0.01, 0.03  # the σ of the star's modes of Q and U that are tried
_TRIAL_MODES = 144  # random mixtures, in which the best measured ones prevail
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


class _Nuisance:
    """Unknowns of unit variance, which change the data by `columns` (rows, k)."""

    def __init__(self, columns: Tensor) -> None:
        powers, mixing = torch.linalg.eigh(columns.T @ columns)
        self.powers, self.axes = powers.clamp(min=0), columns @ mixing

    def whitened(self, columns: Tensor, spread: float = 1.0) -> Tensor:
        """So that the noise and these unknowns, at this spread, have unit variance together."""
        root = (1 + spread**2 * self.powers).sqrt()
        shrink, axes = (self.axes * spread**2 / (root + root**2)).to(columns), self.axes.to(columns)
        return torch.addmm(columns, shrink, axes.T @ columns, alpha=-1)


class ExcessLight:
    """Tests for more light than a fitted sky has, with its environment held as it is."""

    def __init__(self, objective: Objective, weights: Tensor | None = None) -> None:
        self._objective, self._grid = objective, objective.fit_grid
        unknowns = Unknowns(objective, without=objective.sky.on_pixels)
        star = next(objective.sky.each(Star))
        radius, pattern = polar_maps(self._grid.axis.to(self._grid.device))

        def intensity_and_azimuthal(pixels: Tensor) -> Tensor:
            if objective.planes == 1:
                return pixels
            i, q, u = pixels.unbind(1)
            return torch.stack([i, torch.addcmul(q * pattern[0], u, pattern[1])], 1)

        linear = jacobian(objective, unknowns, intensity_and_azimuthal, weights)
        assert linear.pixels is not None
        rows, self._pixels = linear.rows.double(), linear.pixels
        data = rows @ unknowns.get().double() - linear.residuals
        surface = unknowns.columns(star.polarisation) if objective.planes == 3 else slice(0, 0)
        self._rest = _Nuisance(torch.cat([rows[:, : surface.start], rows[:, surface.stop :]], 1))
        self._data, self._spread = self._rest.whitened(data[:, None]), star.polarisation.spread
        self._surface = _Nuisance(self._rest.whitened(rows[:, surface] / (self._spread or 1)))
        limb = star.limb_diameter_mas.detach() / 2 / self._grid.cell_mas
        self._beyond = (radius - limb).to(unknowns.device)
        middle = self._beyond.new_tensor(_RINGS)[:, None, None]
        rings = (-0.5 * ((self._beyond - middle) / (0.25 * middle + 0.4)) ** 2).clamp(-30).exp()
        self._rings = rings * (self._beyond > 0) + 1e-20

    def polarised(self, dust: Tensor | None = None) -> float | None:
        """The significance of Qφ beyond the star; or on `dust`, an image (n, n) that must owe
        nothing to the polarised data."""
        if self._objective.planes == 1:
            return None
        if dust is None:
            return self._significance(self._round_trial(self._pixels[:, 1]), _SURFACES)
        envelope = dust.to(self._beyond) * (self._beyond > 0)
        trial = self._trial(self._pixels[:, 1], envelope, torch.ones_like(envelope)[None])
        return self._significance(trial, _SURFACES)

    def unpolarised(self) -> float | None:
        """The same of Stokes I."""
        if not self._objective.observation.coverage.has_stokes_i:
            return None
        return self._significance(self._round_trial(self._pixels[:, 0]), [self._spread])

    def dust_limit(self) -> float:
        shell = self._rings[_SHELL] / self._rings[_SHELL].sum()
        light = shell * shell.new_tensor([1, _SHELL_DEGREE])[: self._pixels.shape[1], None, None]
        response, data = self._whitened(self._pixels.flatten(1) @ light.view(-1, 1))
        norm, pull = torch.stack([response.norm(), data @ response[:, 0]]).tolist()
        error = 1 / (norm + 1e-9)
        limit = max(0.0, pull * error**2) + THRESHOLD * error
        return limit / (1 + limit)

    def companion(self) -> Companion | None:
        """The point of light that would help most, if it is significant."""
        responses, data = self._whitened(self._pixels[:, 0].flatten(1))
        norms = responses.norm(dim=0) + 1e-9
        apart = self._beyond.flatten() > NEAREST / CELL_PER_RESOLUTION
        scores = data @ responses / norms * apart
        if scores[best := int(scores.argmax())] < COMPANION_THRESHOLD:
            return None
        row, column = divmod(best, self._grid.size)
        east, north = float(self._grid.east[0, column]), float(self._grid.north[row])
        return Companion(east, north, min(1, float(scores[best] / norms[best])))

    def _whitened(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """These and the data, against the noise and all the freedom of star and instrument."""
        data = self._surface.whitened(self._data, self._spread)[:, 0].to(columns)
        return self._surface.whitened(self._rest.whitened(columns), self._spread), data

    def _round_trial(self, responses: Tensor) -> Tensor:
        envelope = (self._beyond > 0) / (1 + (self._beyond / _REACH) ** 2)
        return self._trial(responses, envelope, self._rings * _RING_SHARE**0.5)

    def _trial(self, responses: Tensor, envelope: Tensor, shapes: Tensor) -> Tensor:
        """What a random field and random amounts of these shapes, under an envelope, do to the data
        (rows, modes). `responses` are those of the plane that they lie in."""
        size = self._grid.size
        waves, spectrum = (x.to(envelope) for x in cosine_modes((size + 1) // 2, _LENGTH, 2))
        waves, responses = waves[:size], responses * envelope
        field = ((responses @ waves).mT @ waves * spectrum).flatten(1)
        trial = self._rest.whitened(
            torch.cat([field, responses.flatten(1) @ shapes.flatten(1).T], 1)
        )
        trial = trial / (trial.norm() + 1e-30)
        shape, random = (
            (len(trial), min(_TRIAL_MODES, *trial.shape)),
            torch.Generator().manual_seed(0),
        )
        mixtures = trial.T @ torch.randn(shape, generator=random).to(trial)
        return (trial @ torch.linalg.qr(mixtures)[0]).double()

    def _significance(self, trial: Tensor, spreads: Sequence[float]) -> float:
        """From the best evidence with any amount of the trial, and the best without; each under
        the best of these `spreads` for the polarisation of the star's surface."""
        both, variances = torch.cat([trial, self._data], 1), trial.new_tensor(spreads)[:, None] ** 2
        shared, gains = self._surface.axes.T @ both, variances * self._surface.powers
        explained = shared.T * (variances / (1 + gains))[:, None] @ shared
        without, left = explained[:, -1, -1] - gains.log1p().sum(1), both.T @ both - explained
        powers, modes = torch.linalg.eigh(left[:, :-1, :-1])
        powers = powers.maximum(1e-12 * powers[:, -1:] + 1e-300)[:, None]
        gains = torch.logspace(-2, 6, 65).to(powers)[:, None] * powers / powers[..., -1:]
        pulls = (left[:, -1:, :-1] @ modes) ** 2 / powers
        with_dust = without + (pulls * gains / (1 + gains) - gains.log1p()).sum(-1).amax(1)
        return math.sqrt(max(0, float(with_dust.max() - without.max())))
