"""Stage 2 by Adam: all of a network's weights, as in the paper."""

import math

import torch

from ...common.errors import InputError
from .adam import FlatAdam
from .consolidation import Consolidation
from .gauss_newton import Report
from .objective import Objective
from .schedules import Schedule, plateau_factor

_WARM_UP = 20
_CHECK = 25  # steps between tests for a plateau
_RUNG, _RUNGS = 6, 12  # steps at each λ of the continuation, and the most λ tried
_FIRST_PULL = 0.5  # the first λ's penalty, over the rise in χ² that is allowed
_ALLOWED = 0.5  # that rise, in standard deviations of χ²
_LAG = 2  # of λ over the strength that the weights have yet settled to
_GOOD_CHI2, _HARDEST = 1.15, 1e-4  # a worse fit goes on, down to this softening
_OVERFITTED = 0.5  # a χ²/N below this shows that the errors are not the noise
_SLOWER = 0.4  # of the rate, after a plateau that its own jitter may have caused
_SETTLED = 0.01  # the relative fall in loss, per check, of a good fit that is done
_GAUSSIAN_RATE = 0.03  # of the star's and the instrument's unknowns, in σ of their priors


class Descent:
    """Adam on the objective + λ Σ F (θ − θ*)², where λ is `strength`."""

    def __init__(
        self,
        objective: Objective,
        schedule: Schedule,
        consolidation: Consolidation | None,
        report: Report,
    ) -> None:
        self.objective, self.schedule, self.consolidation = objective, schedule, consolidation
        self.strength, self.report = 0.0, report
        self.losses: list[float] = []
        for gaussian in objective.gaussians:  # no evidence is weighed, so none starts wider
            gaussian.set_spread(gaussian.expected_spread)
        self._whites = [gaussian.white for gaussian in objective.gaussians]
        groups = objective.network_weights, objective.own_parameters, self._whites
        speeds = 1, 1, _GAUSSIAN_RATE / schedule.rate
        self._adams = [(FlatAdam(g), speed) for g, speed in zip(groups, speeds, strict=True) if g]
        self._weights = [weight for group in groups for weight in group]

    @property
    def drift(self) -> float:
        """Σ F (θ − θ*)²."""
        assert self.consolidation
        return float(self.consolidation(self._adams[0][0].vector)[0])

    def run(self, strength: float | None) -> None:
        """The whole fit. With no strength, the strongest that keeps the fit within the errors."""
        schedule, self.strength = self.schedule, strength or 0.0
        cooling = min(schedule.cooling_steps, schedule.steps // 3)
        rungs = min(_RUNGS, schedule.steps // (5 * _RUNG)) if strength is None else 0
        rate = self._settle(schedule, schedule.steps - cooling - rungs * _RUNG)
        # Until now the misfit was the image's, not the noise's.
        self.objective.fit_noise(self.objective.likelihood.doubt)
        if rungs:
            self._strengthen(max(rate, _SLOWER * schedule.rate), rungs)
        self.cool(rate, cooling)

    def cool(self, rate: float, steps: int) -> None:
        for left in range(steps, 0, -1):
            self._step(rate * left / steps)

    def _settle(self, schedule: Schedule, steps: int) -> float:
        """Descend to a plateau, and return the last rate."""
        since = hardening = max(1, min(schedule.hardening_steps, schedule.steps // 2))
        (first, last), rate, losses = schedule.softening, schedule.rate, self.losses
        for step in range(steps):
            if schedule.epoch and step % schedule.epoch == 0 and step > since:
                means = torch.tensor(losses).view(-1, schedule.epoch).mean(1).tolist()
                factor = plateau_factor(means[-(-since // schedule.epoch) :], least=1e-3)
                if not factor:
                    break
                rate = schedule.rate * factor
            elif not schedule.epoch and step % _CHECK == 0 and step >= since + _CHECK:
                chi2 = self.objective.chi2()
                # Once the data are fitted to their noise, little is left to gain by waiting.
                if _OVERFITTED < chi2 < _GOOD_CHI2 and self._stalls(since, _CHECK, _SETTLED):
                    break
                if self._stalls(since, 2 * _CHECK, schedule.tolerance):
                    # Very precise phases are still hidden by what is left of the softening.
                    if last > _HARDEST and chi2 >= _GOOD_CHI2:
                        last, since = max(_HARDEST, last / 4), step + _CHECK
                    elif rate == schedule.rate:
                        rate, since = _SLOWER * rate, step
                    else:
                        break
            if step % 10 == 0:
                self.objective.soften(first * (last / first) ** min(1, step / hardening))
            self._step(rate * min(1, (step + 1) / _WARM_UP))
        return rate

    def _stalls(self, since: int, window: int, tolerance: float) -> bool:
        """Whether the last steps have hardly bettered the best loss since an earlier one."""
        if len(self.losses) < since + window:
            return False
        before = min(self.losses[min(since, len(self.losses) - window - 1) : -window])
        return min(self.losses[-window:]) > (1 - tolerance) * before

    def _strengthen(self, rate: float, rungs: int) -> None:
        """Double λ, from the weights as they stand, until the fit has worsened measurably.

        The loss sees the points at nulls, and the plain χ² sees those that the loss gives up on.
        """
        count = len(self.objective.errors)

        def fits_of_rung() -> torch.Tensor:
            fits = []
            for _ in range(_RUNG):
                self._step(rate)
                fits.append([self.objective.misfit().item() / count, self.objective.chi2()])
            return torch.tensor(fits[_RUNG // 2 :]).amin(0)

        best = fits_of_rung()
        allowed = _ALLOWED * best * math.sqrt(2 / count)
        drift = self.drift / count
        for rung in range(rungs - 1 if drift else 0):
            kept, self.strength = self.strength, 2**rung * _FIRST_PULL * float(allowed[0]) / drift
            if (fits_of_rung() > best + allowed).any():
                self.strength = kept / _LAG
                break

    def _step(self, rate: float) -> None:
        loss = self.objective.misfit() + sum(white.square().sum() for white in self._whites)
        parts = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        gradients = gradient.split([len(adam.vector) for adam, _ in self._adams])
        if self.strength and self.consolidation:
            drift, pull = self.consolidation(self._adams[0][0].vector)
            loss = loss + self.strength * drift
            gradients[0].add_(pull, alpha=2 * self.strength)
        value, length = torch.stack([loss.detach(), gradient.norm()]).tolist()
        self.losses.append(value / len(self.objective.errors))
        if not math.isfinite(value + length):
            raise InputError(
                f"the fit diverged at step {len(self.losses)}; check the data's values and errors"
            )
        # The logarithm's gradient, clipped, keeps one size while the loss falls by decades.
        gradient /= max(value, length, 1e-30)
        for (adam, speed), own in zip(self._adams, gradients, strict=True):
            adam.step(own, speed * rate)
        self.report(self.objective, self.losses[-1])
