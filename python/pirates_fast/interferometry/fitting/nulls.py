"""Taking a null of the star's visibility across some baselines. No descent can do that, since
their phases jump there."""

import torch
from torch import Tensor

from ..sky.sky import with_planes
from ..sky.star import star_of
from .model import Model

_NEAR_NULL = 2e-3  # V²
_MOST_CHANGE, _TRIALS = 0.08, 25  # of the diameter's logarithm; the small changes lie closest
_LEAST_GAIN = 8.0  # in cost; a descent finds smaller ones


@torch.no_grad()
def cross_nulls(model: Model, visibilities: Tensor) -> bool:
    """Give the star a slightly other diameter, if a scan of all the data finds a clearly better
    one. Returns whether it did."""
    likelihood, points, star = model.likelihood, model.points, star_of(model.sky)
    if not star or likelihood.observables.leg_powers(visibilities).min() > _NEAR_NULL:
        return False
    size = star.size
    sizes = size() + _MOST_CHANGE * torch.linspace(-1, 1, _TRIALS) ** 3
    lights = star.variants(points, {size: sizes})
    changes = with_planes(lights - lights[_TRIALS // 2], points.planes)
    costs = likelihood(visibilities + changes)
    costs += ((sizes - size.mean) / size.spread) ** 2
    if is_better := bool(costs.min() < costs[_TRIALS // 2] - _LEAST_GAIN):
        size.move_to(sizes[costs.argmin()])
    return is_better
