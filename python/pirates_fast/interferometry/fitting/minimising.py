"""The cost of a batch of unknowns, and its descent by BFGS."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ...common.graphs import replayed
from ...ops.bfgs import Bfgs
from ...ops.bfgs_twin import Settings
from ...ops.sky import Cost
from .objective import Objective
from .unknowns import Unknowns

LOOK_INTERVAL = 20  # trials between looks at the progress, each of which waits for a GPU


def neg_log_posterior(
    objective: Objective,
    unknowns: Unknowns,
    noise: Tensor | None = None,
    centres: Tensor | None = None,
) -> Cost:
    """−2 log posterior: in one kernel if it knows all the parts, else through autograd.

    Members of an ensemble each have `noise` on their residuals and a centre for their prior. They
    pay no penalties.
    """
    op = objective.sky_op(unknowns.gaussians)
    if op and (measurements := objective.measurements(noise, centres)):
        return op.cost(measurements)

    def of_one(x: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        unknowns.set(x)
        misfit = objective.misfit(noise)
        return misfit.detach().to(x), unknowns.gradient(misfit)

    def cost(x: Tensor) -> tuple[Tensor, Tensor]:
        away = x if centres is None else x - centres
        if op and not objective.regularisers:
            light = objective.light_of(op(own := x.detach().requires_grad_()))
            misfits = objective.misfit_of(light, noise).to(x)
            gradients = torch.autograd.grad(misfits.sum(), own)[0]
        else:
            each = map(of_one, x, [None] * len(x) if noise is None else noise)
            misfits, gradients = map(torch.stack, zip(*each, strict=True))
        return misfits.detach() + away.square().sum(1), gradients.add(away, alpha=2)

    return cost


def descend(
    cost: Cost,
    start: Tensor,
    inverse_hessian: Callable[[Tensor], Tensor],
    settings: Settings,
    interval: int = LOOK_INTERVAL,
    replay: bool = False,
) -> Iterator[tuple[Tensor, float, int]]:
    """After every `interval` trials, and at the end: the best points, with the first one's value
    and steps. Nothing is read back in between. With `replay`, a trial may be a CUDA graph."""
    search = Bfgs(start, settings)

    def trial() -> bool:
        values, gradients = cost(search.state.trials)
        return search.step(values, gradients, inverse_hessian(gradients))

    step, is_done = replayed(trial, start.device) if replay else trial, False
    while not is_done:
        any(step() for _ in range(interval))
        value, steps, is_done = search.look()
        yield search.state.points, value, steps
