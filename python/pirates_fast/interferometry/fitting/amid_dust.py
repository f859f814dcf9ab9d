"""Whether a point of light stands out from the dust.

A network draws a companion as a clump, which is too wide and too polarised. What that leaves in the
residuals shows where to try a point. Real dust also has clumps that the network cannot draw, in
proportion to its brightness, so a point must stand above those as well as above the noise.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..models.companion import Companion
from ..models.star import Star
from .detection import COMPANION_THRESHOLD, NEAREST
from .objective import Objective
from .posterior import Posterior

_USUAL_RATIO = 0.01  # the scale of the prior on a companion's flux
_WORTH_A_FIT = 15.0  # 2 ln evidence; the clump that stands in for a point hides most of it
_STRAY = 0.002  # σ of the share of the dust's light that a fit may misplace, anywhere
_APERTURE = 0.25  # λ/B: the σ of the Gaussian within which dust counts as being at a place
_CLUMPS = 500  # dust is taken to be as uneven as so many equal clumps, placed at random


class Point(NamedTuple):
    """Fluxes are in units of the star's."""

    east_mas: float
    north_mas: float
    ratio: float
    error: float  # from the noise, with the dust free to change
    clumps: float  # σ of the dust's own

    @property
    def over_noise(self) -> float:
        return self.ratio / self.error

    @property
    def over_dust(self) -> float:
        return self.ratio / math.hypot(self.error, self.clumps)

    @property
    def caveat(self) -> str:
        east, north = self.east_mas, self.north_mas
        angle = math.degrees(math.atan2(east, north)) % 360
        return (
            f"a compact source with {100 * self.ratio:.2g}% of the star's flux, at "
            f"{math.hypot(east, north):.3g} mas and {angle:.0f} deg, "
            "is drawn as dust; these data cannot tell a clump there from a companion"
        )


class PointSearch:
    """Of every pixel of a converged fit, to first order."""

    def __init__(self, posterior: Posterior) -> None:
        self._objective = objective = posterior.objective
        self._ratios, errors = posterior.added_light()
        self._errors, grid = errors.hypot(errors.new_tensor(_stray(objective))), objective.fit_grid
        self._places = torch.stack(torch.broadcast_tensors(grid.east, grid.north), -1)
        self._is_apart = _is_apart(objective, self._places)

    def likeliest(self) -> Companion | None:
        """If its evidence is worth a fit."""
        ratios, errors = self._ratios, self._errors
        evidence = (ratios / errors) ** 2 + 2 * (errors / _USUAL_RATIO).clamp(max=1).log()
        evidence = evidence.where((ratios > 0) & self._is_apart, 0)
        best = divmod(int(evidence.argmax()), len(evidence))
        if evidence[best] < _WORTH_A_FIT:
            return None
        east, north = self._places[best].tolist()
        return Companion(east, north, min(ratios[best].item(), 1))

    @property
    def caveat(self) -> str:
        """How bright a companion could hide, where it is hardest to tell."""
        grid = self._objective.fit_grid
        errors = self._errors.hypot(_clumps(self._objective, grid.east[0], grid.north[:, 0]))
        limit = COMPANION_THRESHOLD * float((errors * self._is_apart).max())
        return (
            f"a companion with under {100 * limit:.2g}% of the star's flux could pass for dust, "
            f"as could a brighter one within {_nearest_mas(self._objective):.2g} mas of the limb"
        )


def fitted_point(posterior: Posterior, companion: Companion) -> Point:
    """One of that fit's companions."""
    objective, place = posterior.objective, companion.place_mas.detach()
    error = math.hypot(posterior.error(lambda: companion.ratio), _stray(objective))
    (east, north), clumps = place.tolist(), _clumps(objective, *place[:, None]).item()
    return Point(east, north, companion.ratio.item(), error, clumps)


@torch.no_grad()
def _is_apart(objective: Objective, places: Tensor) -> Tensor:
    """From the star's limb, and from its companions."""
    sky, nearest = objective.sky, _nearest_mas(objective)
    is_apart = places.norm(dim=-1) > next(sky.each(Star)).limb_diameter_mas / 2 + nearest
    for companion in sky.each(Companion):
        is_apart &= (places - companion.place_mas).norm(dim=-1) > nearest
    return is_apart


def _nearest_mas(objective: Objective) -> float:
    return NEAREST * objective.observation.coverage.resolution_mas


def _stray(objective: Objective) -> float:
    return _STRAY * float(objective.present_light().image[0].sum())


def _clumps(objective: Objective, east_mas: Tensor, north_mas: Tensor) -> Tensor:
    """The shot noise of the dust's clumps, on a grid (north, east) of places."""
    grid, width = objective.fit_grid, _APERTURE * objective.observation.coverage.resolution_mas
    rows, columns = (
        (-0.5 * (offsets / width) ** 2).clamp(min=-30).exp()
        for offsets in (grid.north.T - north_mas[:, None], grid.east.T - east_mas)
    )
    dust = objective.present_light().image[0]
    return (rows @ dust @ columns * dust.sum() / _CLUMPS).sqrt()
