"""The same sky without its environment, which a detection is measured against."""

from copy import deepcopy
from dataclasses import replace

from ..models.dirty_maps import CELLS
from ..models.grid import MAX_CELLS
from ..models.sky import AnalyticPart, Setup, Sky
from ..models.star import Star
from .detection import Detection, ExcessLight
from .gauss_newton import fit_gauss_newton
from .objective import Objective

_ROUNDS, _STEPS = ((0.015,), (2e-3, 1e-5)), 60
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

    def compare(self, whole: Objective) -> Detection:
        """Test again, now that a fit with dust has told noise and outliers from signal.

        Ratios respond as 1/V, so polarised light is sought about that fit's own Stokes I.
        """
        base = deepcopy(self.objective)
        base.adopt_noise(whole)
        detection, weights = self.detection, whole.robust_weights()
        if whole.planes == 3:
            unpolarised = base
            if any(whole.sky.each(Star)):
                unpolarised = _like(whole, deepcopy(whole.sky))
                unpolarised.sky.polarised, unpolarised.likelihood = False, whole.likelihood
            detection = replace(detection, polarised=ExcessLight(unpolarised, weights).polarised())
        if not detection.detected:
            detection = replace(detection, unpolarised=ExcessLight(base, weights).unpolarised())
        return detection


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
