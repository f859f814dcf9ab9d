"""Stage 2: fit all of a generator's weights to one observation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..common.errors import InputError
from ..common.progress import Progress
from .generators import Generator
from .misfit import Misfit

_WARM_UP = 20
_CHECK = 50  # steps between tests for a plateau


@dataclass(frozen=True)
class Schedule:
    """Adam's rate warms up and holds while the softening of the errors is taken away. Once the
    loss stops falling, or the steps are about to run out, the rate cools to zero."""

    rate: float
    steps: int  # at most
    hardening_steps: int
    cooling_steps: int
    softening: tuple[float, float]  # first and last uncertainty of the visibilities
    tolerance: float  # the relative fall in loss, per check, that counts as progress


def fit(
    generator: Generator, misfit: Misfit, schedule: Schedule, progress: Progress
) -> tuple[Tensor, int]:
    """The final image, and the number of steps taken."""
    weights = list(generator.parameters())
    optimiser = torch.optim.Adam(weights, betas=(0.9, 0.99), fused=True)
    end = schedule.steps
    hardening = max(1, min(schedule.hardening_steps, end // 2))
    cooling = max(1, min(schedule.cooling_steps, end // 3))
    first, last = schedule.softening
    losses: list[float] = []
    stokes, penalty = generator()
    while (step := len(losses)) < end:
        if step % 10 == 0:
            misfit.soften(stokes, first * (last / first) ** min(1, step / hardening))
        loss = misfit(stokes) + penalty / len(misfit)
        losses.append(loss.item())
        if step % _CHECK == 0 and step >= hardening + _CHECK:
            before, now = min(losses[hardening:-_CHECK]), min(losses[-_CHECK:])
            if now > (1 - schedule.tolerance) * before:
                end = min(end, step + cooling)
        optimiser.zero_grad()
        # The logarithm keeps gradients of one size while the loss falls by decades.
        loss.log().backward()
        if not math.isfinite(torch.nn.utils.clip_grad_norm_(weights, 1.0)):
            raise InputError(f"the fit diverged at step {step}; check the data's values and errors")
        rate = schedule.rate * min(1, (step + 1) / _WARM_UP, (end - step) / cooling)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        stokes, penalty = generator()
        progress(step + 1, end, f"loss {losses[-1]:.3g}")
    return stokes.detach(), len(losses)
