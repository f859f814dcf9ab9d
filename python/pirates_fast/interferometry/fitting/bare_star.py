"""The same sky without its environment, which a detection is measured against."""

from copy import copy, deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from ..data.observation import INTENSITY_BLOCKS
from ..models.dirty_maps import CELLS
from ..models.environment import Environment
from ..models.grid import MAX_CELLS
from ..models.sky import AnalyticPart, Setup, Sky
from ..models.star import Star
from .detection import Detection, ExcessLight
from .gauss_newton import fit_gauss_newton
from .objective import Objective

_ROUNDS, _STEPS = ((0.015,), (3e-3,), (5e-4, 1e-5)), 100
_DOUBT = 3e-3  # the least σ_V of the second test: a fit can move a null to suit the noise
_MOST_COMPANIONS = 2
_MOST_CELLS = 3 * CELLS // 2  # of the field that is tested
_SLACK = 3.0  # standard deviations of χ² by which a sky that explains the data may miss them


class BareStar:
    """Fits a sky's analytic parts, with a star if it has none, and with `search` any companions."""

    def __init__(self, whole: Objective, setup: Setup, search: bool) -> None:
        parts: list = deepcopy(list(whole.sky.each(AnalyticPart)))
        if not any(isinstance(part, Star) for part in parts):
            parts.append(Star())
            parts[-1].start(setup)
        self.objective = bare = _like(whole, Sky(*parts))
        for left in range(search * _MOST_COMPANIONS, -1, -1):
            fit_gauss_newton(bare, lambda *_: None, _STEPS, _ROUNDS)
            bare.fit_noise(_ROUNDS[-1][-1])
            excess = ExcessLight(bare)
            if not (left and (companion := excess.companion())):
                break
            companion.start(setup)
            bare.sky.parts.append(companion.to(bare.grid.device))
        self.detection = Detection(excess.polarised(), excess.unpolarised(), excess.dust_limit())

    @property
    def explains_data(self) -> bool:
        """Whether it leaves nothing, neither light nor excess noise that may be light."""
        counts = self.objective.likelihood.counts
        return not self.detection.demands_light and all(
            self.objective.chi2(part) < 1 + _SLACK * (2 / counts[part].sum()).sqrt()
            for part in self.objective.likelihood.slices.values()
        )

    def compare(self, whole: Objective, setup: Setup) -> Detection:
        """Test again, now that a fit with dust has told noise and outliers from signal.

        Ratios respond as 1/V, so polarised light is sought about that fit's own Stokes I.
        """
        if whole.planes == 1:
            return self.detection
        if any(whole.sky.each(Star)):
            base = _like(whole, deepcopy(whole.sky))
            base.sky.polarised, base.likelihood = False, copy(whole.likelihood)
            # That star's polarisation may only have cancelled the dust's, so take the bare one's.
            pairs = zip(base.sky.each(Star), self.objective.sky.each(Star), strict=True)
            for star, bare in pairs:
                star.polarisation = deepcopy(bare.polarisation)
            base.likelihood.allow_for_fitting(whole.leverages)
            base.soften(max(base.likelihood.doubt, _DOUBT))
        else:
            base = deepcopy(self.objective)
            base.adopt_noise(whole)
        excess = ExcessLight(base, whole.robust_weights())
        return replace(self.detection, polarised=excess.polarised(_unpolarised_dust(base, setup)))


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


def _like(whole: Objective, sky: Sky) -> Objective:
    return Objective(
        whole.observation,
        whole.errors,
        sky,
        deepcopy(whole.instrument),
        whole.grid,
        loss=whole.likelihood.loss,
        most_cells=MAX_CELLS if sky.on_pixels else _MOST_CELLS,
    )
