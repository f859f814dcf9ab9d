"""How the residuals of Stokes I respond to a little more light.

Each is a sum over one or three legs of Re(c dV), so the response to a pixel or a point is written
down directly. The pixels' smearing is left out: it only changes the curvature slightly.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..models.free_image import FreeImage
from ..models.sky import AnalyticPart
from .chromatic import ChromaticObjective

_NUDGE = 0.01  # σ of the prior, in the central differences of the analytic parts
_CHUNK_ENTRIES = 2**19


class Response:
    """About the objective's present state. Residuals are weighted, and of unit variance."""

    @torch.no_grad()
    def __init__(self, objective: ChromaticObjective) -> None:
        self.objective, grid, likelihood = objective, objective.fit_grid, objective.likelihood
        light = objective.light()[0]
        predicted = objective.predict(light)
        self.weights = likelihood.robust_weights(residuals := likelihood.residuals(predicted))
        self.residuals = self.weights * residuals
        east, north = objective.points.T[..., None]
        self._rows, self._columns = _waves(north * grid.north.T), _waves(east * grid.east)
        self._flux = light.image.sum()
        analytic, fluxes = objective.analytic(self._flux)
        pixels = ((self._rows @ light.image[0].to(analytic.dtype)) * self._columns).sum(1)
        legs = (analytic + pixels)[objective.legs]
        signs = torch.from_numpy(objective.forward.op.fringes.signs).float()
        of_phase = -1j * signs * legs.conj() / (legs.abs() ** 2 + 1e-12 * fluxes**2)
        gains = objective.instrument()[objective.instrument.group]
        of_power = 2 / 3 * gains * legs.conj() / fluxes**2  # a power's three legs are the same
        self.coefficients = torch.where(objective.is_phase, of_phase, of_power)  # (3, n)
        self._powers = predicted * ~objective.is_phase
        self._of_flux = -2 * self._powers / fluxes
        self.starlight = (-objective.pixel_slope * objective.colours).exp()

    def weighted(self, changes: Tensor) -> Tensor:
        """From changes (..., n) of the predictions to those of the residuals."""
        return self.weights * self.objective.likelihood.whitened(changes)

    def to_points(self, places: Tensor) -> Tensor:
        """(k, n), to unit flux of the star's colour at places (k, 2), in mas east and north."""
        objective = self.objective
        turns = places @ objective.points.T
        contrast, phase = (turns * objective.widths).sinc(), 2 * math.pi * turns
        cosine, sine, changes = contrast * phase.cos(), contrast * phase.sin(), self._of_flux
        for leg, c in zip(objective.legs, self.coefficients, strict=True):
            changes = changes + c.real * cosine[:, leg] + c.imag * sine[:, leg]
        return self.weighted(changes * self.starlight)

    def to_unknowns(self, unknowns: Sequence[Tensor]) -> Tensor:
        """(n, unknowns)."""
        with torch.enable_grad():
            image = self.objective.sky.environment(self.objective.fit_grid)[0][0]
            drawing = []
            if image.requires_grad:
                used = torch.autograd.grad(image.sum(), unknowns, None, True, allow_unused=True)
                drawing = [x for x, grad in zip(unknowns, used, strict=True) if grad is not None]
        drawn = dict(zip(map(id, drawing), self._through_pixels(image, drawing), strict=True))
        parts = [drawn[id(x)] if id(x) in drawn else self._by_differences(x) for x in unknowns]
        return self.weighted(torch.cat(parts)).T

    def with_priors(self, unknowns: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Residuals and their Jacobian, with a row for each image's prior on its flux."""
        rows, residuals = self.to_unknowns(unknowns), self.residuals
        for part in self.objective.sky.each(FreeImage):
            with torch.enable_grad():
                excess = part.excess(part(self.objective.fit_grid)[0])
                slopes = torch.autograd.grad(excess, unknowns, materialize_grads=True)
            rows = torch.cat([rows, torch.cat([slope.flatten() for slope in slopes])[None]])
            residuals = torch.cat([residuals, excess.detach()[None]])
        return residuals, rows

    def _through_pixels(self, image: Tensor, unknowns: list[Tensor]) -> list[Tensor]:
        if not unknowns:
            return []
        found = []
        for rows in torch.arange(len(self.weights)).split(_CHUNK_ENTRIES // image.numel() + 1):
            legs = self.objective.legs[:, rows].T
            down = self.coefficients[:, rows].T[..., None] * self._rows[legs]
            across = self._columns[legs]
            pixels = torch.cat([down.real, -down.imag], 1).mT @ torch.cat(
                [across.real, across.imag], 1
            )
            pixels += self._of_flux[rows, None, None]
            found.append(torch.autograd.grad(image, unknowns, pixels, True, is_grads_batched=True))
        return [
            torch.cat(parts).view(len(self.weights), -1).T for parts in zip(*found, strict=True)
        ]

    @torch.no_grad()
    def _by_differences(self, unknown: Tensor) -> Tensor:
        objective, flat, changes = self.objective, unknown.view(-1), []
        parts = objective.sky.each(AnalyticPart)
        owners = [part for part in parts if any(unknown is x for x in part.parameters())]
        for index, value in enumerate(flat.tolist()):
            sides = []
            for step in _NUDGE, -_NUDGE:
                flat[index] = value + step
                sides.append(
                    (*objective.analytic(self._flux, owners), objective.instrument().log())
                )
            flat[index] = value
            visibilities, fluxes, gains = (a - b for a, b in zip(*sides, strict=True))
            of_legs = (self.coefficients * visibilities[objective.legs]).real.sum(0)
            of_gains = self._powers * gains[objective.instrument.group]
            changes.append(of_legs + self._of_flux * fluxes + of_gains)
        return torch.stack(changes) / (2 * _NUDGE)


def _waves(turns: Tensor) -> Tensor:
    return torch.polar(torch.ones_like(turns), -2 * math.pi * turns)
