"""The one likelihood: Student's t, about errors that allow for nulls and for excess noise.

Measurement i has the variance s² (σᵢ² + σ_V² gᵢ²), where gᵢ is how much it responds to an error in
the visibilities: as 1/|V| for ratios and phases. σ_V and each block's s are fitted. A phase that
repeats others counts for that much less.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...ops.fringes import Fringes
from ...ops.sky_twin import chords, student_loss
from ..data.correlation import is_correlated
from ..data.observation import PHASE_BLOCKS, Observation
from .redundancy import Closures, Triangles
from .whitening import Whitening

Loss = Callable[[Tensor], Tensor]
"""From residuals in units of their errors to the cost of each, in units of χ²."""

_TAIL = 9.0  # ν
_FLOORS = np.logspace(-5, -1, 13).tolist()  # the σ_V that are tried
_RUNG_COST = 1.0  # χ² that each step up that ladder must gain
_TRUST = 10.0  # the stated errors count as so many measurements of their own size
_CLIP = 3.5  # no residual counts for more errors than this towards the noise
SLACK = 3.0  # standard deviations of χ² by which a sky that explains the data may miss them
MEDIAN_CHI2 = 0.4549  # of one degree of freedom


def student_t(residuals: Tensor) -> Tensor:
    """Like χ² for small residuals, but growing only as a logarithm for outliers."""
    return student_loss(residuals, _TAIL)


TAILS: dict[Loss, float] = {student_t: _TAIL, torch.square: 1e8}
"""The losses that the sky's kernel has, by their ν."""


def chance_chi2(count: float) -> float:
    """The χ²/N of so many numbers, up to which a sky explains them."""
    return 1 + SLACK * math.sqrt(2 / count)


