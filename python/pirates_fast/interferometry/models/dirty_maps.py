"""From measurements with any uv coverage to maps on a fixed grid, which is what the CNN sees.

A uniform disc in a smooth halo is fitted to V². About that model all observables are
nearly linear in the dust: amplitudes see the even part of an image, and phases the odd part.
Four Wiener filters then give rough maps of the dust's intensity and azimuthal polarisation Qφ.
Lengths are in cells, a fixed fraction of λ/B, so that the network need not know the instrument.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ...ops.fringes import Fringes
from ..data.observation import Coverage
from ..forward.observables import coverage_fringes
from .symmetries import square_symmetry

CELLS = 32
CELL_PER_RESOLUTION = 0.36  # a cell's side over λ/B
SUMMARY_SIZE = 9
_ITERATIONS = 48
_DUST_VISIBILITY = 0.012  # how far dust typically moves V from the star and halo


@dataclass(frozen=True, eq=False)
class DirtyMaps:
    """A batch of the network's inputs."""

    maps: Tensor  # (batch, 4, CELLS, CELLS): even and odd parts of dust I, then of Qφ; scaled
    summary: Tensor  # (batch, SUMMARY_SIZE): amplitudes and signal-to-noise ratios
    star_radius: Tensor  # (batch,), in cells
    dust_level: Tensor  # (batch,): typical flux of a cell of dust

    def apply(self, change: Callable[[Tensor], Tensor]) -> "DirtyMaps":
        """The same change to every tensor, such as a choice of rows or of device."""
        return DirtyMaps(*map(change, vars(self).values()))

    def turned(self, symmetry: int) -> "DirtyMaps":
        """As the sky would give them through one of the square's eight symmetries."""
        return replace(self, maps=square_symmetry(self.maps, symmetry, stokes=False))

    def blank(self) -> "DirtyMaps":
        """Without the maps."""
        return replace(self, maps=torch.zeros_like(self.maps))

    @classmethod
    def join(cls, parts: Sequence["DirtyMaps"]) -> "DirtyMaps":
        """One batch of them all."""
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def cell_mas(coverage: Coverage) -> float:
    """The side of a cell on the sky."""
    return CELL_PER_RESOLUTION * coverage.resolution_mas


def cell_centres(cells: int = CELLS) -> Tensor:
    """Offsets from the star, which lies on the corner of the middle four cells."""
    return torch.arange(cells) - (cells - 1) / 2


def polar_maps(axis: Tensor) -> tuple[Tensor, Tensor]:
    """Radius (n, n), and the Q and U (2, n, n) of unit Qφ, on a square grid of these offsets."""
    north, west = axis[:, None], axis[None, :]
    square = north**2 + west**2
    return square.sqrt(), torch.stack([west**2 - north**2, 2 * north * west]) / (square + 1e-20)


