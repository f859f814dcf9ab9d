"""The default stage 2: rounds of BFGS, each from the curvature of a Gauss-Newton posterior."""

from collections.abc import Sequence

from ...common.errors import InputError
from ...ops.bfgs_twin import Settings
from .minimising import descend, neg_log_posterior
from .monitor import Monitor
from .objective import Objective
from .posterior import Posterior
from .unknowns import Unknowns

Rounds = Sequence[Sequence[float]]
"""For each curvature that is computed, the least σ_V of each descent that uses it."""

ROUNDS: Rounds = (0.015, 0.005), (0.003, 1e-3), (2e-4, 1e-5)
STEPS = 360
STAR_ROUNDS: Rounds = (0.015,), (3e-3,), (5e-4, 1e-5)  # for stars without dust
STAR_STEPS = 100
_TOLERANCE = 0.03  # in χ²


def fit_gauss_newton(
    objective: Objective,
    monitor: Monitor,
    steps: int = STEPS,
    rounds: Rounds = ROUNDS,
    updates: int = 3,
) -> Posterior:
    """Each round fits the noise to the residuals, the priors' spreads to the evidence by so many
    `updates`, and then the unknowns to both. Returns the last round's posterior."""
    unknowns, left = Unknowns(objective), sum(map(len, rounds))
    if not objective.misfit_of(objective.present_light()).isfinite():
        raise InputError("the first image has no finite fit; check the data's values and errors")
    for floors in rounds:
        for number, floor in enumerate(floors):
            objective.fit_noise(floor)
            if number == 0:
                posterior = Posterior(objective, unknowns, updates)
                if objective.sky.on_pixels:
                    objective.set_leverages(posterior.leverages)
            steps -= descend_from(posterior, monitor, steps // left)
            left -= 1
    return posterior


def descend_from(posterior: Posterior, monitor: Monitor, most_steps: int) -> int:
    """From the present state, with this curvature. Returns how many steps it took."""
    objective, unknowns, taken = posterior.objective, posterior.unknowns, 0
    cost, best = neg_log_posterior(objective, unknowns), unknowns.get()[None]
    settings, inverse = Settings(_TOLERANCE, most_steps), posterior.inverse_hessian
    path = descend(cost, best, inverse, settings, monitor.interval, objective.is_built_in)
    try:
        for best, value, steps in path:
            if steps > taken:
                unknowns.set(best[0])
                monitor(objective, value / len(objective.errors), steps - taken)
                taken = steps
    finally:
        unknowns.set(best[0])
    return taken
