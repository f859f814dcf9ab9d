"""The BFGS kernel in pure torch. Members take their own decisions through masks."""

from typing import NamedTuple

import torch
from torch import Tensor


class Settings(NamedTuple):
    tolerance: float  # a member is done when its next step promises less of a fall,
    most_steps: int  # or after so many steps,
    most_misses: int = 12  # or when so many trials in a row have failed
    armijo: float = 1e-4  # the share of its promise that a trial must keep
    shorter: float = 0.3  # of a trial's length, after one that failed
    flattest: float = 0.02  # the share of its slope that a step must lose, to teach any curvature


class State(NamedTuple):
    """The inverse Hessian is a given one, plus s uᵀ + u sᵀ for each pair in the history."""

    status: Tensor  # (batch, 7): value, length, slope, misses, steps, pairs, and whether done
    points: Tensor  # (batch, n): the best so far
    gradients: Tensor
    directions: Tensor
    trials: Tensor  # where the cost is wanted next
    history: Tensor  # (batch, memory, 2, n)


def twin_step(
    state: State, settings: Settings, values: Tensor, gradients: Tensor, preconditioned: Tensor
) -> None:
    """In place, given the cost and its gradient at the trials, and that times the first inverse
    Hessian. A history that is full takes no more pairs."""
    value, length, slope, misses, steps, pairs, done = state.status.T[..., None]
    history, values, is_live = state.history, values[:, None], done == 0

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(-1, keepdim=True)

    def times(pairs: Tensor) -> Tensor:
        return (pairs * dot(pairs, gradients[:, None, None]).flip(2)).sum((1, 2))

    is_lower = values <= value + settings.armijo * length * slope
    accepts = is_live & ((steps < 0) | (is_lower & gradients.sum(1, keepdim=True).isfinite()))
    product = preconditioned + times(history)
    step, change = length * state.directions, gradients - state.gradients
    curvature, image = dot(step, change), product + state.directions
    partner = ((1 + dot(image, change) / curvature) / 2 * step - image) / curvature
    learns = (
        accepts & (curvature > -settings.flattest * length * slope) & (pairs < history.shape[1])
    )
    pair = torch.stack([step, partner], 1).where(learns[..., None], 0)[:, None]
    places = torch.arange(history.shape[1], device=history.device) == pairs
    history += pair * places[..., None, None]
    direction = -(product + times(pair))
    is_spoilt = accepts & ~(dot(direction, gradients) < 0)  # by rounding
    history.masked_fill_(is_spoilt[..., None, None], 0)
    direction, stored = (-preconditioned).where(is_spoilt, direction), (pairs + learns) * ~is_spoilt

    for kept, new in zip(state[1:4], (state.trials, gradients, direction), strict=True):
        kept.copy_(new.where(accepts, kept))
    promise = dot(direction, gradients)
    is_over = ~(-promise > 2 * settings.tolerance) | (steps + 1 >= settings.most_steps)
    longer = (length / settings.shorter).clamp(max=1)
    accepted = values, longer, promise, 0 * misses, steps + 1, stored, is_over
    gives_up = misses + 1 >= settings.most_misses
    missed = value, length * settings.shorter, slope, misses + 1, steps, pairs, gives_up
    status = torch.cat(accepted, 1).where(accepts, torch.cat(missed, 1))
    state.status.copy_(status.where(is_live, state.status))
    state.trials.copy_(state.points.where(done > 0, state.points + length * state.directions))
