"""The Gauss-Newton posterior about the present state: errors, evidence and a preconditioner.

Every unknown is scaled to a prior of unit variance. With R the residuals' Jacobian, the covariance
is (1 + RᵀR)⁻¹ = 1 − Rᵀ M⁻¹ R, where M = 1 + R Rᵀ is only as large as the data. Vectors are rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from ...ops.gram import lower_gram
from ..models.gaussian import Gaussian, likeliest_spreads
from .jacobian import jacobian
from .objective import Objective
from .unknowns import Unknowns

_PROBES, _MOST_EXACT = 48, 320  # random vectors that stand in for more rows than so many
_FEW_UPDATES, _LONG_RUN = 1, 64  # beyond so many, it pays to keep the product of so many columns
_PIXEL_PROBES = 95
_ROUNDING = {torch.float32: 1e-5, torch.float64: 1e-12}  # room for it, on the diagonal of R Rᵀ
_MOST_SINGLE = 1e4  # the mean of that diagonal, up to which that room is well under the noise


class Posterior:
    """The priors of uncertain spread first take so many `updates` towards the highest evidence."""

    def __init__(self, objective: Objective, unknowns: Unknowns, updates: int = 0) -> None:
        self.objective, self.unknowns = objective, unknowns
        linear = jacobian(objective, unknowns)
        rows, self._basis = linear.rows, linear.basis
        self._data = data = rows @ unknowns.get().to(rows) - linear.residuals
        self._rotation, self._to_pixels = None, linear.to_pixels
        if rows.shape[1] < len(rows):
            self._rotation, rows = torch.linalg.qr(rows.double())
            data = data.double() @ self._rotation
        elif rows.dtype != torch.float64 and rows.norm() ** 2 > _MOST_SINGLE * len(rows):
            rows = rows.double()
        self.rows, self._spreads = rows.contiguous(), [g.spread for g in unknowns.gaussians]
        self._learn_spreads(data.to(rows)[None], updates)
        self.follow_spreads()

    def follow_spreads(self) -> None:
        """Take the priors as they now are, about the same state."""
        gaussians, rows = self.unknowns.gaussians, self.rows
        spreads = [gaussian.spread for gaussian in gaussians]
        if spreads != self._spreads:
            factors = [*np.divide(spreads, self._spreads), *[1] * len(self.unknowns.own)]
            rows *= rows.new_tensor(np.repeat(factors, self.unknowns.sizes))
        self._spreads = spreads
        self._factor = factorised(lower_gram(rows))

    @property
    def log_volume(self) -> float:
        """The logarithm of the prior's determinant over the posterior's."""
        return 2 * float(self._factor.diagonal().log().sum())

    def inverse_hessian(self, vectors: Tensor) -> Tensor:
        """Of −2 log posterior, times vectors (k, unknowns)."""
        given = vectors.to(self.rows)
        pulls = solve(self._factor, given @ self.rows.T)
        return torch.addmm(given, pulls, self.rows, beta=0.5, alpha=-0.5).to(vectors)

    def error(self, figure: Callable[[], Tensor]) -> float:
        """The standard deviation of any differentiable function of the unknowns."""
        gradient = self.unknowns.gradient(figure())[None].to(self.rows)
        pull = solve(self._factor, gradient @ self.rows.T)
        # As a sum of squares, the variance keeps its precision however small it is.
        return float(torch.cat([gradient - pull @ self.rows, pull], 1).norm())

    def added_light(self) -> tuple[Tensor, Tensor]:
        """The likeliest flux to add to any one pixel (n, n), with all the unknowns free; and its
        error, which random vectors give to about a tenth."""
        assert self._to_pixels
        rotation, random = self._rotation, torch.Generator().manual_seed(0)
        probes = torch.randn(_PIXEL_PROBES, len(self._data), generator=random).to(self.rows)
        given = torch.cat([self._data[None].to(probes), probes])
        within = given if rotation is None else given @ rotation
        left = torch.linalg.solve_triangular(self._factor, within, upper=False, left=False)
        left[0] = solve(self._factor, within[:1])[0]
        left = left if rotation is None else given + (left - within) @ rotation.T
        gradients = self._to_pixels(self._basis.spread(left))[:, 0]
        variances = 1 / (gradients[1:].square().mean(0) + 1e-12)
        return gradients[0] * variances, variances.sqrt()

    def draws(self, count: int, random: torch.Generator) -> Tensor:
        """Departures (count, unknowns) from the best fit."""
        noise, start = (
            torch.randn(count, n, generator=random).to(self.rows) for n in self.rows.shape
        )
        return (start + solve(self._factor, noise - start @ self.rows.T) @ self.rows).float()

    def leverages(self) -> Tensor:
        """How much of one unknown each measurement fixes."""
        rotation = self._rotation
        probes = _probes(len(self.rows if rotation is None else rotation)).to(self.rows)
        within = probes if rotation is None else probes @ rotation
        fitted = within - solve(self._factor, within)
        fitted = fitted if rotation is None else fitted @ rotation.T
        seen, fitted = self._basis.spread(torch.stack([probes, fitted]).float())
        shares = (seen * fitted).sum(0) / (seen.square().sum(0) + 1e-30)
        return (self._basis.squares() * shares).clamp(0, 1)

    def _learn_spreads(self, data: Tensor, updates: int) -> None:
        unknowns, rows = self.unknowns, self.rows
        uncertain = [g for g in unknowns.gaussians if g.freedom < math.inf]
        if not (uncertain and updates):
            return
        members = _membership(unknowns, uncertain).to(rows)
        probes = _probes(len(rows)).to(rows)
        update = likeliest_spreads(uncertain, rows)
        growth = torch.ones_like(members[:, 0])  # of each variance
        gram = _weighted_gram(rows, unknowns.sizes if updates > _FEW_UPDATES else ())
        for _ in range(updates):
            factor = factorised(gram(1 + (growth - 1) @ members))
            white = torch.cat(
                [torch.linalg.solve_triangular(factor.T, data, upper=True, left=False), probes]
            )
            pulls = torch.linalg.solve_triangular(factor, white, upper=False, left=False)
            powers = (pulls @ rows).square() @ members.T
            growth = update(growth**2 * powers[0], growth * powers[1:].sum(0))
        for gaussian, factor in zip(uncertain, growth.sqrt().tolist(), strict=True):
            gaussian.set_spread(gaussian.spread * factor)


def factorised(gram: Tensor) -> Tensor:
    """The Cholesky factor of 1 + `gram`, with room for its rounding. It changes `gram`, and reads
    only the lower triangle."""
    gram.diagonal().mul_(1 + _ROUNDING[gram.dtype]).add_(1)
    return torch.linalg.cholesky(gram)


def solve(factor: Tensor, vectors: Tensor) -> Tensor:
    """Rows (k, n), times the inverse of the matrix that has this Cholesky factor."""
    half = torch.linalg.solve_triangular(factor, vectors.T, upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True).T


def _weighted_gram(rows: Tensor, sizes: Sequence[int]) -> Callable[[Tensor], Tensor]:
    """`lower_gram` as a function of weights, which are equal within runs of columns of these sizes.
    The long runs' products are kept."""
    kept, is_other = {}, torch.ones(rows.shape[1], dtype=torch.bool)
    for end, size in zip(accumulate(sizes), sizes, strict=True):
        if size >= _LONG_RUN:
            kept[end - size], is_other[end - size : end] = (
                lower_gram(rows[:, end - size : end]),
                False,
            )
    index = is_other.nonzero()[:, 0].to(rows.device)
    others = rows.index_select(1, index) if kept else rows

    def gram(weights: Tensor) -> Tensor:
        total = lower_gram(others, weights[index])
        for start, product in kept.items():
            total.addcmul_(product, weights[start])
        return total

    return gram


def _membership(unknowns: Unknowns, gaussians: Sequence[Gaussian]) -> Tensor:
    """Which unknowns (gaussians, unknowns) are each one's."""
    members = np.zeros((len(gaussians), sum(unknowns.sizes)), np.float32)
    for row, gaussian in zip(members, gaussians, strict=True):
        row[unknowns.columns(gaussian)] = 1
    return torch.from_numpy(members)


@cache
def _probes(size: int) -> Tensor:
    """Rows Z with ZᵀZ = 1, or so on average: they give a trace without the whole inverse."""
    if size <= _MOST_EXACT:
        return torch.eye(size)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, size))
    return torch.from_numpy(signs / math.sqrt(_PROBES)).float()
