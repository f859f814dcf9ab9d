"""The stages of a reconstruction: a first image, a test for dust, the fit, and its errors."""

from collections.abc import Sequence
from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch

from ...common.progress import Progress
from ..data.image import StokesImage
from ..data.observation import Observation
from ..forward.noise import nominal_errors
from ..models.companion import Companion
from ..models.dirty_maps import DirtyMapper
from ..models.environment import Environment, NetworkPart
from ..models.grid import Grid
from ..models.instrument import Instrument
from ..models.sky import AnalyticPart, Setup, Sky
from ..models.star import Star
from .amid_dust import Point, PointSearch, fitted_point
from .bare_star import BareStar
from .binary import fitted_binary
from .consolidation import Consolidation
from .descent import Descent
from .detection import COMPANION_THRESHOLD, MOST_COMPANIONS, Detection
from .ensemble import Ensemble, fit_ensemble, polarised_significance
from .gauss_newton import ROUNDS, STEPS, descend_from, fit_gauss_newton
from .handedness import convention_warning
from .likelihood import Loss
from .monitor import Callback, Monitor, Report
from .objective import Objective
from .posterior import Posterior
from .rough_image import rough_image
from .settings import Stage2
from .sweep import SweepPoint, sweep_strengths
from .unknowns import Unknowns

_SECOND_FLOOR, _LAST_ROUND = 2e-3, ((1e-3, 1e-5),)  # the least σ_V, once the data are calibrated
_MOST_LAST_ROUNDS = 4
_WILD = 7.0  # errors, as the likelihood has widened them


def first_setup(
    observation: Observation, grid: Grid, seed: int, star_diameter_mas: float | None
) -> tuple[Setup, np.ndarray]:
    """And the errors: the data's own, or nominal ones."""
    errors = nominal_errors(observation) if observation.errors is None else observation.errors
    values, sigma = (torch.from_numpy(vector).float() for vector in (observation.values, errors))
    impossible = torch.from_numpy(observation.coverage.within(["vis2"])) & (
        (values - 0.5).abs() > 1
    )
    sigma = sigma.masked_fill(impossible, torch.inf)
    mapper = cache(partial(DirtyMapper, observation.coverage))
    setup = Setup(observation, values, sigma, grid, seed, star_diameter_mas, rough_image, mapper)
    return setup, errors


