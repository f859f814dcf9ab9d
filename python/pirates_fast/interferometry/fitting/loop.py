"""Stage 2: fit a generator's weights to one observation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...common.errors import InputError
from ...common.progress import Progress
from ..models.generators import Generator
from .adam import FlatAdam
from .consolidation import Consolidation
from .misfit import Misfit

_WARM_UP = 20
_CHECK = 25  # steps between tests for a plateau
_REDUCTION, _PATIENCE = 0.8, 5  # of the paper's rate, and in epochs
_RUNG, _RUNGS = 6, 12  # steps at each λ of the continuation, and the most λ tried
_FIRST_PULL = 0.5  # the first λ's penalty, over the rise in χ² that is allowed
_ALLOWED = 0.5  # that rise, in standard deviations of χ²
_LAG = 2  # of λ over the strength that the weights have yet settled to
_GOOD_CHI2, _HARDEST = 1.15, 1e-4  # a worse fit goes on, down to this softening
_OVERFITTED = 0.5  # a χ²/N below this shows that the errors are not the noise
_SLOWER = 0.4  # of the rate, after a plateau that its own jitter may have caused
_SETTLED = 0.01  # the relative fall in loss, per check, of a good fit that is done


@dataclass(frozen=True)
class Schedule:
    """Adam's rate warms up and holds while the softening of the errors is taken away. Once the
    loss stops falling, or the steps are about to run out, the rate cools to zero.

    With an `epoch` of so many steps, the rate instead falls whenever the loss stalls.
    """

    rate: float
    steps: int  # at most
    hardening_steps: int
    cooling_steps: int
    softening: tuple[float, float]  # first and last uncertainty of the visibilities
    tolerance: float  # the relative fall in loss, over two checks, that counts as progress
    epoch: int = 0


def plateau_factor(losses: Sequence[float], least: float) -> float:
    """The paper's factor of the rate after epochs with these losses; zero once below `least`."""
    factor, best, waited = 1.0, math.inf, 0
    for loss in losses:
        best, waited = (loss, 0) if loss < (1 - 1e-4) * best else (best, waited + 1)
        if waited == _PATIENCE:
            factor, waited = factor * _REDUCTION, 0
    return factor if factor >= least else 0.0


class Fit:
    """Adam on χ² + the generator's penalty + λ Σ F (θ − θ*)², where λ is `strength`."""

    def __init__(
        self,
        generator: Generator,
        misfit: Misfit,
        consolidation: Consolidation | None,
        progress: Progress,
    ) -> None:
        self.generator, self.misfit, self.consolidation = generator, misfit, consolidation
        self.strength, self.progress = 0.0, progress
        self.losses: list[float] = []
        self._adam = FlatAdam([w for w in generator.parameters() if w.requires_grad])
        self._stokes, self._penalty = generator()

    @property
    def image(self) -> Tensor:
        return self._stokes.detach()

    @property
    def drift(self) -> float:
        """Σ F (θ − θ*)²."""
        assert self.consolidation
        return float(self.consolidation(self._adam.vector)[0])

    def run(self, schedule: Schedule, strength: float | None) -> None:
        """The whole fit. With no strength, the strongest that keeps the fit within the errors."""
        self.strength = strength or 0.0
        cooling = min(schedule.cooling_steps, schedule.steps // 3)
        rungs = min(_RUNGS, schedule.steps // (5 * _RUNG)) if strength is None else 0
        rate = self._settle(schedule, schedule.steps - cooling - rungs * _RUNG)
        if rungs:
            self._strengthen(max(rate, _SLOWER * schedule.rate), rungs, cooling)
        self.cool(rate, cooling)

    def cool(self, rate: float, steps: int) -> None:
        end = len(self.losses) + steps
        for left in range(steps, 0, -1):
            self._step(rate * left / steps, end)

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
                chi2 = self.misfit.plain(self.image)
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
                self.misfit.soften(self.image, first * (last / first) ** min(1, step / hardening))
            self._step(rate * min(1, (step + 1) / _WARM_UP), schedule.steps)
        return rate

    def _stalls(self, since: int, window: int, tolerance: float) -> bool:
        """Whether the last steps have hardly bettered the best loss since an earlier one."""
        if len(self.losses) < since + window:
            return False
        before = min(self.losses[min(since, len(self.losses) - window - 1) : -window])
        return min(self.losses[-window:]) > (1 - tolerance) * before

    def _strengthen(self, rate: float, rungs: int, cooling: int) -> None:
        """Double λ, from the weights as they stand, until the fit has worsened measurably.

        The loss sees the points at nulls, and the plain χ² sees those that the loss gives up on.
        """
        end, count = len(self.losses) + rungs * _RUNG + cooling, len(self.misfit)

        def fits_of_rung() -> Tensor:
            fits = []
            for _ in range(_RUNG):
                self._step(rate, end)
                fits.append([self.misfit(self.image).item(), self.misfit.plain(self.image)])
            return torch.tensor(fits[_RUNG // 2 :]).amin(0)

        best = fits_of_rung()
        allowed = _ALLOWED * best * math.sqrt(2 / count)
        drift = self.drift / count
        for rung in range(rungs - 1 if drift else 0):
            kept, self.strength = self.strength, 2**rung * _FIRST_PULL * float(allowed[0]) / drift
            if (fits_of_rung() > best + allowed).any():
                self.strength = kept / _LAG
                break

    def _step(self, rate: float, end: int) -> None:
        count = len(self.misfit)
        loss = self.misfit(self._stokes) + self._penalty / count
        gradient = self._adam.gradient(loss)
        if self.strength and self.consolidation:
            drift, pull = self.consolidation(self._adam.vector)
            loss = loss + self.strength / count * drift
            gradient.add_(pull, alpha=2 * self.strength / count)
        value, length = torch.stack([loss.detach(), (gradient @ gradient).sqrt()]).tolist()
        self.losses.append(value)
        if not math.isfinite(value + length):
            raise InputError(
                f"the fit diverged at step {len(self.losses)}; check the data's values and errors"
            )
        # The logarithm's gradient, clipped, keeps one size while the loss falls by decades.
        self._adam.step(gradient.div_(max(value, length, 1e-30)), rate)
        self._stokes, self._penalty = self.generator()
        self.progress(len(self.losses), end, f"loss {self.losses[-1]:.3g}")
