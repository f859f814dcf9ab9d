"""The same sky without its environment, which a detection is measured against."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from ..data.observation import INTENSITY_BLOCKS
from ..models.cells import CELLS
from ..models.companion import Companion
from ..models.environment import Environment
from ..models.sky import AnalyticPart, Setup, Sky
from ..models.star import Star
from .detection import MOST_COMPANIONS, THRESHOLD, Detection, ExcessLight
from .gauss_newton import STAR_ROUNDS, STAR_STEPS, fit_gauss_newton
from .likelihood import chance_chi2
from .monitor import Monitor
from .objective import Objective

_FLOOR = 3e-3  # the least σ_V of the second test: a fit can move a null to suit the noise
_MOST_CELLS = 3 * CELLS // 2  # of the field that is tested


class BareStar:
    """Fits a sky's analytic parts, with a star if it has none, and tests for more light."""

    def __init__(self, whole: Objective, setup: Setup) -> None:
        parts: list = deepcopy(list(whole.sky.each(AnalyticPart)))
        if not any(isinstance(part, Star) for part in parts):
            parts.append(Star())
            parts[-1].start(setup)
        self.objective, self._setup = whole.with_sky(Sky(*parts), _MOST_CELLS), setup
        self.objective.likelihood.forget_noise()
        self._has_searched = False
        self._fit()

    def add_companions(self) -> None:
        """Any that are significant."""
        known = len(list(self.objective.sky.each(Companion)))
        for _ in range(0 if self._has_searched else MOST_COMPANIONS - known):
            if not (companion := self._excess.companion()):
                break
            companion.start(self._setup)
            self.objective.sky.parts.append(companion.to(self.objective.grid.device))
            self._fit()
        self._has_searched = True

    def _fit(self) -> None:
        fit_gauss_newton(self.objective, Monitor(), STAR_STEPS, STAR_ROUNDS)
        self.objective.fit_noise(STAR_ROUNDS[-1][-1])
        self._excess = excess = ExcessLight(self.objective)
        self.detection = Detection(excess.polarised(), excess.unpolarised(), excess.dust_limit())

    @property
    def explains_data(self) -> bool:
        """Whether it leaves nothing, neither light nor excess noise that may be light."""
        counts = self.objective.likelihood.counts
        return not self.detection.demands_light and all(
            self.objective.chi2(part) < chance_chi2(float(counts[part].sum()))
            for part in self.objective.likelihood.slices.values()
        )

    def retest(self, whole: Objective) -> float | None:
        """The significance of polarised light, now that a fit with dust has told noise and outliers
        from signal. Ratios respond as 1/V, so it is sought about that fit's own Stokes I."""
        if whole.planes == 1:
            return None
        if any(whole.sky.each(Star)):
            stars = self.objective.sky.each(Star)
            # That star's polarisation may only have cancelled the dust's, so take the bare one's.
            parts = [
                _polarised_as(x, next(stars)) if isinstance(x, Star) else x for x in whole.sky.parts
            ]
            base = whole.with_sky(Sky(*parts))
            base.sky.polarised = False
            if whole.leverages is not None:
                base.likelihood.allow_for_fitting(whole.leverages)
            base.soften(max(base.likelihood.floor, _FLOOR))
        else:
            base = self.objective.with_sky(self.objective.sky, _MOST_CELLS)
            base.adopt_noise(whole)
        excess = ExcessLight(base, whole.robust_weights())
        if (significance := excess.polarised() or 0) < THRESHOLD:
            dust = _unpolarised_dust(base, self._setup)
            return significance if dust is None else max(significance, excess.polarised(dust) or 0)
        return significance


def _polarised_as(star: Star, other: Star) -> Star:
    star = deepcopy(star)
    star.polarisation = deepcopy(other.polarisation)
    return star


@torch.no_grad()
def _unpolarised_dust(objective: Objective, setup: Setup) -> Tensor | None:
    """Where a trained network puts the dust if it sees only Stokes I."""
    of_intensity = torch.from_numpy(setup.observation.coverage.within(INTENSITY_BLOCKS))
    for part in objective.sky.each(Environment):
        if part.trained and of_intensity.any():
            blind = deepcopy(part)
            blind.start(replace(setup, errors=setup.errors.where(of_intensity, torch.inf)))
            return blind.to(setup.grid.device)(objective.fit_grid)[0][0]
    return None