class Stages:
    """Making one gives stage 1. What the later steps find is kept as they go, for Ctrl-C."""

    def __init__(
        self,
        observation: Observation,
        sky: Sky,
        instrument: Instrument,
        grid: Grid,
        loss: Loss,
        stage2: Stage2,
        seed: int,
    ) -> None:
        coverage = observation.coverage
        given = next((star.given_mas for star in sky.each(Star)), None)
        self.setup, errors = first_setup(observation, grid, seed, given)
        self.stage2, self.schedule = stage2, stage2.prepare(sky)
        instrument.start(coverage)
        sky.start(self.setup)
        self.objective = Objective(observation, errors, sky, instrument, grid, loss=loss)
        self._take_networks_radius()
        # Dirty maps are a least-squares fit, so they must not see wild points. Stage 2 does.
        if (
            self._has_trained_network
            and (setup := self._corrected(self.objective)).errors.isinf().any()
        ):
            tame = self.setup.errors.where(setup.errors.isfinite(), np.inf)
            for environment in sky.each(Environment):
                environment.start(replace(self.setup, errors=tame))
                environment.to(grid.device)
            self._take_networks_radius()
        self.objective.likelihood.forget_noise()
        self.first = self.image()
        self.warning = convention_warning(self.objective) if coverage.polarised else None
        self.forget()

    def forget(self) -> None:
        """Whatever stage 2 has found."""
        self.detection: Detection | None = None
        self.caveats: list[str] = []  # on what is drawn as dust, and may be a companion
        self.posterior: Posterior | None = None
        self.ensemble: Ensemble | None = None
        self.significance: np.ndarray | None = None
        self.sweep: tuple[SweepPoint, ...] = ()
        self.monitor, self.strength = Monitor(), 0.0
        self.interrupted = self.dropped_environment = False
        self._curvature: Posterior | None = None  # of the last round

    def image(self, objective: Objective | None = None) -> StokesImage:
        objective = objective or self.objective
        observation, grid = objective.observation, objective.grid
        cube = objective.sky(grid)[: objective.planes].cpu().numpy()
        on_sky = observation.coverage.on_sky
        return StokesImage(cube, grid.pixel_mas, observation.target, on_sky=on_sky)

    def fit(self, progress: Progress, callback: Callback | None, search: bool) -> None:
        """Stage 2. With `search`, the star may gain companions."""
        sky, coverage = self.objective.sky, self.objective.observation.coverage
        steps = STEPS if self.stage2.steps is None else self.stage2.steps
        steps = self.schedule.steps if self.schedule else steps
        self.monitor = Monitor(progress, steps, callback, self.image)
        if not (any(sky.each(Star)) or (coverage.polarised and "vis2" in coverage.blocks)):
            self._fit_whole(steps, search=False)
            return
        # Differentials see an unpolarised point only through whatever is polarised, and its nulls.
        search = search and coverage.has_stokes_i
        may_be_binary = search and any(sky.each(Environment))
        if may_be_binary and (binary := fitted_binary(self.objective, self.setup)):
            self.objective = self._restarted(binary, list(binary.sky.each(AnalyticPart)))
        self.detection = self._fit_and_test(
            bare := BareStar(self.objective, self.setup), steps, search
        )
        if not self.detection.detected:
            self.warning = None
        if not (sky.on_pixels and self.detection.demands_light):
            self.objective, self._curvature, self.caveats = bare.objective, None, []
            self.dropped_environment = bool(sky.on_pixels)
            self.monitor(bare.objective, bare.objective.chi2())
        elif coverage.polarised and not self.detection.detected:
            self.objective.sky.polarised = False
            self._curvature = fit_gauss_newton(
                self.objective, self.monitor, steps // 3, ROUNDS[-1:]
            )

    def _fit_and_test(self, bare: BareStar, steps: int, search: bool) -> Detection:
        """Fit the dust, unless the bare star explains the data."""
        has_dust = bool(self.objective.sky.on_pixels)
        if search and not (has_dust and bare.detection.detected):
            bare.add_companions()
        self.detection = bare.detection
        if not has_dust or bare.explains_data:
            return bare.detection
        self._fit_whole(steps, search)
        detection = replace(bare.detection, polarised=bare.retest(self.objective))
        if search and not detection.detected:
            bare.add_companions()
        return replace(bare.detection, polarised=detection.polarised)

    def _fit_whole(self, steps: int, search: bool) -> None:
        if self.schedule:
            self._descend(self.monitor)
        elif self._has_trained_network:
            steps //= 2 + _MOST_LAST_ROUNDS
            self._curvature = self._fit_last_layer(self.objective, steps)
            if search and steps:
                self._add_companions(steps)
        else:
            self._curvature = fit_gauss_newton(self.objective, self.monitor, steps)

    def _fit_last_layer(self, objective: Objective, steps: int) -> Posterior:
        """With so many steps to a round. The first calibrates the data, which the network then
        sees again. The last is repeated while its curvature is too stale for it to converge."""
        monitor = self.monitor
        posterior = fit_gauss_newton(objective, monitor, steps, ROUNDS[:1], updates=1)
        corrected = self._corrected(objective)
        for environment in objective.sky.each(Environment):
            environment.see(corrected)
            environment.to(objective.grid.device)
        objective.fit_noise(_SECOND_FLOOR)
        descend_from(posterior, monitor, steps // 2)
        for updates in 5, *[2] * (_MOST_LAST_ROUNDS - 1):
            del posterior  # a Jacobian is the largest thing in memory
            limit = monitor.steps + steps
            posterior = fit_gauss_newton(objective, monitor, steps, _LAST_ROUND, updates)
            if monitor.steps < limit:
                break
        return posterior

    def _add_companions(self, steps: int) -> None:
        """While the residuals suggest a point, fit again with it; keep it if it is no clump."""
        assert self._curvature
        for companion in list(self.objective.sky.each(Companion)):
            if not self._stands_out(fitted_point(self._curvature, companion)):
                others = [x for x in self.objective.sky.each(AnalyticPart) if x is not companion]
                self.objective = self._restarted(self.objective, others)
                self._curvature = self._fit_last_layer(self.objective, steps)
        search = PointSearch(self._curvature)
        while len(stars := list(self.objective.sky.each(AnalyticPart))) <= MOST_COMPANIONS:
            if not (new := search.likeliest()):
                break
            new.start(self.setup)
            trial = self._restarted(self.objective, [*deepcopy(stars), new])
            posterior = self._fit_last_layer(trial, steps)
            if not self._stands_out(fitted_point(posterior, new)):
                self.monitor(self.objective, self.objective.chi2())
                break
            self.objective, self._curvature, search = trial, posterior, PointSearch(posterior)
        if len(stars) <= MOST_COMPANIONS:
            self.caveats.append(search.caveat)

    def _stands_out(self, point: Point) -> bool:
        if point.over_dust < COMPANION_THRESHOLD <= point.over_noise:
            self.caveats.append(point.caveat)
        return point.over_dust >= COMPANION_THRESHOLD

    def _restarted(self, fit: Objective, stars: Sequence[AnalyticPart]) -> Objective:
        """With that fit's instrument, and dust from the data less the companions."""
        objective = fit.with_sky(Sky(*stars, *deepcopy(self.objective.sky.on_pixels)))
        objective.regularisers = self.objective.regularisers
        corrected = self._corrected(objective if fit.sky.on_pixels else fit)
        for environment in objective.sky.each(Environment):
            environment.start(corrected)
            environment.to(objective.grid.device)
        return objective

    def add_errors(self, samples: int, executor: Executor | None, progress: Progress) -> None:
        objective, sky = self.objective, self.objective.sky
        wanted = (samples or any(sky.each(Star))) and sky.has_posterior
        if wanted:
            # The first image has already fitted what the data measure. So the evidence understates
            # how far it errs in what they do not, and no prior is left narrower than was expected.
            for gaussian in objective.gaussians:
                gaussian.set_spread(max(gaussian.spread, gaussian.expected_spread))
            if self._curvature:
                self._curvature.follow_spreads()
            self.posterior = self._curvature or Posterior(objective, Unknowns(objective))
        if self.posterior and objective.planes == 3 and sky.on_pixels and sky.polarised:
            self.significance = polarised_significance(self.posterior, self.setup.seed)
        if self.posterior and samples:
            self.ensemble = fit_ensemble(
                self.posterior, samples, self.setup.seed, executor, progress
            )

    def _descend(self, report: Report) -> None:
        assert self.schedule
        fit = self._descent(self.objective, report)
        fit.run(self.stage2.strength)
        self.strength = fit.strength
        if self.stage2.sweep:
            fitted = deepcopy(self.objective)
            self.objective, swept = fitted, self.objective
            self.sweep = sweep_strengths(fit, lambda: self.image(swept))
        for part in self.objective.sky.each(NetworkPart):
            part.freeze()

    def _descent(self, objective: Objective, report: Report) -> Descent:
        assert self.schedule
        consolidation = None
        if self.stage2.strength != 0:
            part = next(objective.sky.each(NetworkPart))
            consolidation = Consolidation(part.network, part.fisher)
        return Descent(objective, self.schedule, consolidation, report)

    @property
    def _has_trained_network(self) -> bool:
        return any(part.trained for part in self.objective.sky.each(Environment))

    def _take_networks_radius(self) -> None:
        for environment in self.objective.sky.each(Environment):
            for star in self.objective.sky.each(Star):
                star.resize(environment.star_diameter_mas)

    @torch.no_grad()
    def _corrected(self, objective: Objective) -> Setup:
        """The data, less what the present fit puts down to instrument, companions or outliers."""
        likelihood = objective.likelihood
        objective.fit_noise(ROUNDS[0][0])
        light = objective.present_light()
        objective.soften(ROUNDS[0][0])
        allowed = (likelihood.sigma / likelihood.scales).maximum(
            likelihood.errors * likelihood.scales
        )
        is_wild = abs(likelihood.differences(objective.predict(light))) > _WILD * allowed
        errors = likelihood.errors * likelihood.scales / likelihood.counts.sqrt()
        values = likelihood.values / light.gains[objective.instrument.group]
        if any(objective.sky.each(Companion)) and any(objective.sky.each(Star)):
            alone = objective.with_sky(
                Sky(*(x for x in objective.sky.parts if not isinstance(x, Companion)))
            )
            both = light, alone.present_light()
            seen, without = (objective.forward(x.image, x.visibilities) for x in both)
            values = values - seen + without
        errors = errors.masked_fill(is_wild, torch.inf).cpu().maximum(self.setup.errors)
        return replace(self.setup, values=values.cpu(), errors=errors)
