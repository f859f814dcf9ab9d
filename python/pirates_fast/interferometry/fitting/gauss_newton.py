"""The default stage 2: rounds of L-BFGS, each from the curvature of a Gauss-Newton posterior."""

import math
from collections.abc import Callable, Sequence
from itertools import islice

from torch import Tensor

from ...common.errors import InputError
from .lbfgs import descend
from .objective import Objective
from .posterior import Posterior, Unknowns

Report = Callable[[Objective, float], None]
"""Called after each step, with the loss per measurement."""

Rounds = Sequence[Sequence[float]]
"""For each curvature that is computed, the least σ_V of each descent that uses it."""

ROUNDS: Rounds = (0.015, 0.005), (0.003, 1e-3), (2e-4, 1e-5)
STEPS = 240
_TOLERANCE = 0.03  # in χ²


def fit_gauss_newton(
    objective: Objective,
    report: Report,
    steps: int = STEPS,
    rounds: Rounds = ROUNDS,
) -> None:
    """Each round fits the noise to the residuals, the priors' spreads to the evidence, and then the
    unknowns to both."""
    unknowns = Unknowns(objective)

    def neg_log_posterior(x: Tensor) -> tuple[float, Tensor]:
        unknowns.set(x)
        misfit = objective.misfit()
        return misfit.item() + float(x @ x), unknowns.gradient(misfit) + 2 * x

    if not math.isfinite(neg_log_posterior(unknowns.get())[0]):
        raise InputError("the first image has no finite fit; check the data's values and errors")
    descents = [(k == 0, doubt) for doubts in rounds for k, doubt in enumerate(doubts)]
    for number, (is_new_round, doubt) in enumerate(descents):
        objective.fit_noise(doubt)
        if is_new_round:
            posterior = Posterior(objective, unknowns, learn=True)
            if objective.sky.on_pixels:
                objective.set_leverages(posterior.leverages())
        best, share = unknowns.get(), steps // (len(descents) - number)
        path = descend(neg_log_posterior, best, posterior.inverse_hessian, _TOLERANCE)
        try:
            for best, value in islice(path, share):  # noqa: B007 (it is kept)
                steps -= 1
                report(objective, value / len(objective.errors))
        finally:
            unknowns.set(best)