class Likelihood:
    """Called on predictions (..., n), it gives −2 log L, up to terms that they do not change."""

    def __init__(
        self,
        observation: Observation,
        errors: np.ndarray,
        fringes: Fringes,
        device: torch.device,
        loss: Loss = student_t,
    ) -> None:
        coverage, correlation = observation.coverage, observation.correlation
        self.loss, self.slices = loss, coverage.slices
        self.closures = Closures(fringes, self.slices.values())
        sizes = torch.tensor([part.stop - part.start for part in self.slices.values()])
        self._blocks = torch.eye(len(sizes)).repeat_interleave(sizes, 1).to(device)
        self.values, self.errors = (
            torch.from_numpy(x).float().to(device) for x in (observation.values, errors)
        )
        self.is_phase = torch.tensor(fringes.is_phase, device=device)
        self.analysed = torch.tensor(fringes.analysed[fringes.legs[0]], device=device)
        self.whitening = None if correlation is None else Whitening(correlation, device)
        alone = np.ones(len(errors), bool) if correlation is None else ~is_correlated(correlation)
        phases = (np.flatnonzero(coverage.within([name]) & alone) for name in PHASE_BLOCKS)
        self._triangles = [Triangles(self.closures.design, rows) for rows in phases if len(rows)]
        self.forget_noise()

    def forget_noise(self) -> None:
        """Take the errors as they are stated."""
        self.sigma = self.errors  # as the fit now takes them
        self.counts = torch.ones_like(self.errors)  # how much of an independent number each is
        self.scales = torch.ones_like(self.errors)  # s
        self.floor = 0.0  # σ_V

    def __call__(self, predicted: Tensor, noise: Tensor | None = None) -> Tensor:
        """`noise` is added to the residuals."""
        residuals = self.residuals(predicted)
        return (self.counts * self.loss(residuals if noise is None else residuals + noise)).sum(-1)

    def differences(self, predicted: Tensor) -> Tensor:
        """Model minus data. A phase's is the chord, which has no jump at ±π."""
        return chords(predicted - self.values, self.is_phase)

    def residuals(self, predicted: Tensor) -> Tensor:
        """In units of `sigma`, and independent of each other but for `counts`."""
        residuals = self.differences(predicted) / self.sigma
        if not self.whitening:
            return residuals
        # Outliers are tamed first, or whitening would spread them over their neighbours.
        return self.whitening(_TAIL**0.5 * (residuals / _TAIL**0.5).asinh())

    def robust_weights(self, residuals: Tensor) -> Tensor:
        """The w for which Σ (w r)² has the likelihood's gradient at these residuals."""
        at = residuals.detach().abs().clamp(min=1e-3).requires_grad_()
        with torch.enable_grad():
            (slope,) = torch.autograd.grad(self.loss(at).sum(), at)
        return (self.counts * slope / (2 * at.detach())).clamp(min=0).sqrt()

    def soften(self, leg_powers: Tensor, floor: float) -> None:
        """Set σ_V, for a sky with these V² (..., 3, n) on each measurement's legs.

        A fit starts soft: a rough image has its nulls in the wrong place, and no gradient crosses
        the jump in phase there.
        """
        self.floor = floor
        self.sigma = self.scales * self._variances(leg_powers, floor).sqrt()

    def fit_noise(self, predicted: Tensor, leg_powers: Tensor, least: float, excess: bool) -> None:
        """Set σ_V to `least` or more, the counts, and with `excess` each s, by the residuals."""
        differences = self.differences(predicted.detach())
        tried = [least, *(floor for floor in _FLOORS if floor > least)]
        floors, rungs = differences.new_tensor([tried, range(len(tried))])
        variances = self._variances(leg_powers, floors[:, None])
        squares = differences**2 / variances
        scales = self._excess_variances(squares) if excess else torch.ones_like(variances)
        costs = (student_t((squares / scales).sqrt()) + (scales * variances).log()) @ self.counts
        best = int((costs + _RUNG_COST * rungs).argmin())
        self.floor, self.scales = tried[best], scales[best].sqrt()
        self.sigma = self.scales * variances[best].sqrt()
        residuals = (differences / self.sigma).clamp(-_CLIP, _CLIP)
        residuals, sigma = torch.stack([residuals, self.sigma]).cpu().numpy().astype(float)
        counts = np.ones(len(sigma), np.float32)
        for each in self._triangles:
            counts[each.rows] = 1 / each.repeats(residuals[each.rows], sigma[each.rows])
        self.counts = torch.from_numpy(counts).to(self.counts.device)

    def allow_for_fitting(self, leverages: Tensor) -> None:
        """Raise any excess noise by the share of it that the fit's unknowns have absorbed."""
        self.scales = self.scales.clone()
        for part in self.slices.values():
            left = (1 - leverages[part].sum() / self.counts[part].sum()).clamp(min=0.25)
            self.scales[part] /= torch.where(self.scales[part] > 1, left.sqrt(), 1)

    def adopt_noise(self, other: "Likelihood", leg_powers: Tensor) -> None:
        """Take another fit's noise, where it is the lower."""
        self.scales, self.counts = (
            self.scales.minimum(other.scales),
            self.counts.maximum(other.counts),
        )
        self.soften(leg_powers, min(self.floor, other.floor))

    def _variances(self, leg_powers: Tensor, floor: float | Tensor) -> Tensor:
        inverse = 1 / (leg_powers + 1e-12)
        relative = floor**2 * torch.where(self.is_phase, inverse.sum(-2), inverse[..., 0, :])
        # A differential is in error by that share of itself, and V² by twice that share.
        signal = torch.where(self.is_phase, self.values, self.values - 1)
        of_differentials = relative * (signal**2 + self.errors**2) * (1 + relative)
        of_vis2 = 4 * floor**2 * (self.values.abs().clamp(max=1) + floor**2)
        of_intensity = torch.where(self.is_phase, relative, of_vis2)
        return self.errors**2 + torch.where(self.analysed, of_differentials, of_intensity)

    def _excess_variances(self, squares: Tensor) -> Tensor:
        """Each block's s², at least 1, of squared residuals (..., n) among which are outliers."""
        medians = torch.stack(
            [squares[..., part].median(-1).values for part in self.slices.values()]
        )
        variances, sizes = (medians.movedim(0, -1) / MEDIAN_CHI2).clamp(min=1), self._blocks.sum(1)
        for _ in range(3):
            totals = squares.minimum(_CLIP**2 * variances @ self._blocks) @ self._blocks.T
            variances = ((totals + _TRUST) / (sizes + _TRUST)).clamp(min=1)
        return variances @ self._blocks
