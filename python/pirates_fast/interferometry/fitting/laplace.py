"""The one fit: a model's best unknowns, and the Gaussian posterior about them.

Each round takes the curvature, descends, and then sets the noise and the priors' uncertain spreads
towards the highest evidence.
"""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..likelihood.likelihood import Response
from ..likelihood.noise import Noise
from .curvature import Curvature
from .model import Model
from .nulls import cross_nulls
from .survey import Survey

_FEW = 200  # unknowns, up to which a new curvature costs no more than a gradient
_STEPS_PER_CURVATURE = 20  # beyond that
_MOST_ROUNDS = {True: 20, False: 7}  # for few unknowns, and for many
_TOLERANCE = {True: 0.2, False: 6.0}  # the change in cost over a round, of a fit that is done
# The least error of the visibilities in a new sky's first rounds. Its nulls are in the wrong
# place, and no gradient crosses the jump in phase there.
_ANNEALING = 0.015, 0.004
_SCANS = 1, 3, 7  # the rounds, from 0, that end with a scan for nulls on the wrong side
_ROUGH = 0.003  # of what is unexplained, which adds to that
_HOPE = 3.0  # times the gain of its last round, which a fit may yet make
_CHANCE = 2.0  # standard deviations of χ², by which a sky that explains the data may miss them
_PROBES = 32  # random vectors, which give a trace for many unknowns


