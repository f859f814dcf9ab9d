"""A companion so bright that a fit about a single star may never find it.

For a disc of visibility D and a point of flux f, V² ∝ D² + f² + 2 f D cos φ. That is linear in all
but the diameter and the place, so every one of those is tried. Smooth terms allow for a halo,
and for an elongated disc.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..models.companion import Companion
from ..models.dirty_maps import disc_visibility, rough_weights
from ..models.sky import Setup, Sky
from ..models.star import Star
from .detection import COMPANION_THRESHOLD, NEAREST
from .gauss_newton import STAR_ROUNDS, STAR_STEPS, fit_gauss_newton
from .monitor import Monitor
from .objective import Objective

_FEWEST_POINTS, _MOST_POINTS = 20, 600
_DIAMETERS = torch.linspace(0.1**0.5, 6**0.5, 80) ** 2  # λ/B
_AXIS = 0.18 * torch.arange(-32, 33)  # λ/B
_HALOS = torch.tensor([[0.5], [1.2]])  # λ/B: the σ of Gaussians
_STRETCH = 1.03  # of the diameter, in a finite difference
_RATIOS = torch.logspace(-2, 0.6, 40)
_LEFT = 0.4  # of a single star's χ², at most; lopsided dust leaves 0.7 or more
_GAIN = 40.0  # in χ², at least; the best of all the places gains some 15 by chance
_OUTSHONE = 9.0  # χ² that a companion must gain by being the brighter of the two
_SOFT = 0.05  # σ_V of the choice between a place and its opposite


class _Binary(NamedTuple):
    """Lengths are in λ/B. V² cannot tell the place from its opposite."""

    diameter: float
    place: Tensor
    ratio: float


def fitted_binary(whole: Objective, setup: Setup) -> Objective | None:
    """Two stars without dust, if the second accounts for most of what one misses in V²."""
    if not (binary := _from_vis2(setup)):
        return None
    resolution = setup.observation.coverage.resolution_mas

    def started(sign: int) -> Objective:
        star = Star(setup.star_diameter_mas)
        east, north = (sign * resolution * binary.place).tolist()
        companion = Companion(east, north, binary.ratio)
        star.start(setup, resolution * binary.diameter)
        companion.start(setup)
        objective = whole.with_sky(Sky(star, companion))
        objective.soften(_SOFT)
        return objective

    best = min(map(started, (1, -1)), key=lambda x: float(x.misfit_of(x.present_light())))
    posterior = fit_gauss_newton(best, Monitor(), STAR_STEPS, STAR_ROUNDS[:1])
    companion = next(best.sky.each(Companion))
    error = posterior.error(lambda: companion.ratio)
    return best if companion.ratio > COMPANION_THRESHOLD * error else None


def _from_vis2(setup: Setup) -> _Binary | None:
    coverage = setup.observation.coverage
    keep = coverage.within(["vis2"]) & coverage.sample(_MOST_POINTS)
    keep &= setup.errors.isfinite().numpy()
    if keep.sum() < _FEWEST_POINTS:
        return None
    legs = coverage.blocks["vis2"].legs[keep[coverage.slices["vis2"]], 0]
    uv, vis2 = torch.tensor(legs * coverage.resolution_mas).float(), setup.values[keep]
    weights, lengths = rough_weights(vis2, setup.errors[keep]).sqrt(), uv.norm(dim=1)
    discs, data = disc_visibility(_DIAMETERS[:, None] * lengths / 2), weights * vis2
    halos = (-2 * (math.pi * _HALOS * lengths) ** 2).clamp(min=-30).exp()
    stretch = disc_visibility(_STRETCH * _DIAMETERS[:, None] * lengths / 2) - discs
    turns = torch.view_as_real(torch.view_as_complex(uv.contiguous()).sgn() ** 2).T
    changes = discs, *halos, *(stretch * turn for turn in turns)
    terms = torch.stack([torch.ones_like(discs), *(discs * x for x in changes)], 2)
    smooth = torch.linalg.qr(weights[:, None] * terms)[0].mT  # (diameters, terms, points)
    left = data - ((smooth @ data)[:, None] @ smooth)[:, 0]

    places = torch.cartesian_prod(_AXIS[_AXIS >= 0], _AXIS)
    fringes, envelopes = (2 * math.pi * uv @ places.T).cos(), weights * discs
    shared = ((smooth * envelopes[:, None]) @ fringes).square().sum(1)
    powers = (envelopes**2 @ fringes**2 - shared).clamp(min=1e-3)
    is_apart = places.norm(dim=1) > _DIAMETERS[:, None] / 2 + NEAREST
    pulls = ((envelopes * left) @ fringes).clamp(min=0) * is_apart
    singles = left.square().sum(1)
    costs = singles[:, None] - pulls**2 / powers
    size, place = divmod(int(costs.argmin()), len(places))
    single, cost = float(singles.min()), float(costs[size, place])
    noise = max(1, cost / (len(vis2) - _FEWEST_POINTS / 2))
    if not (cost < _LEFT * single and single - cost > _GAIN * noise):
        return None

    f, disc = _RATIOS[:, None], discs[size]
    models = weights * (disc**2 + f**2 + 2 * f * disc * fringes[:, place])
    misses = data @ data - (models @ data) ** 2 / models.square().sum(1)
    best = (
        misses * len(vis2) / misses.min().clamp(min=len(vis2)) + _OUTSHONE * (_RATIOS > 1)
    ).argmin()
    return _Binary(float(_DIAMETERS[size]), places[place], float(_RATIOS[best]))
