"""Wiener filters, from one kind of measurement to the even or the odd part of a map of dust.

Arrays have the batch last, so that sums over legs move whole rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ...ops.fringes import Fringes
from ...ops.gram import lower_gram
from .cells import CELLS, cell_centres, polar_maps

_ITERATIONS = 48  # the bundled prior learnt from maps that had converged just so far


@cache
def _modes(odd: bool) -> Tensor:
    """Images (modes, CELLS²) whose sum with unit Gaussian weights is a vague prior on dust."""
    axis = cell_centres()
    radius, _ = polar_maps(axis)
    envelope = radius**2 / (radius**2 + 1.5**2) / (1 + (radius / 8) ** 2)
    envelope = envelope * torch.sigmoid(1.5 * (14.5 - radius))
    k = torch.cartesian_prod(torch.arange(14), torch.arange(-13, 14)).float()
    k = k[((k[:, 0] > 0) | (k[:, 1] >= 0)) & (k.norm(dim=1) < 13.2)]
    phase = 2 * math.pi / CELLS * k @ torch.cartesian_prod(axis, axis).T
    spectrum = (1 + (k.norm(dim=1, keepdim=True) / 4) ** 2) ** -0.75
    return spectrum * envelope.flatten() * (phase.sin() if odd else phase.cos())


class Response:
    """What each mode adds to the fringes that these `rows` of the outputs use."""

    def __init__(self, fringes: Fringes, rows: np.ndarray, odd: bool) -> None:
        legs, signs = (table[: 3 if odd else 1, rows].T for table in (fringes.legs, fringes.signs))
        self.used, inverse = np.unique(legs, return_inverse=True)
        self.rows, self.modes = rows, _modes(odd)
        self.legs, self.signs = (
            torch.from_numpy(inverse.reshape(legs.shape)),
            torch.tensor(signs).float(),
        )
        axis = cell_centres()
        frequency = torch.tensor(fringes.frequency[fringes.point[self.used]]).float()
        phase = -2 * math.pi * frequency @ torch.cartesian_prod(axis, axis).T
        analyser = torch.tensor(fringes.analyser[:, self.used].T).float()
        patterns = torch.cat([torch.ones(1, CELLS**2), polar_maps(axis)[1].flatten(1)])
        self.mixture = torch.cat([~analyser.any(1, keepdim=True), analyser], 1)
        waves = (phase.sin() if odd else phase.cos()) * (self.mixture @ patterns)
        self.spectra, self.fluxes = waves @ self.modes.T, patterns @ self.modes.T

    def over_legs(self, per_fringe: Tensor, signs: Tensor | None = None) -> Tensor:
        return torch.nn.functional.embedding_bag(
            self.legs, per_fringe.contiguous(), mode="sum", per_sample_weights=signs
        )


class Wiener:
    """For `data` and `errors` (batch, rows); the rest are (batch, fringes). `strength` is each data
    set's signal-to-noise ratio."""

    def __init__(
        self,
        response: Response,
        data: Tensor,
        errors: Tensor,
        doubt: Tensor,
        gain: Tensor,
        offset: Tensor | None,
    ) -> None:
        self.response, used = response, response.used
        self._gain = gain[:, used].T.contiguous()
        self._offset = None if offset is None else offset[:, used].T * self._gain
        data, errors = data.T.contiguous(), errors.T.contiguous()
        power = response.over_legs(self._gain**2 * response.spectra.square().sum(1, keepdim=True))
        doubt = response.over_legs(doubt[:, used].T)
        trust = (doubt < 0.1) / errors**2
        # The prior's variance matches the data's excess power, or a share of the noise if none.
        count = (trust > 0).sum(0)
        excess = ((trust * data**2).sum(0) - count).maximum(count.sqrt())
        variance = excess / ((trust * power).sum(0) + 1e-30)
        noise = errors**2 + (doubt + 4e-4) * variance * power + doubt * data**2 + 1e-20
        self._weight = variance / noise
        self.strength = ((self._weight * power).sum(0) / 100).sqrt()
        self.pull = self._adjoint(self._weight * data)

    def curvature_times(self, modes: Tensor) -> Tensor:
        seen = self._forward(self.response.spectra @ modes, self.response.fluxes @ modes)
        return self._adjoint(self._weight * seen)

    def curvature(self) -> Tensor:
        """That matrix, for a batch of one."""
        rows = self._forward(self.response.spectra, self.response.fluxes)
        lower = lower_gram(rows.T, self._weight[:, 0])
        return lower.tril() + lower.tril(-1).T

    def _forward(self, spectra: Tensor, fluxes: Tensor) -> Tensor:
        per_fringe = self._gain * spectra
        if self._offset is not None:
            per_fringe -= self._offset * (self.response.mixture @ fluxes)
        return self.response.over_legs(per_fringe, self.response.signs)

    def _adjoint(self, data: Tensor) -> Tensor:
        response, per_fringe = self.response, torch.zeros_like(self._gain)
        for legs, signs in zip(response.legs.T, response.signs.T, strict=True):
            per_fringe.index_add_(0, legs, signs[:, None] * data)
        modes = response.spectra.T @ (self._gain * per_fringe)
        if self._offset is not None:
            modes -= response.fluxes.T @ (response.mixture.T @ (self._offset * per_fringe))
        return modes


def posterior_means(filters: Sequence[Wiener]) -> Tensor:
    """(batch, filters, CELLS, CELLS), by conjugate gradients on all of them at once. SciPy's would
    take the hundreds of systems of a training batch one by one."""
    residual = torch.stack([wiener.pull for wiener in filters])
    curvature_times = _curvatures(filters, residual.shape[-1])
    solution, direction, norm = torch.zeros_like(residual), residual, residual.square().sum(1, True)
    for _ in range(_ITERATIONS):
        image = direction + curvature_times(direction)
        step = norm / ((direction * image).sum(1, True) + 1e-36)
        solution, residual = (
            solution.addcmul(step, direction),
            residual.addcmul(step, image, value=-1),
        )
        previous, norm = norm, residual.square().sum(1, True)
        direction = residual.addcmul(norm / (previous + 1e-36), direction)
    images = [own.T @ wiener.response.modes for own, wiener in zip(solution, filters, strict=True)]
    return torch.stack(images, 1).unflatten(2, (CELLS, CELLS))


def _curvatures(filters: Sequence[Wiener], batch: int) -> Callable[[Tensor], Tensor]:
    """For one data set, writing out the matrices is the quicker way."""
    if batch == 1:
        matrices = torch.stack([wiener.curvature() for wiener in filters])
        return lambda modes: (modes.mT @ matrices).mT
    return lambda modes: torch.stack(list(map(Wiener.curvature_times, filters, modes)))
