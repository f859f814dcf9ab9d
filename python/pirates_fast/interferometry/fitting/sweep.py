"""The paper's diagnostic of elastic weight consolidation: one fit, carried through a range of λ."""

from collections.abc import Callable
from dataclasses import dataclass

from ..data.image import StokesImage
from .descent import Descent

_DECADES = (-2, -1, 0, 1, 2, 3, 4)  # about the fit's own λ
_STEPS = 150


@dataclass(frozen=True, eq=False)
class SweepPoint:
    strength: float  # EWC's λ, or a regulariser's weight
    image: StokesImage
    chi2: float  # χ²/N, away from nulls


def sweep_strengths(fit: Descent, image: Callable[[], StokesImage]) -> tuple[SweepPoint, ...]:
    """The images from weak λ to strong, each started from the one before."""
    middle = fit.strength or 1 / max(fit.drift, 1e-20)
    points = []
    for decade in _DECADES:
        fit.strength = middle * 10.0**decade
        fit.cool(fit.schedule.rate, _STEPS)
        points.append(SweepPoint(fit.strength, image(), fit.objective.chi2()))
    return tuple(points)
