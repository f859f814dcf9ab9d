"""L-BFGS from a given inverse Hessian, which neither torch's nor SciPy's can take."""

import math
from collections.abc import Callable, Iterator

from torch import Tensor

_ARMIJO = 1e-4
_BACKTRACKS, _SHORTER = 12, 0.3


def descend(
    function: Callable[[Tensor], tuple[float, Tensor]],
    x: Tensor,
    inverse_hessian: Callable[[Tensor], Tensor],
    tolerance: float,
) -> Iterator[tuple[Tensor, float]]:
    """Each new point and its value, until a step promises a fall of less than `tolerance`.

    `function` gives the value and its gradient.
    """
    value, gradient = function(x)
    history: list[tuple[Tensor, Tensor, float]] = []
    length = 1.0
    while True:
        direction, weights = -gradient, []
        for step, change, curvature in reversed(history):
            weights.append(float(step @ direction) / curvature)
            direction = direction - weights[-1] * change
        direction = inverse_hessian(direction)
        for (step, change, curvature), weight in zip(history, reversed(weights), strict=True):
            direction = direction + (weight - float(change @ direction) / curvature) * step
        slope = float(gradient @ direction)
        if not -slope > 2 * tolerance:
            return
        for _ in range(_BACKTRACKS):
            new_value, new_gradient = function(x + length * direction)
            if new_value <= value + _ARMIJO * length * slope and math.isfinite(new_gradient.sum()):
                break
            length *= _SHORTER
        else:
            return
        step, change = length * direction, new_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, curvature))
        x, value, gradient, length = x + step, new_value, new_gradient, min(1, length / _SHORTER)
        yield x, value
