"""Choosing a regulariser's weight from the data, and the sweep that shows the choice."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy

import torch

from ..models.free_image import FreeImage
from .chromatic import ChromaticObjective
from .regularisers import Regulariser
from .skies import POLISH, Fit, Skies

Sweep = list[tuple[float, Fit]]
_DECADES = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5)  # about the middle weight
_TYPICAL_PENALTY = 10.0  # standard deviations of χ², at the middle weight of a regulariser


def sweep_smoothness(skies: Skies, fit: Fit) -> Sweep:
    """The image's own prior at weights, 1 / spread², about that which the evidence chose."""

    def apply(objective: ChromaticObjective, weight: float) -> None:
        next(objective.sky.each(FreeImage)).weights.set_spread(weight**-0.5)

    middle = next(fit.sky.each(FreeImage)).weights.spread ** -2
    return [
        (weight, _refitted(skies, fit, apply, weight))
        for weight in (middle * 10 ** (2 * decade) for decade in _DECADES)
    ]


def regularised(
    skies: Skies, fit: Fit, penalties: Sequence[tuple[float | None, Regulariser]], sweep: bool
) -> tuple[Fit, Sweep]:
    """Weights that are None rise together, to the strongest that costs the likelihood no more than
    one standard deviation. The sweep is of those, or else of all, against the first one's weight.
    """
    objective, is_chosen = fit.objective, any(weight is None for weight, _ in penalties)
    allowed = math.sqrt(2 * float(objective.likelihood.counts.sum()))
    with torch.no_grad():
        light = objective.light()[0]
        sizes = [abs(float(penalty(light.image / light.flux))) for _, penalty in penalties]
    middles = [
        _TYPICAL_PENALTY * allowed / (size + 1e-30) if weight is None else weight
        for (weight, _), size in zip(penalties, sizes, strict=True)
    ]
    varies = [weight is None or not is_chosen for weight, _ in penalties]

    def apply(objective: ChromaticObjective, factor: float) -> None:
        objective.regularisers = [
            (middle * factor**free, penalty)
            for middle, free, (_, penalty) in zip(middles, varies, penalties, strict=True)
        ]

    points, last = [], fit
    for decade in _DECADES if is_chosen or sweep else (0,):
        last = _refitted(skies, last, apply, 10**decade)
        points.append((middles[varies.index(True)] * 10**decade, last))
    if not is_chosen:
        return points[len(points) // 2][1], points
    good = [trial for _, trial in points if _misfit(trial) < _misfit(fit) + allowed]
    return (good[-1] if good else points[0][1]), points


def _refitted(
    skies: Skies, fit: Fit, apply: Callable[[ChromaticObjective, float], None], weight: float
) -> Fit:
    objective = skies.objective(deepcopy(list(fit.sky.parts)), fit.objective.fit_grid)
    objective.instrument = deepcopy(fit.objective.instrument)
    for image in objective.sky.each(FreeImage):
        image.weights.freedom = math.inf
    apply(objective, weight)
    return skies.fit(objective, POLISH, fit.first)


@torch.no_grad()
def _misfit(fit: Fit) -> float:
    objective, likelihood = fit.objective, fit.objective.likelihood
    return float(likelihood(objective.predict(objective.light()[0]))) + likelihood.normalisation
