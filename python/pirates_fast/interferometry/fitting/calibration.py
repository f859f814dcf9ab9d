"""The likelihood of Stokes I, whose errors are mostly those of calibration.

Measurement i has the variance s² σᵢ² + φ² gᵢ², where the floor φ is an error of the visibilities
and gᵢ is the response to it. The channels of one baseline or triangle at one time also share an
error τ: a factor on V², or an offset of the phase. A spectrum of many channels may also ripple,
by ρ/k in its k-th cosine. Each block's s, φ, τ and ρ are fitted.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...ops.fringes import Fringes
from ..data.observation import Observation
from .likelihood import Likelihood, Loss, student_t
from .shared_errors import Sharing, Spectra

_FIRST = 1.1, 3e-3, 0.02, 3e-3  # s, φ, τ and ρ, from which each fit of them starts
_MOST = 30.0, 0.3, 1.0, 0.03
_NONE = 1e-6


class FittedErrors(NamedTuple):
    """Of one block. Phases are in radians."""

    scale: float  # on the stated errors
    floor: float  # the median of what is added to them in quadrature
    shared: float  # by the channels of one spectrum; for V² it is relative
    ripple: float  # likewise, in its slowest cosine


class CalibrationLikelihood(Likelihood):
    def __init__(
        self, observation: Observation, errors: np.ndarray, fringes: Fringes, loss: Loss = student_t
    ) -> None:
        super().__init__(observation, errors, fringes, torch.device("cpu"), loss)
        blocks = observation.coverage.blocks
        self._spectra = [Spectra(blocks[name]) for name in self.slices]
        self.spectrum_count = sum(len(each.sizes) for each in self._spectra)
        self._exposure = torch.ones_like(self.errors)
        self.fitted = dict.fromkeys(self.slices, FittedErrors(1.0, 0.0, 0.0, 0.0))
        self._sharing: list[Sharing] = []
        # Models are compared by this likelihood, so what a triangle counts for is not fitted.
        for each in self._triangles:
            self.counts[each.rows] = min(1, each.rank / len(each.rows))

    def residuals(self, predicted: Tensor) -> Tensor:
        return self._unshared(super().residuals(predicted))

    def whitened(self, changes: Tensor) -> Tensor:
        """What small changes (..., n) of the predictions do to the residuals."""
        changes = changes / self.sigma
        return self._unshared(self.whitening(changes) if self.whitening else changes)

    def _unshared(self, residuals: Tensor) -> Tensor:
        parts = zip(self._sharing, self.slices.values(), strict=False)
        white = [sharing(residuals[..., part]) for sharing, part in parts]
        return torch.cat(white, -1) if white else residuals

    @property
    def normalisation(self) -> float:
        """The part of −2 log L that depends on the errors alone."""
        parts = zip(self._sharing, self.slices.values(), strict=False)
        volume = sum(sharing.volume * self.counts[part].mean() for sharing, part in parts)
        return float(2 * self.counts @ (self.sigma / self.errors).log() + volume)

    def fit_noise(self, predicted: Tensor, leg_powers: Tensor, least: float, excess: bool) -> None:
        differences = self.differences(predicted.detach())
        # A factor on the data, not the model, would let a fit gain by shrinking all its V².
        self._exposure = torch.where(self.is_phase, 1, predicted.detach().clamp(0, 1))
        of_phases = (1 / (leg_powers + 1e-12)).sum(0)
        responses = torch.where(self.is_phase, of_phases, 4 * (self._exposure + least**2))
        # New objects, since a copy of this likelihood may hold the old ones.
        self.sigma, self.fitted, self._sharing, self.floor = self.sigma.clone(), {}, [], least
        for (name, part), each in zip(self.slices.items(), self._spectra, strict=True):
            scale, floor, shared, ripple = 1.0, least, 0.0, 0.0
            if excess:
                scale, floor, shared, ripple = self._likeliest(part, each, differences, responses)
            floors = floor * responses[part].sqrt()
            self.sigma[part] = torch.hypot(scale * self.errors[part], floors)
            exposure = self._exposure[part] / self.sigma[part]
            self._sharing.append(Sharing(each, exposure, shared, ripple))
            ripple *= bool(each.cosines.shape[1])
            self.fitted[name] = FittedErrors(scale, float(floors.median()), shared, ripple)

    def _likeliest(
        self, part: slice, each: Spectra, differences: Tensor, responses: Tensor
    ) -> list[float]:
        from scipy.optimize import minimize

        differences, responses, variances, exposure = (
            x[part].double() for x in (differences, responses, self.errors**2, self._exposure)
        )

        @torch.enable_grad()
        def cost(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
            x = torch.tensor(logarithms, requires_grad=True)
            scale, floor, shared, ripple = x.exp()
            sigma = (scale**2 * variances + floor**2 * responses).sqrt()
            sharing = Sharing(each, exposure / sigma, shared, ripple)
            total = (student_t(sharing(differences / sigma)) + 2 * sigma.log()).sum()
            total = (total + sharing.volume) / math.sqrt(len(sigma))
            return total.item(), torch.autograd.grad(total, x)[0].numpy()

        bounds = np.log([(1, max(self.floor, _NONE), _NONE, _NONE), _MOST]).T
        options = {"maxfun": 30, "ftol": 1e-6, "gtol": 1e-2}
        first = np.log(_FIRST).clip(*bounds.T)
        found = minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return np.exp(found.x).tolist()