def dirty_maps(
    coverage: Coverage, values: Tensor, errors: Tensor, known_radius_mas: Tensor
) -> DirtyMaps:
    """The maps of observations (batch, n) that share a coverage.

    An infinite error marks a missing measurement, and a NaN radius (batch,) an unknown one.
    """
    cell = cell_mas(coverage)
    keep = coverage.sample()
    fringes = coverage_fringes(coverage.select(keep), cell)
    values, errors = values[:, keep].float(), errors[:, keep].float()
    legs = torch.from_numpy(fringes.legs)
    is_phase = torch.from_numpy(fringes.is_phase)
    analysed = torch.from_numpy(fringes.analysed)[legs[0]]
    frequency = torch.tensor(np.hypot(*fringes.frequency[fringes.point].T)).float()

    vis2 = ~is_phase & ~analysed
    radius, halo, visibility, spread = _fit_star(
        frequency, legs[0, vis2], values[:, vis2], errors[:, vis2], known_radius_mas.float() / cell
    )
    disc = disc_visibility(radius[:, None] * frequency)
    inverse = visibility / (visibility**2 + _DUST_VISIBILITY**2)
    # The relative variance of 1/V. Noisy V² leaves the nulls' places open, and a point at a null
    # that is not doubted makes all the noise pass for signal.
    doubt = (_DUST_VISIBILITY**2 + spread) / visibility.abs().clamp(min=1e-3) ** 2

    # Each filter: its rows, the data, and their response gain * (dust's spectrum - offset * flux).
    ratio = values.clamp(0.05, 20)
    filters = (
        (vis2, values - disc[:, legs[0]] ** 2, disc + visibility, disc),
        (is_phase & ~analysed, values - math.pi * torch.round(values / math.pi), inverse, None),
        (~is_phase & analysed, ratio.log(), -4 * inverse, visibility),
        (is_phase & analysed, values, -2 * inverse, None),
    )
    errors = torch.where(~is_phase & analysed, errors / ratio, errors)
    images, strengths = [], []
    for rows, data, gain, offset in filters:
        wiener = _Wiener(fringes, rows.numpy(), gain, offset)
        image, strength = wiener.solve(data[:, rows], errors[:, rows], doubt * (rows is not vis2))
        images.append(image)
        strengths.append(strength)

    maps = torch.stack(images, 1).unflatten(1, (2, 2))
    power = maps.square().mean((3, 4)).sum(2).sqrt() + 1e-9
    level = torch.where(strengths[2] + strengths[3] > 0, 8 * power[:, 1], 2 * power[:, 0]) + 1e-8
    summary = [
        *((power.log().clamp(min=-14) + 9) / 2).T,
        *(strength.log1p() / 3 for strength in strengths),
        radius / 2,
        4 * halo,
        torch.full_like(radius, math.log(min(len(fringes.frequency), 600) / 100)),
    ]
    maps = (maps / power[..., None, None, None]).flatten(1, 2)
    return DirtyMaps(maps, torch.stack(summary, 1), radius, level)


def disc_visibility(cycles_per_radius: Tensor) -> Tensor:
    """2 J₁(x) / x of a uniform disc."""
    x = (2 * math.pi * cycles_per_radius).clamp(min=1e-6)
    return 2 * torch.special.bessel_j1(x) / x


