"""What the data say, to first order, of light that a fitted sky lacks."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..likelihood.likelihood import Response
from .curvature import Curvature
from .model import Model

_REACH = 0.015  # of the flux: first order must hold for so much light, which it cannot at a null


class Gain(NamedTuple):
    """Of k kinds of added light."""

    changes: Tensor  # (rows, k), in units of the noise
    amounts: Tensor  # the likeliest of each, if it is added alone
    errors: Tensor

    @property
    def sigmas(self) -> Tensor:
        return self.amounts / self.errors


class Survey:
    """All the model's unknowns are free to make up for what is added."""

    @torch.no_grad()
    def __init__(
        self, model: Model, visibilities: Tensor, response: Response, curvature: Curvature
    ) -> None:
        """From a fit's own `response` and `curvature`, which serve unless it is near a null."""
        reach = max(_REACH, model.likelihood.noise.missed_visibility)
        if model.likelihood.observables.leg_powers(visibilities).min() < (2 * reach) ** 2:
            response = Response(model.likelihood, visibilities, packed=True, reach=reach)
            curvature = Curvature(model.jacobian(response), curvature.rows.dtype == torch.float64)
        self.response, self._curvature, self._points = response, curvature, len(model.points)
        self._unknowns, rows = model.get(), curvature.rows
        # What the sky would miss if its unknowns were at their priors' means.
        missed = rows @ self._unknowns.to(rows) - response.residuals
        self._data = curvature.marginalised(missed[:, None])[:, 0]

    def gain(self, lights: Tensor) -> Gain:
        """From adding each of these (k, planes, points)."""
        changes = self._curvature.marginalised(self.response(lights))
        powers = changes.square().sum(0) + 1e-12
        return Gain(changes, self._data @ changes / powers, powers.rsqrt())

    def evidence_for(self, lights: Tensor) -> float:
        """The most that the cost could fall if random amounts of all these were added, with a
        common spread from a third to thirty."""
        changes = self.gain(lights).changes
        powers, axes = torch.linalg.eigh(changes.T @ changes)
        variances, pulls = torch.logspace(-1, 3, 9)[:, None], self._data @ changes @ axes
        gains = variances * powers.clamp(min=0)
        return float((variances * pulls**2 / (1 + gains) - gains.log1p()).sum(1).max())

    def matched_filter(self) -> Tensor:
        """The complex weights w (points,) with which light V in Stokes I has the significance
        Re Σ w V, over its own error."""
        curvature, residuals = self._curvature, self.response.residuals.to(self._curvature.rows)
        gradient = residuals @ curvature.rows + self._unknowns
        step = curvature.covariance(gradient[:, None])[:, 0]
        left = residuals - curvature.rows @ step.to(residuals)
        with torch.enable_grad():
            light = torch.zeros(1, 1, self._points, dtype=torch.complex64).requires_grad_()
            total = -left.float() @ self.response(light)[:, 0]
            return torch.autograd.grad(total, light)[0][0, 0].conj().resolve_conj()