class Fit:
    """It changes its model. `cost` is −2 log of the evidence times the sky's prior odds, and is
    infinite if the fit has diverged."""

    def __init__(
        self, model: Model, report: Callable[["Fit", int], None] | None = None, anneal: bool = False
    ) -> None:
        """`report` is given the fit after each round, and the steps that this took."""
        self.model, self.sky, self._report = model, model.sky, report
        self.rounds = self.steps = 0
        self.is_small, self.is_done = sum(model.sizes) <= _FEW, not model.sizes
        self.first = None if self.is_small else model.copy()
        """An image's model, as it was before it was fitted."""
        self._best: tuple[float, Tensor, list[float], Noise] | None = None
        self._count = model.likelihood.noise.count
        self._floors = list(_ANNEALING * anneal)
        self._damping, self.last_gain = 0.0, math.inf
        with torch.no_grad():
            self._linearise(*model.light(), noise_steps=3)

    def refine(
        self, rounds: int | None = None, most_steps: float = math.inf, bar: float = math.inf
    ) -> "Fit":
        """Take so many more rounds, or as many as it needs, while it may yet cost under `bar`."""
        most = _MOST_ROUNDS[self.is_small]
        last = most if rounds is None else min(self.rounds + rounds, most)
        while not self.is_done and self.rounds < last and self.steps < most_steps:
            if self.cost - _HOPE * self.last_gain > bar:
                break
            before = self.cost
            steps = self._round(int(min(_STEPS_PER_CURVATURE, most_steps - self.steps)))
            self.rounds, self.steps = self.rounds + 1, self.steps + steps
            self.last_gain = abs(before - self.cost)
            self.is_done |= self._is_annealed and self.last_gain < self.tolerance
            if self._report:
                self._report(self, steps)
        if self._best and self._best[0] < self.cost - self.tolerance:
            self._restore()
        return self

    @torch.no_grad()
    def _restore(self) -> None:
        """A round can end higher than it began, since it moves the nulls that set the noise."""
        assert self._best
        model, (_, unknowns, spreads, noise) = self.model, self._best
        for gaussian, spread in zip(model.gaussians, spreads, strict=True):
            gaussian.spread = spread
        model.set(unknowns)
        model.likelihood.noise = copy(noise)
        self._linearise(*model.light(), noise_steps=0)

    @torch.no_grad()
    def _round(self, most_steps: int) -> int:
        model, measured = self.model, self.measured()
        if self.is_small and not self._has_penalty:
            steps, light = 1, self._gauss_newton_step()
        else:
            steps, light = self._quasi_newton_steps(most_steps), model.light()
        if self.rounds in _SCANS and cross_nulls(model, light[0]):
            light = model.light()
        for gaussian in model.gaussians:
            if gaussian.freedom < math.inf:
                gaussian.learn_spread(
                    max(float(measured[model.columns[id(gaussian.whitened)]].sum()), 0)
                )
        self._linearise(*light, 1 if self.is_small else 3, float(measured.sum()))
        return steps

    def _linearise(
        self, visibilities: Tensor, penalty: Tensor | float, noise_steps: int, absorbed: float = 0
    ) -> None:
        model, self.visibilities = self.model, visibilities
        self.release()
        self._is_annealed = not self._floors
        floor = self._floors.pop(0) if self._floors else 0
        model.likelihood.adapt(visibilities, noise_steps, absorbed, floor)
        self.response = Response(model.likelihood, visibilities, packed=not self.is_small)
        self.unknowns = model.get()
        self._has_penalty = isinstance(penalty, Tensor)
        priors = float(penalty) + float(self.unknowns.square().sum())
        self._misfit = self.response.smooth_misfit + priors
        self._noise_cost = model.likelihood.noise.cost
        priors += sum(x.spread_cost for x in model.gaussians) + self._noise_cost
        cost = self.response.misfit + priors + self.curvature.log_volume
        self.is_done |= not math.isfinite(cost)
        self.log_evidence = -cost / 2 if math.isfinite(cost) else -math.inf
        self.cost = self.sky.odds_cost + cost if math.isfinite(cost) else math.inf
        if self._is_annealed and self.cost < (self._best[0] if self._best else math.inf):
            spreads = [gaussian.spread for gaussian in model.gaussians]
            self._best = self.cost, self.unknowns, spreads, copy(model.likelihood.noise)

    def _gauss_newton_step(self) -> tuple[Tensor, Tensor | float]:
        """Levenberg's: it is damped until it goes downhill. Returns the new light."""
        model, rows, start = self.model, self.curvature.rows, self.unknowns
        powers, axes = torch.linalg.eigh(rows.T @ rows)
        pulls = (self.response.residuals @ rows + start) @ axes
        for _ in range(8):
            step = axes @ (pulls / (powers.clamp(min=0) + 1 + self._damping))
            if step.abs().max() < 3:  # σ of a prior; the model is never linear so far
                model.set(trial := start - step)
                light = model.light()
                if model.likelihood(light[0], self.response.counts) + trial @ trial <= self._misfit:
                    self._damping /= 4
                    return light
            self._damping = max(6 * self._damping, float(pulls.norm() / step.norm()) / 4)
        model.set(start)
        return self.visibilities, 0.0

    def _quasi_newton_steps(self, most: int) -> int:
        """By L-BFGS, in coordinates in which the curvature is 1."""
        from scipy.optimize import minimize

        model, start, curvature = self.model, self.unknowns, self.curvature
        best = self._misfit, start

        @torch.enable_grad()
        def cost(away: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            model.set(trial := start + curvature.root(torch.as_tensor(away)[:, None])[:, 0])
            misfit = model.misfit(self.response.counts)
            value = misfit.item() + float(trial @ trial)
            gradient = model.gradient(misfit) + 2 * trial
            if not math.isfinite(value + float(gradient.sum())):
                return 1e30, np.zeros_like(away)
            best = min(best, (value, trial), key=lambda pair: pair[0])
            return value, curvature.root_transposed(gradient[:, None])[:, 0].cpu().numpy()

        options = {"maxiter": most, "maxfun": 2 * most, "ftol": 0.3 / max(abs(self._misfit), 1)}
        try:
            return minimize(
                cost, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options
            ).nit
        finally:
            model.set(best[1])

    @torch.no_grad()
    def widen_for_errors(self) -> None:
        """Take the curvature under priors no narrower than errors need. The cost stays as it is."""
        narrow = [x for x in self.model.gaussians if x.spread < x.least_for_errors]
        for gaussian in narrow:
            gaussian.set_spread(gaussian.least_for_errors)
        if narrow:
            self.unknowns = self.model.get()
            self.release()

    def release(self) -> None:
        """Free the largest arrays, which are made again if they are needed."""
        for name in "curvature", "survey":
            vars(self).pop(name, None)

    @cached_property
    @torch.no_grad()
    def curvature(self) -> Curvature:
        return Curvature(self.model.jacobian(self.response), self.is_small)

    @property
    def unexplained(self) -> float:
        """What its residuals and its fitted noise cost, beyond chance."""
        return (
            self._noise_cost
            + self.response.misfit
            - self._count
            - _CHANCE * math.sqrt(2 * self._count)
        )

    @property
    def tolerance(self) -> float:
        """The change in cost that is too small to matter, which grows with the misfit."""
        return _TOLERANCE[self.is_small] + _ROUGH * max(self.unexplained, 0)

    def measured(self) -> Tensor:
        """How far the data, and not the prior, fix each unknown: 1 less its posterior variance."""
        count = len(self.unknowns)
        if self.is_small:
            return 1 - self.curvature.root(torch.eye(count, dtype=torch.float64)).square().sum(1)
        probes = torch.as_tensor(np.random.default_rng(0).choice([-1.0, 1.0], (count, _PROBES)))
        return 1 - (probes * self.curvature.covariance(probes)).mean(1)

    def error(self, figure: Tensor) -> float:
        """The standard deviation of any differentiable function of the unknowns."""
        if not figure.requires_grad:
            return 0.0
        return float(self.curvature.root_transposed(self.model.gradient(figure)[:, None]).norm())

    def sample(self, count: int, random: np.random.Generator) -> Tensor:
        """Departures (count, unknowns) from the best fit."""
        return self.curvature.root(
            torch.as_tensor(random.normal(size=(len(self.unknowns), count)))
        ).T

    @cached_property
    def survey(self) -> Survey:
        """What the data say of light that the sky lacks."""
        return Survey(self.model, self.visibilities, self.response, self.curvature)