def _fit_star(
    frequency: Tensor, measured: Tensor, vis2: Tensor, errors: Tensor, known_radius: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Posterior means, over a grid, of the radius, the halo's flux and each fringe's V; and the
    variance that the radius gives V."""
    radii = torch.linspace(0.02**0.75, 14**0.75, 256) ** (1 / 0.75)
    shares = torch.tensor([0.01, 0.04, 0.08, 0.12, 0.17, 0.23, 0.3, 0.4, 0.55, 0.75])
    discs = disc_visibility(radii[:, None] * frequency)
    halos = torch.exp(-2 * (math.pi * torch.tensor([[1.5], [3.0], [5.0]]) * frequency) ** 2)
    star = ((1 - shares)[:, None, None] * discs[:, None, None, measured]).double()
    models = ((star + shares[:, None, None] * halos[:, measured]) ** 2).flatten(0, 2)
    weight = 1 / (errors**2 + (2 * _DUST_VISIBILITY) ** 2 * vis2.abs().clamp(min=1e-3)).double()
    cost = weight @ models.T**2 - 2 * (weight * vis2) @ models.T
    cost = cost.view(len(vis2), len(radii), len(shares), len(halos)) + 8 * shares[:, None]
    prior = ((radii / known_radius[:, None].clamp(0.02, 14)).log() / 0.03).square().nan_to_num(0)
    chance = (-0.5 * (cost + prior[..., None, None])).flatten(1).softmax(1).view_as(cost).float()
    visibility = torch.einsum("brsh,s->br", chance, 1 - shares) @ discs
    visibility += torch.einsum("brsh,s->bh", chance, shares) @ halos
    of_radius = chance.sum((2, 3))
    spread = (of_radius @ discs**2 - (of_radius @ discs) ** 2).clamp(min=0)
    return of_radius @ radii, chance.sum((1, 3)) @ shares, visibility, spread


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


class _Wiener:
    """The linear response of some outputs to the modes, and its regularised inverse.

    Arrays have the batch last, so that sums over legs move whole rows.
    """

    def __init__(
        self, fringes: Fringes, rows: np.ndarray, gain: Tensor, offset: Tensor | None
    ) -> None:
        odd = offset is None
        legs, signs = (table[: 3 if odd else 1, rows].T for table in (fringes.legs, fringes.signs))
        self._used, inverse = np.unique(legs, return_inverse=True)
        self._legs = torch.from_numpy(inverse.reshape(legs.shape))
        self._signs = torch.tensor(signs).float()
        self._modes = _modes(odd)

        axis = cell_centres()
        frequency = torch.tensor(fringes.frequency[fringes.point[self._used]]).float()
        phase = -2 * math.pi * frequency @ torch.cartesian_prod(axis, axis).T
        analyser = torch.tensor(fringes.analyser[:, self._used].T).float()
        patterns = torch.cat([torch.ones(1, CELLS**2), polar_maps(axis)[1].flatten(1)])
        mixture = torch.cat([~analyser.any(1, keepdim=True), analyser], 1)
        self._design = (
            (phase.sin() if odd else phase.cos()) * (mixture @ patterns)
        ) @ self._modes.T
        self._gain = gain[:, self._used].T.contiguous()
        self._offset = None if offset is None else offset[:, self._used].T * self._gain
        self._mixture, self._fluxes = mixture, patterns @ self._modes.T

    def solve(self, data: Tensor, errors: Tensor, doubt: Tensor) -> tuple[Tensor, Tensor]:
        """Posterior mean images (batch, CELLS, CELLS), and each data set's signal-to-noise."""
        data, errors = data.T.contiguous(), errors.T.contiguous()
        response = self._over_legs(self._gain**2 * self._design.square().sum(1, keepdim=True))
        doubt = self._over_legs(doubt[:, self._used].T)
        trust = (doubt < 0.1) / errors**2
        total = (trust * response).sum(0) + 1e-30
        # The prior's variance matches the data's excess power, or a share of the noise if none.
        count = (trust > 0).sum(0)
        excess = ((trust * data**2).sum(0) - count).maximum(count.sqrt())
        variance = excess / total
        weight = 1 / (errors**2 + (doubt + 4e-4) * variance * response + doubt * data**2 + 1e-20)

        solution = torch.zeros(len(self._modes), data.shape[1])
        direction = residual = variance * self._adjoint(weight * data)
        norm = residual.square().sum(0)
        for _ in range(_ITERATIONS if len(data) else 0):
            image = direction + variance * self._adjoint(weight * self._forward(direction))
            step = norm / ((direction * image).sum(0) + 1e-36)
            solution, residual = solution + step * direction, residual - step * image
            previous, norm = norm, residual.square().sum(0)
            direction = residual + norm / (previous + 1e-36) * direction
        strength = (variance * (weight * response).sum(0) / 100).sqrt()
        return (solution.T @ self._modes).view(-1, CELLS, CELLS), strength

    def _over_legs(self, per_fringe: Tensor, signs: Tensor | None = None) -> Tensor:
        return torch.nn.functional.embedding_bag(
            self._legs, per_fringe.contiguous(), mode="sum", per_sample_weights=signs
        )

    def _forward(self, modes: Tensor) -> Tensor:
        per_fringe = self._gain * (self._design @ modes)
        if self._offset is not None:
            per_fringe -= self._offset * (self._mixture @ (self._fluxes @ modes))
        return self._over_legs(per_fringe, self._signs)

    def _adjoint(self, data: Tensor) -> Tensor:
        per_fringe = torch.zeros_like(self._gain)
        for legs, signs in zip(self._legs.T, self._signs.T, strict=True):
            per_fringe.index_add_(0, legs, signs[:, None] * data)
        modes = self._design.T @ (self._gain * per_fringe)
        if self._offset is not None:
            modes -= self._fluxes.T @ (self._mixture.T @ (self._offset * per_fringe))
        return modes
