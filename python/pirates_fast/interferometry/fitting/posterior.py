"""The Gauss-Newton posterior about the present state: errors, evidence and a preconditioner.

Every unknown is scaled to a prior of unit variance. With R the residuals' Jacobian, the covariance
is (1 + RᵀR)⁻¹ = 1 − Rᵀ M⁻¹ R, where M = 1 + R Rᵀ is only as large as the data.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from ..models.gaussian import Gaussian
from .jacobian import jacobian
from .objective import Objective

_SPREAD_UPDATES = 3


class Unknowns:
    """An objective's unknowns as one vector on the CPU. A parameter that has no prior gets one of
    unit variance about its present value."""

    def __init__(self, objective: Objective, without: Sequence[nn.Module] = ()) -> None:
        """The unknowns of the modules `without` are left out."""
        held = {id(weight) for module in without for weight in module.parameters()}
        self.gaussians = [g for g in objective.gaussians if id(g.white) not in held]
        own = [weight for weight in objective.own_parameters if id(weight) not in held]
        self.tensors = [gaussian.white for gaussian in self.gaussians] + own
        self.sizes = [tensor.numel() for tensor in self.tensors]
        self._centre = torch.zeros(sum(self.sizes), dtype=torch.float64)
        whites = sum(self.sizes[: len(self.gaussians)])
        self._centre[whites:] = self.get()[whites:]

    def get(self) -> Tensor:
        """How far they lie from their priors' means."""
        return parameters_to_vector(self.tensors).detach().cpu().double() - self._centre

    @torch.no_grad()
    def set(self, vector: Tensor) -> None:
        parts = (vector + self._centre).float().to(self.tensors[0].device).split(self.sizes)
        for tensor, part in zip(self.tensors, parts, strict=True):
            tensor.copy_(part.view_as(tensor))

    def gradient(self, value: Tensor) -> Tensor:
        parts = torch.autograd.grad(value, self.tensors, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts]).cpu().double()

    def columns(self, gaussian: Gaussian) -> slice:
        start = sum(self.sizes[: self.gaussians.index(gaussian)])
        return slice(start, start + gaussian.white.numel())


class Posterior:
    """With `learn`, the priors of uncertain spread first take the spread of highest evidence."""

    def __init__(self, objective: Objective, unknowns: Unknowns, learn: bool = False) -> None:
        self.objective, self.unknowns = objective, unknowns
        linear = jacobian(objective, unknowns.tensors)
        self.rows, residuals, self._basis = linear.rows, linear.residuals, linear.basis
        if self.rows.shape[1] < len(self.rows):
            rotation, self.rows = torch.linalg.qr(self.rows)
            residuals, self._basis = residuals @ rotation, rotation.T.float() @ self._basis
        gram = self._learn_spreads(residuals) if learn else self.rows @ self.rows.T
        self._factor = factorised(gram)

    def covariance_times(self, vector: Tensor) -> Tensor:
        """`vector` is (unknowns,) or (unknowns, k)."""
        columns = vector.reshape(len(vector), -1)
        return vector - (self.rows.T @ solve(self._factor, self.rows @ columns)).view_as(vector)

    def inverse_hessian(self, vector: Tensor) -> Tensor:
        """Of −2 log posterior, times a vector."""
        return self.covariance_times(vector) / 2

    def error(self, figure: Callable[[], Tensor]) -> float:
        """The standard deviation of any differentiable function of the unknowns."""
        gradient = self.unknowns.gradient(figure())
        return math.sqrt(max(0, float(gradient @ self.covariance_times(gradient))))

    def draws(self, count: int, random: torch.Generator) -> Tensor:
        """Departures (count, unknowns) from the best fit."""
        start, noise = (
            torch.randn(n, count, generator=random, dtype=torch.float64)
            for n in self.rows.shape[::-1]
        )
        return self.covariance_times(start + self.rows.T @ noise).T

    def leverages(self) -> Tensor:
        """How much of one unknown each measurement fixes."""
        left = torch.linalg.solve_triangular(self._factor.float(), self._basis, upper=False)
        return (self._basis.square().sum(0) - left.square().sum(0)).clamp(0, 1)

    def _learn_spreads(self, residuals: Tensor) -> Tensor:
        """Returns R Rᵀ under the new spreads."""
        unknowns, rows = self.unknowns, self.rows
        data = (rows @ unknowns.get() - residuals)[:, None]
        uncertain = [g for g in unknowns.gaussians if g.freedom < math.inf]
        others = torch.ones(rows.shape[1], dtype=torch.bool)
        blocks = [rows[:, unknowns.columns(g)] for g in uncertain]
        for gaussian in uncertain:
            others[unknowns.columns(gaussian)] = False
        grams = torch.stack([block @ block.T for block in (*blocks, rows[:, others])]).flatten(1)
        growth = torch.ones(len(grams), dtype=torch.float64)  # of each variance
        for _ in range(_SPREAD_UPDATES):
            factor = factorised((growth @ grams).view(len(rows), -1))
            pull = solve(factor, data)[:, 0]
            measured = growth * (grams @ torch.cholesky_inverse(factor).T.flatten())
            for k, (gaussian, block) in enumerate(zip(uncertain, blocks, strict=True)):
                power = float((growth[k] * pull @ block).square().sum())
                spread = gaussian.likeliest_spread(power, max(0, float(measured[k])))
                growth[k] = (spread / gaussian.spread) ** 2
        for gaussian, block, factor in zip(uncertain, blocks, growth.sqrt(), strict=False):
            gaussian.set_spread(gaussian.spread * float(factor))
            block *= factor
        return (growth @ grams).view(len(rows), -1)


def factorised(gram: Tensor) -> Tensor:
    """The Cholesky factor of 1 + `gram`, with room for its rounding."""
    shifted = gram.clone()
    shifted.diagonal().mul_(1 + 1e-12).add_(1)
    return torch.linalg.cholesky(shifted)


def solve(factor: Tensor, columns: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, columns, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)
